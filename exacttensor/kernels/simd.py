"""Vector registers as values in numba code. Importing this loads numba.

numba vectorises only long, simple loops, and keeps their running totals in memory. A `Tile` is a few vectors
of 64 bytes that stay in registers; LLVM splits them where registers are narrower. Tiles have +, *
and /, in which a number or a single vector stands for each vector of a longer tile.

A place is an offset into a C-contiguous array's entries. Bounds are checked only under numba's `boundscheck`.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from exacttensor.arithmetic.interface import Array
from exacttensor.kernels.cp_layout import BYTES

LONGEST_TILE = 8


class Tile(types.Type):
    """`length` vectors of `lanes` entries each."""

    def __init__(self, dtype: Any, lanes: int, length: int) -> None:
        self.dtype, self.lanes, self.length = dtype, lanes, length
        super().__init__(f"Tile({dtype}, {lanes}, {length})")

    @classmethod
    def of(cls, array: Any, length: Any) -> "Tile":
        count = len(length) if isinstance(length, types.BaseTuple) else length.literal_value
        return cls(array.dtype, 8 * BYTES // array.dtype.bitwidth, count)


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        vector = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), tile.lanes)
        super().__init__(manager, tile, ir.ArrayType(vector, tile.length))


def aligned(shape: tuple[int, ...], dtype: Any = np.float64, make: Callable[..., Array] = np.zeros) -> Array:
    """Return an array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = make(size + BYTES, np.uint8)
    start = -buffer.ctypes.data % BYTES
    return buffer[start : start + size].view(dtype).reshape(shape)


def tiling(array: np.ndarray) -> tuple[tuple[int, ...], int]:
    """Return `tile` for an array that is taken along its last axis, and that axis's length with padding."""
    lanes = BYTES // array.itemsize
    tiles = math.ceil(array.shape[-1] / (lanes * LONGEST_TILE))
    length = math.ceil(array.shape[-1] / (lanes * tiles))
    return (0,) * length, tiles * length * lanes


def padded(array: np.ndarray) -> np.ndarray:
    """Return an aligned copy, with zeros added up to whole tiles."""
    copy = aligned((*array.shape[:-1], tiling(array)[1]), array.dtype, np.empty)
    copy[..., : array.shape[-1]], copy[..., array.shape[-1] :] = array, 0
    return copy


def _vectors(context: Any, builder: Any, value: Any, kind: Any, like: Tile) -> list[Any]:
    """Return the vectors of a tile or of a number, repeated to the length of `like`."""
    if isinstance(kind, Tile):
        return cgutils.unpack_tuple(builder, value, kind.length) * (like.length // kind.length)
    number = context.cast(builder, value, kind, like.dtype)
    first = builder.insert_element(ir.VectorType(number.type, like.lanes)(None), number, cgutils.int32_t(0))
    return [_shuffle(builder, first, first, [0] * like.lanes)] * like.length


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(cgutils.int32_t, len(lanes))(lanes))


def _pointers(context: Any, builder: Any, kind: Any, array: Any, place: Any, tile: Tile) -> list[Any]:
    entries = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for offset in (0, tile.lanes * tile.length - 1):
            cgutils.do_boundscheck(context, builder, builder.add(place, place.type(offset)), entries.nitems)
    first = builder.gep(entries.data, [place])
    first = builder.bitcast(first, context.get_value_type(tile).element.as_pointer())
    return [builder.gep(first, [cgutils.intp_t(k)]) for k in range(tile.length)]


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, place: Any, length: Any) -> Any:
    """(array, place, length): the tile that starts at a place. The length is a constant, or a tuple's."""
    tile = Tile.of(array, length)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, array, values[0], values[1], tile)
        return cgutils.pack_array(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return tile(array, types.intp, length), generate


@intrinsic(prefer_literal=True)
def full(_: Any, array: Any, number: Any, length: Any) -> Any:
    """(array, number, length): a tile of the array's type, with one number in every lane."""
    tile = Tile.of(array, length)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _vectors(context, builder, values[1], number, tile))

    return tile(array, number, length), generate


@intrinsic
def store(_: Any, array: Any, place: Any, tile: Any) -> Any:
    """(array, place, tile): write a tile from a place on."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointers = _pointers(context, builder, array, values[0], values[1], tile)
        for vector, pointer in zip(_vectors(context, builder, values[2], tile, tile), pointers, strict=True):
            builder.store(vector, pointer, align=1)

    return types.void(array, types.intp, tile), generate


@intrinsic
def transpose(_: Any, target: Any, start: Any, targets: Any, source: Any, origin: Any, sources: Any) -> Any:
    """(target, start, targets, source, origin, sources): write the transpose of a square of vectors.

    Its vector k is read at place `origin + sources[k]`, and that of its transpose goes to `start + targets[k]`.
    Where targets repeat, the first vector stays.
    """
    one = Tile.of(source, types.literal(1))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointers(argument: int) -> list[Any]:
            (kind, _, index_kind), (array, base, indices) = (
                listed[argument : argument + 3] for listed in (signature.args, values)
            )
            data = context.make_array(index_kind)(context, builder, indices).data
            offsets = (builder.load(builder.gep(data, [cgutils.intp_t(k)])) for k in range(one.lanes))
            return [_pointers(context, builder, kind, array, builder.add(base, k), one)[0] for k in offsets]

        rows, half = [builder.load(pointer, align=1) for pointer in pointers(3)], one.lanes // 2
        zips = [[first + k + side for k in range(half) for side in (0, one.lanes)] for first in (0, half)]
        for _ in range(half.bit_length()):  # that many perfect shuffles make a transpose
            rows = [_shuffle(builder, rows[k], rows[k + half], lanes) for k in range(half) for lanes in zips]
        for row, pointer in reversed(list(zip(rows, pointers(0), strict=True))):
            builder.store(row, pointer, align=1)

    return types.void(target, types.intp, targets, source, types.intp, sources), generate


@intrinsic
def total(_: Any, tile: Any) -> Any:
    """(tile): the sum of all lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        rest = reduce(builder.fadd, cgutils.unpack_tuple(builder, values[0]))
        while half := rest.type.count // 2:
            rest = builder.fadd(*(_shuffle(builder, rest, rest, [*range(k, k + half)]) for k in (0, half)))
        return builder.extract_element(rest, cgutils.int32_t(0))

    return tile.dtype(tile), generate


def _lanewise(emit: Callable[..., Any]) -> Any:
    """Return the intrinsic that applies `emit(builder, *vectors)` to each vector of its operands."""

    @intrinsic
    def lanewise(_: Any, *kinds: Any) -> Any:
        tiles = [kind for kind in kinds if isinstance(kind, Tile)]
        like = Tile(tiles[-1].dtype, tiles[-1].lanes, max(tile.length for tile in tiles))

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            pairs = zip(cgutils.unpack_tuple(builder, packed[0]), kinds, strict=True)
            operands = [_vectors(context, builder, value, kind, like) for value, kind in pairs]
            return cgutils.pack_array(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

        return like(types.StarArgTuple.from_types(kinds)), generate

    return lanewise


unfused_sum = _lanewise(ir.IRBuilder.fadd)  # + may skip the rounding of a product before it


def _define(lanewise: Any, *operations: Any) -> None:
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Tile) or isinstance(right, Tile):
            return lambda left, right: lanewise(left, right)
        return None

    for operation in operations:
        overload(operation, strict=False)(choose)


_FUSED = ["contract"]
_define(_lanewise(lambda b, x, y: b.fadd(x, y, flags=_FUSED)), operator.add, operator.iadd)
_define(_lanewise(lambda b, x, y: b.fmul(x, y, flags=_FUSED)), operator.mul, operator.imul)
_define(_lanewise(ir.IRBuilder.fdiv), operator.truediv)
