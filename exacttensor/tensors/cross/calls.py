"""Calls to a user's function: checked, counted, limited, kept, and never made twice at one point."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from io import BytesIO
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import mpmath
import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating, Real
from exacttensor.arithmetic.precision import unlocked
from exacttensor.checks import whole
from exacttensor.errors import (
    FileFormatError,
    FunctionError,
    InputError,
    LimitError,
    MismatchError,
    NonFiniteError,
)
from exacttensor.tabulation import some
from exacttensor.workers import Workers, choose_workers

BlackBox: TypeAlias = Callable[[Array], Any]
Checkpoint: TypeAlias = "str | PathLike[str] | KnownValues | None"

FORMAT = "exacttensor calls, version 1"
MAX_CALLS = 10_000_000
MAX_COORDINATES = 2**22
"""In one call, so that its arrays stay small."""
BATCH_SECONDS = 0.5
"""The work in one batch, where batches are kept in a file or sent to workers."""
LEAST_BATCHES = 16
"""Into which a request is cut for an executor, so that its workers share it."""


class OutOfCalls(LimitError):
    """The next evaluations would pass `max_calls`."""


class KnownValues:
    """The values of a function so far, by a 128-bit hash of the point, and in an SQLite file if there is a path.

    `signature` names the kind of points and values, and must agree with the file's.
    """

    def __init__(self, signature: str, arithmetic: Floating, path: "str | PathLike[str] | None") -> None:
        self.signature, self.arithmetic, self.path = signature, arithmetic, path
        self.values: dict[bytes, Any] = {}
        if path is None:
            return
        with self._file() as file:
            if not file.execute("SELECT 1 FROM sqlite_master").fetchone():
                file.execute("BEGIN")
                file.execute("CREATE TABLE header (format, signature)")
                file.execute("CREATE TABLE batches (keys, points, results)")
                file.execute("INSERT INTO header VALUES (?, ?)", (FORMAT, signature))
            header = file.execute("SELECT format, signature FROM header").fetchone()
            if header is None or header[0] != FORMAT:
                raise FileFormatError(f"{path}: not a file of calls that this version reads")
            if header[1] != signature:
                raise MismatchError(f"{path} holds calls for {header[1]}, not for {signature}")
            for keys, results in file.execute("SELECT keys, results FROM batches"):
                values = arithmetic.unpack(np.load(BytesIO(results), allow_pickle=False))
                self.values.update(zip(np.frombuffer(keys, "V16").tolist(), values.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"KnownValues({len(self.values):,} calls for {self.signature})"

    @contextmanager
    def _file(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path or "")) as file, file:
                yield file
        except InputError:
            raise
        except (sqlite3.Error, ValueError, TypeError, EOFError) as error:
            raise FileFormatError(f"{self.path}: cannot be used as a file of calls ({error})") from error

    def add(self, keys: list[bytes], points: Array, values: Array) -> None:
        self.values.update(zip(keys, values.tolist(), strict=True))
        if self.path is not None and keys:
            arrays = points.astype(float) if points.dtype.hasobject else points, self.arithmetic.pack(values)
            with self._file() as file:
                file.execute("INSERT INTO batches VALUES (?, ?, ?)", (b"".join(keys), *map(_npy, arrays)))


def _npy(array: Array) -> bytes:
    np.save(stream := BytesIO(), array, allow_pickle=False)
    return stream.getvalue()


class _Outcome(NamedTuple):
    """The values at the leading points of a batch, what stopped the rest, and the time that it took."""

    values: Array
    error: Exception | None
    seconds: float


@dataclass(frozen=True)
class _Caller:
    """Calls the function on one batch, in any process."""

    function: BlackBox
    vectorised: bool

    def __call__(self, points: Array) -> _Outcome:
        start, parts = time.perf_counter(), []
        error: Exception | None = None
        waiting = [points] if self.vectorised else list(points[::-1, None])
        while waiting and error is None:
            batch = waiting.pop()
            given = batch.copy()  # the function may write into its argument
            try:
                values = np.asarray(self.function(given if self.vectorised else given[0]))
            except Exception as raised:
                if len(batch) > 1:  # halving finds the point, and keeps the values before it
                    waiting += np.array_split(batch, 2)[::-1]
                    continue
                error = FunctionError(f"the function raised {raised!r} at {_shown(batch[0])}")
                error.__cause__ = raised
                break
            if values.shape in ((len(batch),), (len(batch), 1)) or (
                values.shape == () and not self.vectorised
            ):
                parts.append(values.ravel())
            else:
                error = MismatchError(
                    f"the function returned shape {values.shape} for {len(batch)} points, from {_shown(batch[0])}; "
                    "it must return one number a point (pass vectorised=False if it takes one point at a time)"
                )
        return _Outcome(np.concatenate(parts or [np.zeros(0)]), error, time.perf_counter() - start)


def _is_rounded_float(value: Any) -> bool:
    """Say whether a float, or an `mpf` that was computed at mpmath's default precision, fills its mantissa."""
    if isinstance(value, Real) or not isinstance(value, float | mpmath.mpf) or not math.isfinite(value):
        return False
    return bool(value == float(value)) and math.frexp(value)[0] * 2**FLOAT64.bits % 2 == 1


def _shown(point: Array) -> str:
    return f"[{some(list(map(str, point.tolist())), 50)}]"


class Calls:
    """A function of (n, d) points. An error that ends it has the values so far as its attribute `calls`."""

    def __init__(
        self, function: BlackBox, vectorised: bool, known: KnownValues, limit: int, workers: Workers
    ) -> None:
        self.known, self.limit, self.arithmetic = known, limit, known.arithmetic
        self.reserved = 0
        """Calls that are kept back from the limit for now."""
        self.rounded_to_float = False
        """Whether the function has answered N-digit points with floats that may have lost digits."""
        self._caller, self._workers = _Caller(function, vectorised), workers
        self._multipliers = np.zeros((0, 2), np.uint64)
        self._seconds_a_point = BATCH_SECONDS

    def __len__(self) -> int:
        """Return the number of points at which the function has been evaluated."""
        return len(self.known.values)

    def at(self, codes: Array, points: Callable[[Array], Array]) -> Array:
        """Return the values at the points that `codes` (n, d) stand for; `points(rows)` gives some of them.

        A code is an integer of 64 bits that is equal just for equal coordinates.
        """
        keys, known = self._keys(codes), self.known.values
        fresh = {key: row for row, key in enumerate(keys) if key not in known}
        if len(self) + len(fresh) > self.limit - min(self.reserved, self.limit // 2) and fresh:
            raise OutOfCalls(f"max_calls={self.limit:,} is too few")
        waiting, rows = list(fresh), np.fromiter(fresh.values(), np.intp, len(fresh))
        done = 0
        while done < len(rows):
            size, count = self._batches(len(rows) - done, codes.shape[1])
            starts = range(done, min(done + size * count, len(rows)), size)
            batches = {start: points(rows[start : start + size]) for start in starts}
            with unlocked(), closing(self._workers.run(self._caller, batches)) as outcomes:
                for start, outcome in outcomes:
                    if error := self._keep(waiting[start : start + size], batches[start], outcome):
                        error.calls = self.known  # type: ignore[attr-defined]
                        raise error
            done = starts[-1] + size
        return np.fromiter(map(known.__getitem__, keys), self.arithmetic.dtype, len(keys))

    def _keys(self, codes: Array) -> list[bytes]:
        if len(self._multipliers) != codes.shape[1]:
            # Unlike a generator's methods, a bit generator's stream is the same in every version of numpy.
            self._multipliers = np.random.PCG64(0).random_raw((codes.shape[1], 2)) | np.uint64(1)
        return (codes.astype(np.uint64, copy=False) @ self._multipliers).view("V16").ravel().tolist()

    def _batches(self, points: int, dimension: int) -> tuple[int, int]:
        """Return the size of the next batches, and how many of them to run at once."""
        size, is_parallel = max(MAX_COORDINATES // dimension, 1), self._workers.executor is not None
        if is_parallel or self.known.path is not None:
            size = min(size, max(int(BATCH_SECONDS / self._seconds_a_point), 1))
        if not is_parallel:
            return size, 1
        # While the cost of a point is unknown, a few single points measure it.
        count = points if self._seconds_a_point != BATCH_SECONDS else LEAST_BATCHES
        return min(size, -(-points // LEAST_BATCHES)), count

    def _keep(self, keys: list[bytes], points: Array, outcome: _Outcome) -> Exception | None:
        """Keep the values that are numbers, and return the error for the first that is none."""
        values, error, seconds = outcome
        self._seconds_a_point = max(seconds / len(keys), 1e-9)
        if self.arithmetic is not FLOAT64:
            self.rounded_to_float |= any(map(_is_rounded_float, values.tolist()))
        try:
            values = self.arithmetic.array(values)
        except InputError:
            refusals = list(map(self._refusal, values, points))
            good = [row for row, refusal in enumerate(refusals) if refusal is None]
            self.known.add(
                [keys[row] for row in good], points[good], self.arithmetic.array(values[good].tolist())
            )
            return next(filter(None, refusals))
        self.known.add(keys[: len(values)], points[: len(values)], values)
        return error

    def _refusal(self, value: Any, point: Array) -> Exception | None:
        try:
            self.arithmetic.scalar(value)
        except InputError as error:
            kind = NonFiniteError if isinstance(error, NonFiniteError) else FunctionError
            return kind(f"the function returned {value} at {_shown(point)}, which is no finite real number")
        return None


@contextmanager
def calling(
    function: BlackBox,
    signature: str,
    arithmetic: Floating,
    vectorised: bool,
    max_calls: int,
    executor: Executor | None,
    checkpoint: Checkpoint,
) -> Iterator[Calls]:
    """Yield the calls that the arguments of a public function describe. `signature` names its points."""
    if not callable(function):
        raise InputError(f"expected a function of an (n, d) array, not {type(function).__name__}")
    signature = f"{signature}, in {arithmetic}"
    known = (
        checkpoint if isinstance(checkpoint, KnownValues) else KnownValues(signature, arithmetic, checkpoint)
    )
    if known.signature != signature:
        raise MismatchError(f"the checkpoint holds calls for {known.signature}, not for {signature}")
    with choose_workers(1 if executor is None else None, executor) as workers:
        yield Calls(function, vectorised, known, whole(max_calls, "max_calls", 1), workers)
