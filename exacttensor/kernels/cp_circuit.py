"""The float64 form of the two circuit passes, compiled, for large problems. Importing this loads numba.

Here each node has one parent. So its adjoints can replace its values, which halves the memory that a step
moves, and the root's exponent is the sum of all shifts.
"""

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.kernels.cache import compiled, entry_point
from exacttensor.kernels.cp_layout import LANES, Circuit
from exacttensor.kernels.simd import aligned, anywhere, full, load, magnitude, store, where

_MODERATE = 2.0**60
"""A node whose values all lie within this factor of one is left as it is, and its first scale is `_UNSCALED`."""
_UNSCALED = 0.0


@compiled(forceinline=True)
def _scale(values: Array, first: int, last: int, scales: Array, node: int) -> None:
    pairs = values.shape[1]
    for start in range(first, last, pairs):
        for p in range(0, pairs, LANES):
            store(values, start + p, load(values, start + p, 1) * load(scales, node * pairs + p, 1))


@compiled(forceinline=True)
def _add_products(out: Array, target: int, values: Array, left: int, right: int, coefficient: float) -> None:
    for p in range(0, values.shape[1], LANES):
        term = load(values, left + p, 1) * coefficient * load(values, right + p, 1)
        store(out, target + p, load(out, target + p, 1) + term)


@entry_point()
def _forward(
    nodes: Array, entries: Array, coefficients: Array, values: Array, scales: Array, shifts: Array
) -> bool:
    pairs, scaled, zero = values.shape[1], False, full(values, 0.0, 1)
    largest = np.empty(pairs)
    largest_bits, scale_bits = largest.view(np.int64), scales.view(np.int64)
    shifts[:] = 0
    for node in range(len(nodes)):
        first, last, first_entry, last_entry = nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3]
        if nodes[node, 4] >= 0:
            for place in range(first, last, LANES):
                store(values, place, zero)
        for e in range(first_entry, last_entry):
            _add_products(values, entries[e, 0], values, entries[e, 1], entries[e, 2], coefficients[e])
        extreme = False
        for p in range(0, pairs, LANES):
            top = zero
            for place in range(first + p, last, pairs):
                size = magnitude(load(values, place, 1))
                top = where(size > top, size, top)
            top = where(top > 0.0, top, 0.5)
            store(largest, p, top)
            extreme |= anywhere(top > _MODERATE) | anywhere(top < 1 / _MODERATE)
        scales[node, 0] = _UNSCALED
        if extreme:
            for p in range(np.uint64(pairs)):  # the IEEE exponent field spares a call to frexp
                shift = min(largest_bits[p] >> 52, 2044) - 1022
                scale_bits[node, p] = (1023 - shift) << 52
                shifts[p] += shift
            _scale(values, first, last, scales, node)
            scaled = True
    return scaled


@entry_point()
def _reverse(
    nodes: Array, entries: Array, coefficients: Array, values: Array, scales: Array, spare: Array
) -> None:
    zero = full(values, 0.0, 1)
    for node in range(len(nodes) - 1, -1, -1):
        if scales[node, 0] != _UNSCALED:
            _scale(values, nodes[node, 0], nodes[node, 1], scales, node)
        if nodes[node, 4] < 0:
            continue
        for side in range(2):  # both children's adjoints need the other's values, so wait in `spare`
            start = side * spare.shape[1] - nodes[nodes[node, 4 + side], 0]
            for e in range(nodes[node, 2], nodes[node, 3]):
                target, own, other = entries[e, 0], entries[e, 1 + side], entries[e, 2 - side]
                _add_products(spare, start + own, values, target, other, coefficients[e])
        for side in range(2):
            child = nodes[node, 4 + side]
            start = side * spare.shape[1] - nodes[child, 0]
            for place in range(nodes[child, 0], nodes[child, 1], LANES):
                store(values, place, load(spare, start + place, 1))
                store(spare, start + place, zero)


class CompiledPasses:
    """The same passes as `LevelPasses`, on a circuit that is a tree and a multiple of `LANES` pairs."""

    def __init__(self, circuit: Circuit, pairs: int) -> None:
        places, children = circuit.rows * pairs, circuit.children.copy()
        children[: circuit.levels[1]] = -1
        self.values = aligned((circuit.rows[-1], pairs))
        self._tables = (
            np.column_stack([places[:-1], places[1:], circuit.entries[:-1], circuit.entries[1:], children]),
            np.column_stack([circuit.target, circuit.left, circuit.right]) * pairs,
            circuit.coefficients,
            self.values,
            aligned((len(children), pairs)),
        )
        self._shifts, self._spare = np.zeros(pairs, np.int64), aligned((2, np.diff(places).max()))

    def forward(self) -> Array | None:
        return self._shifts if _forward(*self._tables, self._shifts) else None

    def reverse(self, norm: Array, energy: Array) -> Array:
        self.values[-2], self.values[-1] = norm, energy
        _reverse(*self._tables, self._spare)
        return self.values
