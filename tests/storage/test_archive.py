import numpy as np
import pytest

import exacttensor as et
from exacttensor.errors import FileFormatError
from exacttensor.storage import archive
from exacttensor.storage.atomic import replacing


def test_records_round_trip(tmp_path):
    record = {"cores": [np.arange(6.0).reshape(2, 3).T, np.arange(3)], "name": "é", "none": None}
    archive.write(tmp_path / "model", "test", record)
    kind, found = archive.read(tmp_path / "model")
    assert kind == "test"
    np.testing.assert_equal(found, record)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "result"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_damaged_and_foreign_files_are_named(tmp_path):
    path = tmp_path / "result.npz"
    archive.write(path, "cp-tensor", {"values": np.ones(500)})
    whole = path.read_bytes()
    flipped = whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]
    for damaged in (b"", b"text", whole[:-30], flipped):
        path.write_bytes(damaged)
        with pytest.raises(FileFormatError, match=r"result\.npz"):
            archive.read(path)
    np.savez(path, values=np.ones(3))
    with pytest.raises(FileFormatError, match="not an exacttensor file"):
        et.load(path)
