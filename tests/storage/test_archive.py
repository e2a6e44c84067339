import json

import numpy as np
import pytest

import exacttensor as et
from exacttensor.errors import FileFormatError
from exacttensor.storage import archive


def test_records_round_trip(tmp_path):
    record = {"cores": [np.arange(6.0).reshape(2, 3).T, np.arange(3)], "name": "é", "none": None}
    archive.write(tmp_path / "model", "test", record)
    kind, found = archive.read(tmp_path / "model")
    assert kind == "test"
    np.testing.assert_equal(found, record)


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


def test_no_flipped_bit_changes_what_is_read(tmp_path):
    """The array's own header comes first, so that a flip there can end the reading before the checksum."""
    path, record = tmp_path / "result", {"values": np.arange(5000.0)}
    archive.write(path, "test", record)
    whole = path.read_bytes()
    start = whole.rindex(b"NUMPY")
    for place in [*range(start, start + 70), *range(len(whole) - 80, len(whole))]:
        for bit in (2, 8, 16):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ bit]) + whole[place + 1 :])
            try:
                found = archive.read(path)[1]
            except FileFormatError:
                continue
            np.testing.assert_equal(found, record)


@pytest.mark.parametrize(
    ("save", "arrays", "version", "message"),
    [
        (np.savez_compressed, [[0, [10_000]]], 1, "declares more bytes"),
        (np.savez, [[0, [10_000]]] * 2, 1, "does not fit"),
        (np.savez, [[0, [10**12, 0]]], 1, "does not fit"),
        (np.savez, [[0, [-1]]], 1, "does not fit"),
        (np.savez, [["another", "layout"]], 3, "version 3 needs a newer"),
    ],
)
def test_a_file_cannot_declare_more_than_it_holds(tmp_path, save, arrays, version, message):
    record = [{"$array": ["float64", *place]} for place in arrays]
    header = json.dumps({"format": "exacttensor", "version": version, "kind": "test", "record": record})
    save(tmp_path / "result.npz", header=np.frombuffer(header.encode(), np.uint8), float64=np.zeros(10_000))
    with pytest.raises(FileFormatError, match=message):
        archive.read(tmp_path / "result.npz")
