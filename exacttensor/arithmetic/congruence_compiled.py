"""The float64 congruence, compiled, with eight factors in the lanes of each vector. Importing this loads numba.

Every product here is one kernel: a tile of consecutive vectors of one array, each times one vector of another,
summed over a list of places. A program is such lists, made once for the sizes and the band at hand.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from exacttensor.arithmetic.interface import Array
from exacttensor.errors import MismatchError
from exacttensor.storage.compiled import compiled

LANES = 8
TILE = 5


class Program(NamedTuple):
    """Sum s goes to the tile at `targets[s]`, over the places `starts[s]:starts[s+1]` of `tiles` and `others`."""

    targets: Array
    starts: Array
    tiles: Array
    others: Array
    length: int


def _program(sums: Iterable[tuple[Any, Array, Array]], length: int) -> Program:
    targets, tiles, others = zip(*sums, strict=True)
    starts = np.cumsum([0, *map(len, tiles)])
    here, there = (np.concatenate(part).astype(np.int32) * LANES for part in (tiles, others))
    return Program(np.array(targets) * LANES, starts, here, there, length)


def _tile_sum(length: int) -> Any:
    """Return the kernel for tiles of `length` vectors."""

    @intrinsic
    def tile_sum(_: Any, *arguments: Any) -> Any:
        """(out, target, tiled, tiles, other, others, start, stop): one sum, with its totals held in registers.

        numba's loops would keep the totals in memory, which is three times slower.
        """

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
            values = cgutils.unpack_tuple(builder, packed[0])
            out, target, tiled, tiles, other, others, start, stop = (
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, numba.types.Array)
                else value
                for kind, value in zip(arguments, values, strict=True)
            )
            vector = ir.VectorType(ir.DoubleType(), LANES)

            def at(array: Any, place: Any, offset: int) -> Any:
                first = builder.bitcast(builder.gep(array, [place]), vector.as_pointer())
                return builder.gep(first, [ir.IntType(64)(offset)])

            totals = [cgutils.alloca_once_value(builder, vector([0.0] * LANES)) for _ in range(length)]
            with cgutils.for_range(builder, stop, start) as loop:
                here, there = (builder.load(builder.gep(places, [loop.index])) for places in (tiles, others))
                factor = builder.load(at(other, there, 0), align=8)
                for offset, total in enumerate(totals):
                    term = builder.fmul(
                        builder.load(at(tiled, here, offset), align=8), factor, flags=["contract"]
                    )
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            for offset, total in enumerate(totals):
                builder.store(builder.load(total), at(out, target, offset), align=8)

        return numba.void(numba.types.StarArgTuple.from_types(arguments)), generate

    return tile_sum


_short_sum, _long_sum = _tile_sum(TILE), _tile_sum(2 * TILE)


@compiled()
def _run(program: Program, out: Array, tiled: Array, other: Array) -> None:
    targets, starts, tiles, others, length = program
    for s in range(len(targets)):
        if length == TILE:
            _short_sum(out, targets[s], tiled, tiles, other, others, starts[s], starts[s + 1])
        else:
            _long_sum(out, targets[s], tiled, tiles, other, others, starts[s], starts[s + 1])


class _Work(NamedTuple):
    band: Array  # (blocks or 1, nonzeros · LANES)
    imaging: Program
    pairing: Program
    returning: Program
    factors: Array  # one block, like the next two; aligned, and small enough for the first-level cache
    images: Array
    square: Array
    packing: Array
    unpacking: Array


@compiled()
def _image(work: _Work, factors: Array, block: int) -> None:
    source, copy = factors[block], work.factors
    for k in range(len(copy)):
        copy[k] = source[k]
    _run(work.imaging, work.images, copy, work.band[block % len(work.band)])


@compiled()
def _overlaps(work: _Work, factors: Array, out: Array) -> None:
    square, packing = work.square, work.packing
    for block in range(len(factors)):
        _image(work, factors, block)
        _run(work.pairing, square, work.factors, work.images)
        for lane in range(min(LANES, len(out) - block * LANES)):
            row, source = out[block * LANES + lane], square[lane:]
            for k in range(len(packing)):
                row[k] = source[packing[k]]


@compiled()
def _pull_back(work: _Work, factors: Array, adjoints: Array, gradient: Array) -> None:
    square, packing, unpacking = work.square, work.packing, work.unpacking
    for block in range(len(factors)):
        _image(work, factors, block)  # cheaper than fetching the stored images from memory
        for lane in range(min(LANES, len(adjoints) - block * LANES)):
            row, target = adjoints[block * LANES + lane], square[lane:]
            for k in range(len(packing)):
                target[packing[k]] = target[unpacking[k]] = row[k]
        _run(work.returning, gradient[block], square, work.images)


def _aligned(*shape: int) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    buffer = np.zeros(np.prod(shape) + LANES)
    start = -buffer.ctypes.data // 8 % LANES
    return buffer[start : start + np.prod(shape)].reshape(shape)


def _into_lanes(stack: Array) -> Array:
    """Return an array (n, m) as (blocks, m · LANES), padded with zeros."""
    blocks = np.pad(stack, ((0, -len(stack) % LANES), (0, 0))).reshape(-1, LANES, stack.shape[1])
    lanes = _aligned(len(blocks), stack.shape[1] * LANES)
    lanes[...] = blocks.transpose(0, 2, 1).reshape(lanes.shape)
    return lanes


class Lanes:
    """Factors are arranged as (blocks, b, padded rank, LANES). Padding is zero, and so is its gradient."""

    def __init__(self, matrices: Array, count: int, rank: int) -> None:
        _, channels, size, _ = matrices.shape
        padded = -(-rank // TILE) * TILE
        self._shape, self._padded = (count, rank, size), padded
        rows = matrices.reshape(len(matrices), channels * size, size)
        row, column = np.nonzero(rows.any(axis=0))
        ends = np.searchsorted(row, np.arange(channels * size + 1))
        tile = TILE if padded % (2 * TILE) else 2 * TILE
        firsts, along = range(0, padded, tile), np.arange(size) * padded
        channel, term = np.divmod(np.arange(channels * rank), rank)
        imaging = (
            (
                k * padded + first,
                column[ends[k] : ends[k + 1]] * padded + first,
                np.arange(ends[k], ends[k + 1]),
            )
            for k in range(channels * size)
            for first in firsts
        )
        pairing = (
            (n * padded + first, along + first, channel[n] * size * padded + along + term[n])
            for n in range(channels * rank)
            for first in firsts[term[n] // tile :]
        )
        returning = (
            (k + first, np.arange(channels * rank) * padded + first, channel * size * padded + k + term)
            for k in along
            for first in firsts
        )
        places = np.arange(channels * rank * padded, dtype=np.uint32).reshape(channels, rank, padded) * LANES
        upper, lower = np.triu_indices(rank)
        values = rows[:, row, column]
        self._work = _Work(
            band=_into_lanes(values.repeat(LANES, axis=0) if len(values) == 1 else values),
            imaging=_program(imaging, tile),
            pairing=_program(pairing, tile),
            returning=_program(returning, tile),
            factors=_aligned(size * padded * LANES),
            images=_aligned(channels * size * padded * LANES),
            square=_aligned(channels * rank * padded * LANES),
            packing=places[:, upper, lower].ravel(),
            unpacking=places[:, lower, upper].ravel(),
        )
        self._factors = self._gradient = self.arranged(np.zeros(self._shape))

    def arranged(self, stack: Array) -> Array:
        padded = np.pad(stack, ((0, 0), (0, self._padded - stack.shape[1]), (0, 0)))
        return _into_lanes(padded.transpose(0, 2, 1).reshape(len(stack), -1))

    def restored(self, factors: Array) -> Array:
        count, rank, size = self._shape
        stack = factors.reshape(-1, size, self._padded, LANES).transpose(0, 3, 2, 1)
        return stack.reshape(-1, self._padded, size)[:count, :rank]

    def overlaps(self, factors: Array, out: Array) -> None:
        if factors.shape != self._gradient.shape:  # the kernels check no bounds
            raise MismatchError(f"arranged factors have shape {self._gradient.shape}, not {factors.shape}")
        self._factors = factors
        _overlaps(self._work, factors, out.reshape(len(out), -1))

    def pull_back(self, adjoints: Array) -> Array:
        _pull_back(self._work, self._factors, adjoints.reshape(len(adjoints), -1), self._gradient)
        return self._gradient
