"""The disk cache of exact matrices. An entry is a checksum line and JSON with hexadecimal rationals."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from flint import fmpq

from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.exact.terms import MatrixTerm
from exacttensor.errors import ExactTensorError
from exacttensor.formulas.text import from_text, to_text
from exacttensor.storage.atomic import replacing
from exacttensor.storage.cache import cache_folder

VERSION = 1
"""Part of every key: raise it when the format or any family's definition changes."""

IN_USE = ContextVar("IN_USE", default=True)
"""Whether the folder is read and written at all."""

MAX_BYTES = 256 << 20
_LEAST_BYTES = 16384  # that an entry counts for, which limits the number of files
_TRIM_EVERY = MAX_BYTES // 16  # bytes written, on average: listing the folder costs far more than a matrix


def cached(key: Any, build: Callable[[], ExactMatrix]) -> ExactMatrix:
    """Return the matrix stored under a JSON key; a missing or damaged entry is built and written."""
    if not IN_USE.get():
        return build()
    name = json.dumps([VERSION, key]).encode()
    path = cache_folder() / "integrals" / f"{hashlib.sha256(name).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError):
        checksum, body = path.read_bytes().split(b"\n", 1)
        if checksum == _checksum(name, body):
            return _decoded(json.loads(body))
    matrix = build()
    if not matrix.is_deferred:
        with suppress(OSError, ExactTensorError):
            body = json.dumps(_encoded(matrix)).encode()
            path.parent.mkdir(parents=True, exist_ok=True)
            if int(path.stem, 16) % _TRIM_EVERY < max(len(body), _LEAST_BYTES):
                _trim(path.parent)
            with replacing(path, durable=False) as file:
                file.write(_checksum(name, body) + b"\n" + body)
    return matrix


def _checksum(name: bytes, body: bytes) -> bytes:
    return hashlib.sha256(name + body).hexdigest().encode()


def _trim(folder: Path) -> None:
    """Delete the oldest entries past `MAX_BYTES`."""
    used = 0
    entries = [(path.stat(), path) for path in folder.iterdir()]  # also what a killed writer left
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        used += max(status.st_size, _LEAST_BYTES)
        if used > MAX_BYTES:
            path.unlink(missing_ok=True)


def _written(values: Iterable[fmpq] | None) -> str:
    return " ".join([f"{int(value.p):x} {int(value.q):x}" for value in values or ()])


def _read(text: str) -> list[fmpq]:
    numbers = [int(word, 16) for word in text.split()]
    return list(map(fmpq, numbers[::2], numbers[1::2]))


def _encoded(matrix: ExactMatrix) -> dict[str, Any]:
    terms = [
        {
            "constant": to_text(term.constant),
            "rows": [[list(row), _written(row.values())] for row in term.rows],
            "left": _written(term.left),
            "right": _written(term.right),
        }
        for term in matrix.terms or ()
    ]
    return {"version": VERSION, "shape": matrix.shape, "terms": terms}


def _decoded(record: dict[str, Any]) -> ExactMatrix:
    terms = [
        MatrixTerm(
            from_text(term["constant"]),
            [dict(zip(columns, _read(values), strict=True)) for columns, values in term["rows"]],
            _read(term["left"]) or None,
            _read(term["right"]) or None,
        )
        for term in record["terms"]
    ]
    return ExactMatrix.of(tuple(record["shape"]), terms)
