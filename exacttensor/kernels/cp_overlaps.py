"""The float64 congruence, compiled, with eight factors in the lanes of each vector. Importing this loads numba.

Every product here is one kernel: a tile of consecutive vectors of one array, each times one vector of another,
summed over a list of places. A program is such lists, made once for the sizes and the band at hand.
"""

from collections.abc import Iterable
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from exacttensor.arithmetic.interface import Array
from exacttensor.errors import MismatchError
from exacttensor.kernels.cache import compiled, entry_point
from exacttensor.kernels.cp_layout import LANES, term_pairs
from exacttensor.kernels.simd import aligned, full, load, store, transpose

SHORT, LONG = 5, 10
"""Vectors in a tile. A rank is padded to a multiple of `SHORT`, but ranks one and two go a vector at a time."""

Program = tuple[Array, Array, int, int]
"""(sums, places, and the ends of the sums with long and with short tiles).

A row of `sums` is a target and a range of rows of `places`, which hold a tile's and a vector's place.
"""


def _program(runs: Iterable[tuple[Any, Any, Array, Array]], length: int) -> Program:
    """Cut runs (first, target, tiles, others), each over the vectors from `first` to `length`, into tiles."""
    cuts, unit = [], 1 if length % SHORT else SHORT
    for first, target, tiles, others in runs:
        for k in range(first - first % unit, length, 1 if unit == 1 else LONG):
            cuts.append(
                (LONG if k + LONG <= length else unit, target + k, np.column_stack([tiles + k, others]))
            )
    lengths, targets, places = zip(*sorted(cuts, key=itemgetter(0), reverse=True), strict=True)
    ends = np.cumsum([0, *map(len, places)])
    sums = np.column_stack([np.array(targets) * LANES, ends[:-1], ends[1:]])
    return (
        sums,
        np.concatenate(places).astype(np.int32) * LANES,
        lengths.count(LONG),
        len(sums) - lengths.count(1),
    )


@compiled(inline="always")
def _sums(sums: Array, places: Array, out: Array, tiled: Array, other: Array, length: int) -> None:
    for s in range(len(sums)):
        total = full(out, 0.0, length)
        for k in range(np.uint64(sums[s, 1]), np.uint64(sums[s, 2])):
            total += load(tiled, places[k, 0], length) * load(other, places[k, 1], 1)
        store(out, sums[s, 0], total)


@compiled()
def _run(program: Program, out: Array, tiled: Array, other: Array) -> None:
    sums, places, long, short = program
    _sums(sums[:long], places, out, tiled, other, LONG)
    _sums(sums[long:short], places, out, tiled, other, SHORT)
    _sums(sums[short:], places, out, tiled, other, 1)


class _Work(NamedTuple):
    """Kernels take this as a plain tuple, whose type numba finds several times faster."""

    band: Array  # (blocks or 1, nonzeros · LANES)
    imaging: Program
    pairing: Program
    returning: Program
    factors: Array  # one block, like the next two; aligned, and small enough for the first-level cache
    images: Array
    square: Array
    packing: Array  # (squares, LANES): the places in `square` of each run of pairs
    unpacking: Array  # (2, squares, LANES): the same, and those of the mirrored pairs
    lanes: Array  # (2, LANES): where each factor's overlaps start, in a full block and in the last one
    gradient: Array  # one block
    rows: Array  # (2, LANES): like `lanes`, for the factors' own entries
    runs: Array  # (squares, 1 + LANES): where a run of a factor's entries starts, and their places in a block


@compiled()
def _image(work: _Work, factors: Array, block: int) -> None:
    rows, start = work.rows[np.intp((block + 1) * LANES >= len(factors))], block * LANES * factors[0].size
    for k in range(len(work.runs)):
        transpose(work.factors, 0, work.runs[k, 1:], factors, start + work.runs[k, 0], rows)
    _run(work.imaging, work.images, work.factors, work.band[block % len(work.band)])


@entry_point()
def _overlaps(fields: Any, factors: Array, out: Array) -> None:
    work, blocks = _Work(*fields), -(-len(factors) // LANES)
    for block in range(blocks):
        _image(work, factors, block)
        _run(work.pairing, work.square, work.factors, work.images)
        lanes, start = work.lanes[np.intp(block == blocks - 1)], block * work.packing.size * LANES
        for k in range(len(work.packing)):
            transpose(out, start + k * LANES, lanes, work.square, 0, work.packing[k])


@entry_point()
def _pull_back(fields: Any, factors: Array, adjoints: Array, gradient: Array) -> None:
    work, blocks = _Work(*fields), -(-len(factors) // LANES)
    for block in range(blocks):
        _image(work, factors, block)  # cheaper than fetching the stored images from memory
        lanes, start = work.lanes[np.intp(block == blocks - 1)], block * work.packing.size * LANES
        for k in range(len(work.packing)):
            for side in range(2):
                transpose(work.square, 0, work.unpacking[side, k], adjoints, start + k * LANES, lanes)
        _run(work.returning, work.gradient, work.square, work.images)
        rows, start = work.rows[np.intp(block == blocks - 1)], block * LANES * factors[0].size
        for k in range(len(work.runs)):
            transpose(gradient, start + work.runs[k, 0], rows, work.gradient, 0, work.runs[k, 1:])


def _into_lanes(stack: Array) -> Array:
    """Return an array (n, m) as (blocks, m · LANES), padded with zeros."""
    blocks = np.pad(stack, ((0, -len(stack) % LANES), (0, 0))).reshape(-1, LANES, stack.shape[1])
    lanes = aligned((len(blocks), stack.shape[1] * LANES))
    lanes[...] = blocks.transpose(0, 2, 1).reshape(lanes.shape)
    return lanes


class Lanes:
    """Factors of at least `LANES` entries each go through blocks of shape (b, padded rank, LANES)."""

    def __init__(self, matrices: Array, count: int, rank: int) -> None:
        _, channels, size, _ = matrices.shape
        padded = rank if rank <= 2 else rank + -rank % SHORT
        rows = matrices.reshape(len(matrices), channels * size, size)
        row, column = np.nonzero(rows.any(axis=0))
        ends = np.searchsorted(row, np.arange(channels * size + 1))
        along, pairs = np.arange(size) * padded, np.arange(channels * rank)
        channel, term = np.divmod(pairs, rank)
        image_starts = channel * size * padded + term
        imaging = (
            (0, k * padded, column[start:end] * padded, np.arange(start, end))
            for k, (start, end) in enumerate(pairwise(ends))
        )
        pairing = ((term[n], n * padded, along, image_starts[n] + along) for n in pairs)
        returning = ((0, k, pairs * padded, image_starts + k) for k in along)
        places = np.arange(channels * rank * padded).reshape(channels, rank, padded) * LANES
        upper, lower = term_pairs(rank, LANES)
        packing = places[:, upper, lower]
        unpacking = np.stack([packing, places[:, lower, upper]])
        unpacking[..., rank * (rank + 1) // 2 :] = places.size * LANES  # a spare vector, which nothing reads
        lanes = np.minimum(np.arange(LANES), [[LANES], [(count - 1) % LANES]])
        values = rows[:, row, column]
        entries = (along + np.arange(rank)[:, None]).ravel() * LANES
        runs = np.minimum(
            np.arange(0, rank * size, LANES), rank * size - LANES
        )  # the last overlaps the one before
        work = _Work(
            band=_into_lanes(values.repeat(LANES, axis=0) if len(values) == 1 else values),
            imaging=_program(imaging, padded),
            pairing=_program(pairing, padded),
            returning=_program(returning, padded),
            factors=aligned((size * padded * LANES,)),
            images=aligned((channels * size * padded * LANES,)),
            square=aligned(((places.size + 1) * LANES,)),
            packing=packing.reshape(-1, LANES).copy(),
            unpacking=unpacking.reshape(2, -1, LANES).copy(),
            lanes=lanes * packing.size,
            gradient=aligned((size * padded * LANES,)),
            rows=lanes * rank * size,
            runs=np.column_stack([runs, entries[runs[:, None] + np.arange(LANES)]]),
        )
        self._work = tuple(work)
        self._factors = self._gradient = aligned((count, rank, size))

    def overlaps(self, factors: Array, out: Array) -> None:
        if factors.shape != self._gradient.shape:  # the kernels check no bounds
            raise MismatchError(f"the factors must have shape {self._gradient.shape}, not {factors.shape}")
        self._factors = np.ascontiguousarray(factors, float)
        _overlaps(self._work, self._factors, out)

    def pull_back(self, adjoints: Array) -> Array:
        _pull_back(self._work, self._factors, adjoints, self._gradient)
        return self._gradient
