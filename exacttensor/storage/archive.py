"""The file format of results and models: JSON and plain arrays in an `.npz` archive, with no pickle.

A record is nested JSON data with numeric numpy arrays anywhere in it. The member `header` holds the format's
name and version, the kind of object and the record, as UTF-8 JSON. Each array in the record is replaced by
{"$array": [dtype, offset, shape]}, and its entries lie in the member named after the dtype, so that 10,000
small cores make one member. The zip container checks each member's CRC-32.
"""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

from exacttensor.errors import FileFormatError, InputError
from exacttensor.storage.atomic import PathLike, replacing
from exacttensor.storage.migrations import VERSION, Record, migrate

FORMAT = "exacttensor"


def write(path: PathLike, kind: str, record: Record, durable: bool = True) -> None:
    """Write a record atomically, under just the name given."""
    pools: dict[str, list[Any]] = {}
    lengths: dict[str, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            held = getattr(value, "dtype", type(value).__name__)
            raise InputError(f"a file holds numbers and text, not {held}; convert such labels with str")
        name = value.dtype.name
        offset = lengths.get(name, 0)
        pools.setdefault(name, []).append(value.ravel())
        lengths[name] = offset + value.size
        return {"$array": [name, offset, value.shape]}

    header = json.dumps(
        {"format": FORMAT, "version": VERSION, "kind": kind, "record": record}, default=encode
    )
    members: dict[str, Any] = {name: np.concatenate(parts) for name, parts in pools.items()}
    with replacing(path, durable) as file:
        np.savez(file, header=np.frombuffer(header.encode(), dtype=np.uint8), **members)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever malformed contents cause within the block into a `FileFormatError` that names the file."""
    try:
        yield
    except FileFormatError as error:
        raise FileFormatError(f"{path}: {error}") from error
    except ImportError:
        raise
    except Exception as error:
        raise FileFormatError(f"{path}: truncated, damaged or not an exacttensor file ({error})") from error


def read(path: PathLike) -> tuple[str, Record]:
    """Return the kind and the record of a file, migrated to today's version."""
    with open(path, "rb") as file, reading(path):
        size = os.fstat(file.fileno()).st_size
        members = _members(file, size)
        text = members.pop("header").tobytes()
        header = json.loads(text)
        if header["format"] != FORMAT:
            raise FileFormatError("not an exacttensor file")
        if header["version"] not in range(1, VERSION + 1):
            raise FileFormatError(f"format version {header['version']} needs a newer exacttensor")
        used = dict.fromkeys(members, 0)

        def decode(value: dict[str, Any]) -> Any:
            if set(value) != {"$array"}:
                return value
            # Arrays follow one another, so a record holds no more numbers than its file.
            name, offset, shape = value["$array"]
            if offset != used[name] or not all(0 <= length <= size for length in shape):
                raise FileFormatError("damaged: an array does not fit its place")
            used[name] += math.prod(shape)
            return members[name][offset : used[name]].reshape(shape)

        return migrate(header["kind"], json.loads(text, object_hook=decode)["record"], header["version"])


def _members(file: BinaryIO, size: int) -> dict[str, Any]:
    """Return the arrays in an archive of `size` bytes, each checked against its CRC-32."""
    if not size:
        raise FileFormatError("empty, or not a regular file")
    members = {}
    with zipfile.ZipFile(file) as archive:
        if "header.npy" not in archive.namelist():
            raise FileFormatError("not an exacttensor file: it has no header")
        if sum(entry.file_size for entry in archive.infolist()) > size:
            raise FileFormatError("damaged or compressed: it declares more bytes than it has")
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            with archive.open(entry) as member:
                members[name] = array = np.lib.format.read_array(member, allow_pickle=False)
                # zipfile compares the checksum only on reaching a member's end.
                if member.read(1) or array.dtype.name != ("uint8" if name == "header" else name):
                    raise FileFormatError(f"damaged: the member {name!r} is not what it declares")
    return members


def check_presentable(result: Any) -> None:
    """Raise now, while a file is being read, if the result in it cannot be shown as text and as strict JSON."""
    json.dumps([str(result), result.to_json()], allow_nan=False)


class Saveable:
    """An object that `save` writes and `exacttensor.load` reads back."""

    kind: ClassVar[str]

    def to_record(self) -> Record:
        """Return the object as nested JSON data and numeric arrays."""
        raise NotImplementedError

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Invert `to_record`."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write the object to `path`, bit for bit and atomically."""
        write(path, self.kind, self.to_record())
