"""MNIST (Yann LeCun and Corinna Cortes, CC BY-SA 3.0), from a folder or from one checked download."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from gzip import GzipFile
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from exacttensor.datasets.idx import parse_idx, read_idx
from exacttensor.errors import FileFormatError, InputError
from exacttensor.storage.atomic import replacing
from exacttensor.storage.cache import cache_folder

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MIRROR_VARIABLE = "EXACTTENSOR_MNIST_MIRROR"
MAX_DOWNLOAD_BYTES = 2**26
TIMEOUT_SECONDS = 20

_ADVICE = "pass --data FOLDER (in Python, load_mnist(folder)) with the four IDX files of MNIST"


@dataclass(frozen=True)
class MnistFile:
    """One published file. The sum is of its array's bytes, so it does not depend on the compression."""

    name: str
    shape: tuple[int, ...]
    sha256: str

    def matches(self, array: np.ndarray) -> bool:
        """Return whether `array` is the published one."""
        return array.shape == self.shape and hashlib.sha256(array.data).hexdigest() == self.sha256


PARTS = (
    MnistFile(
        "train-images-idx3-ubyte",
        (60000, 28, 28),
        "741c988805d008ac6e4c904b69001ba184c24b2c540a4ef403f4c71b676cf757",
    ),
    MnistFile(
        "train-labels-idx1-ubyte",
        (60000,),
        "1feba77c54802fa5339a11837ea4b2866434b83314ec45192930f1df69120c13",
    ),
    MnistFile(
        "t10k-images-idx3-ubyte",
        (10000, 28, 28),
        "6d87418db22cc8025d05968bec9bd5c3932904b23485740db143a061a2c9d161",
    ),
    MnistFile(
        "t10k-labels-idx1-ubyte", (10000,), "ddeff807876a9661a1110d45c266c86239a3a1b7d37da0c3716a7a683c852ff5"
    ),
)


@dataclass(frozen=True)
class LabelledImages:
    """Images of shape (n, height, width) and their n labels; `is_mnist` says that all four sums match."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    is_mnist: bool


def load_mnist(folder: str | os.PathLike[str] | None = None) -> LabelledImages:
    """Return the images and labels in `folder`; without one, MNIST from the cache, downloaded if need be.

    A folder may hold another set under the same four names, such as Fashion-MNIST or a subset.
    """
    if folder is None:
        train_images, train_labels, test_images, test_labels = map(_cached, PARTS)
        return LabelledImages(train_images, train_labels, test_images, test_labels, is_mnist=True)

    paths = [_find(Path(folder).expanduser(), part.name) for part in PARTS]
    arrays = [read_idx(path) for path in paths]
    _check_roles(paths, arrays)
    matches = [part.matches(array) for part, array in zip(PARTS, arrays, strict=True)]
    for part, path, array, match in zip(PARTS, paths, arrays, matches, strict=True):
        if any(matches) and not match and array.shape == part.shape:
            raise FileFormatError(f"{path} has the wrong SHA-256 sum, among files of MNIST: it is damaged")
    train_images, train_labels, test_images, test_labels = arrays
    return LabelledImages(train_images, train_labels, test_images, test_labels, all(matches))


def _find(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; {_ADVICE}")
    # Windows archivers restore the name inside the gzip file, which has a dot before "idx".
    for stem in (name, name.replace("-idx", ".idx")):
        for path in (folder / stem, folder / f"{stem}.gz"):
            if path.is_file():
                return path
    raise InputError(f"{folder / name} is missing, with or without .gz")


def _check_roles(paths: list[Path], arrays: list[np.ndarray]) -> None:
    """Raise unless each file holds what its name says, and the four fit together."""
    for part, path, array in zip(PARTS, paths, arrays, strict=True):
        if array.ndim != len(part.shape) or array.dtype != np.uint8 or not array.size:
            raise FileFormatError(
                f"{path} is mislabelled: it should hold {'labels' if len(part.shape) == 1 else 'images'} "
                f"as unsigned bytes, but holds {array.dtype} of shape {array.shape}"
            )
        for other in PARTS:
            if other is not part and other.matches(array):
                raise FileFormatError(f"{path} is mislabelled: it holds MNIST's {other.name}")
    for images, labels in ((0, 1), (2, 3)):
        if len(arrays[images]) != len(arrays[labels]):
            raise FileFormatError(
                f"{paths[labels]} holds {len(arrays[labels]):,} labels "
                f"for the {len(arrays[images]):,} images in {paths[images]}"
            )
    if arrays[0].shape[1:] != arrays[2].shape[1:]:
        raise FileFormatError(f"the images in {paths[2]} and {paths[0]} differ in size")


def _cached(part: MnistFile) -> np.ndarray:
    """Return one array from the cache; a missing or damaged entry is downloaded."""
    path = cache_folder() / "mnist" / f"{part.name}.gz"
    with suppress(InputError):
        if part.matches(array := read_idx(path)):
            return array

    url = f"{os.environ.get(MIRROR_VARIABLE, MIRROR).rstrip('/')}/{path.name}"
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read(MAX_DOWNLOAD_BYTES)
        array = parse_idx(GzipFile(fileobj=BytesIO(content)), url)
    except InputError as error:
        raise FileFormatError(f"{error}; {_ADVICE}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"cannot download {url} ({error}); {_ADVICE}") from None
    if not part.matches(array):
        raise FileFormatError(f"{url} has the wrong SHA-256 sum; {_ADVICE}")
    with suppress(OSError):  # an unwritable cache only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as file:
            file.write(content)
    return array
