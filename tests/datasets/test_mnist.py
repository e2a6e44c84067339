import gzip
import hashlib
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from exacttensor.datasets import mnist
from exacttensor.errors import FileFormatError, InputError

NAMES = [part.name for part in mnist.PARTS]
SHAPES = [(6, 3, 3), (6,), (4, 3, 3), (4,)]
ARRAYS = [np.random.default_rng(0).integers(0, 10, shape, np.uint8) for shape in SHAPES]
REAL = Path(__file__).parents[3] / "shared" / "data" / "mnist"


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def arrays_of(data):
    return [a.tolist() for a in (data.train_images, data.train_labels, data.test_images, data.test_labels)]


@pytest.fixture
def tiny(monkeypatch):
    """Make ARRAYS the published data."""
    sums = [hashlib.sha256(array.tobytes()).hexdigest() for array in ARRAYS]
    monkeypatch.setattr(mnist, "PARTS", tuple(map(mnist.MnistFile, NAMES, SHAPES, sums)))


@pytest.fixture
def folder(tmp_path, tiny):
    for name, array in zip(NAMES, ARRAYS, strict=True):
        (tmp_path / name).write_bytes(idx(array))
    return tmp_path


@pytest.fixture
def mirror(tmp_path, monkeypatch, tiny):
    """A mirror on loopback, which takes the place of the public one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            content = server.files.get(self.path)
            self.send_response(404 if content is None else 200)
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.files = {f"/{n}.gz": gzip.compress(idx(a)) for n, a in zip(NAMES, ARRAYS, strict=True)}
        monkeypatch.setenv(mnist.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("EXACTTENSOR_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_folder_may_mix_plain_gzipped_and_dotted_names(folder):
    (folder / f"{NAMES[0]}.gz").write_bytes(gzip.compress((folder / NAMES[0]).read_bytes()))
    (folder / NAMES[0]).unlink()
    (folder / NAMES[1]).rename(folder / "train-labels.idx1-ubyte")
    data = mnist.load_mnist(folder)
    assert arrays_of(data) == [array.tolist() for array in ARRAYS]
    assert data.is_mnist


def test_another_set_is_read_but_not_called_mnist(folder):
    for name, array in zip(NAMES, ARRAYS, strict=True):
        (folder / name).write_bytes(idx(array + 1))
    assert not mnist.load_mnist(folder).is_mnist


@pytest.mark.parametrize(
    ("place", "content", "cause"),
    [
        (0, idx(ARRAYS[0])[:-1], "is truncated"),
        (0, idx(ARRAYS[1]), "is mislabelled: it should hold images"),
        (3, idx(ARRAYS[2]), "is mislabelled: it should hold labels"),
        (1, idx(ARRAYS[3]), "is mislabelled: it holds MNIST's t10k-labels"),
        (1, idx(ARRAYS[1][:5]), "holds 5 labels for the 6 images"),
        (2, idx(ARRAYS[2][:, :2]), "and .* differ in size"),
        (2, idx(ARRAYS[2] + 1), "has the wrong SHA-256 sum"),
    ],
)
def test_a_bad_file_in_a_folder_is_named(folder, place, content, cause):
    (folder / NAMES[place]).write_bytes(content)
    with pytest.raises(FileFormatError, match=f"{NAMES[place]} {cause}"):
        mnist.load_mnist(folder)


def test_a_missing_file_or_folder_is_named(folder):
    (folder / NAMES[2]).unlink()
    with pytest.raises(InputError, match=f"{NAMES[2]} is missing"):
        mnist.load_mnist(folder)
    with pytest.raises(InputError, match="absent is not a folder"):
        mnist.load_mnist(folder / "absent")


def test_the_download_happens_once_and_repairs_the_cache(mirror, tmp_path):
    expected = [array.tolist() for array in ARRAYS]
    assert arrays_of(mnist.load_mnist()) == arrays_of(mnist.load_mnist()) == expected
    assert len(mirror.requests) == 4
    (tmp_path / "cache" / "mnist" / f"{NAMES[1]}.gz").write_bytes(idx(ARRAYS[1] + 1))
    assert arrays_of(mnist.load_mnist()) == expected
    assert mirror.requests[4:] == [f"/{NAMES[1]}.gz"]


def test_an_unwritable_cache_only_costs_time(mirror, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert arrays_of(mnist.load_mnist()) == [array.tolist() for array in ARRAYS]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(idx(ARRAYS[0] + 1), mtime=0), "has the wrong SHA-256 sum"),
        (gzip.compress(idx(ARRAYS[0]), mtime=0)[:30], "is truncated"),
        (b"<html>Sign in</html>", "is a damaged gzip file"),
        (None, r"\(HTTP Error 404"),
    ],
)
def test_a_bad_download_is_named_and_not_kept(mirror, tmp_path, content, cause):
    mirror.files[f"/{NAMES[0]}.gz"] = content
    with pytest.raises(InputError, match=f"{NAMES[0]}.gz {cause}.*pass --data FOLDER"):
        mnist.load_mnist()
    assert not list(tmp_path.rglob("*.gz"))


def test_offline_the_message_says_what_to_pass(mirror):
    mirror.shutdown()
    mirror.server_close()
    with pytest.raises(InputError, match=r"cannot download .*pass --data FOLDER"):
        mnist.load_mnist()


@pytest.mark.skipif(not REAL.is_dir(), reason="needs a copy of MNIST in ../shared/data/mnist")
def test_the_sums_are_those_of_mnist():
    data = mnist.load_mnist(REAL)
    assert data.is_mnist
    assert data.test_labels[:5].tolist() == [7, 2, 1, 0, 4]
