"""The float64 form of the two circuit passes, compiled, for large problems. Importing this loads numba.

Here each node has one parent. So its adjoints can replace its values, which halves the memory that a step
moves, and the root's exponent is the sum of all shifts. A row of `nodes` holds a node's range of rows, its range
of entries, and its two children, or −1.
"""

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.kernels.cache import compiled, entry_point
from exacttensor.kernels.cp_layout import Circuit

_MODERATE = 2.0**60
"""A node whose values all lie within this factor of one is left as it is, and its first scale is `_UNSCALED`."""
_UNSCALED = 0.0


@compiled(inline="always")
def _scale(values: Array, first: int, last: int, scales: Array, node: int) -> None:
    for row in range(np.uint64(first), np.uint64(last)):
        for p in range(values.shape[1]):
            values[row, p] *= scales[node, p]


@compiled(inline="always")
def _add_products(out: Array, target: int, values: Array, left: int, right: int, coefficient: float) -> None:
    t, a, b = np.uint64(target), np.uint64(left), np.uint64(right)  # unsigned, so that nothing wraps around
    for p in range(values.shape[1]):
        out[t, p] += values[a, p] * coefficient * values[b, p]


@entry_point(fastmath={"contract"})
def _forward(
    nodes: Array, entries: Array, coefficients: Array, values: Array, scales: Array, shifts: Array
) -> bool:
    pairs, scaled = values.shape[1], False
    largest = np.empty(pairs)
    largest_bits, scale_bits = largest.view(np.int64), scales.view(np.int64)
    shifts[:] = 0
    for node in range(len(nodes)):
        first, last = np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])
        if nodes[node, 4] >= 0:
            for row in range(first, last):
                for p in range(pairs):
                    values[row, p] = 0.0
        for e in range(nodes[node, 2], nodes[node, 3]):
            _add_products(values, entries[e, 0], values, entries[e, 1], entries[e, 2], coefficients[e])
        for p in range(pairs):
            largest[p] = abs(values[first, p])
        for row in range(first + np.uint64(1), last):
            for p in range(pairs):
                largest[p] = max(largest[p], abs(values[row, p]))
        extremes = 0
        for p in range(pairs):
            extremes += (largest[p] > _MODERATE) | ((largest[p] < 1 / _MODERATE) & (largest[p] > 0))
        scales[node, 0] = _UNSCALED
        if extremes:
            for p in range(pairs):  # the IEEE exponent field spares a call to frexp
                shift = min(largest_bits[p] >> 52, 2044) - 1022 if largest_bits[p] else 0
                scale_bits[node, p] = (1023 - shift) << 52
                shifts[p] += shift
            _scale(values, first, last, scales, node)
            scaled = True
    return scaled


@entry_point(fastmath={"contract"})
def _reverse(
    nodes: Array, entries: Array, coefficients: Array, values: Array, scales: Array, spare: Array
) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        if scales[node, 0] != _UNSCALED:
            _scale(values, nodes[node, 0], nodes[node, 1], scales, node)
        if nodes[node, 4] < 0:
            continue
        for side in range(2):  # both children's adjoints need the other's values, so wait in `spare`
            start = side * (len(spare) // 2) - nodes[nodes[node, 4 + side], 0]
            for e in range(nodes[node, 2], nodes[node, 3]):
                target, own, other = entries[e, 0], entries[e, 1 + side], entries[e, 2 - side]
                _add_products(spare, start + own, values, target, other, coefficients[e])
        for side in range(2):
            child = nodes[node, 4 + side]
            for row in range(nodes[child, 0], nodes[child, 1]):
                target, source = np.uint64(row), np.uint64(side * (len(spare) // 2) + row - nodes[child, 0])
                for p in range(values.shape[1]):
                    values[target, p], spare[source, p] = spare[source, p], 0.0


class CompiledPasses:
    """The same passes as `LevelPasses`, on a circuit that is a tree."""

    def __init__(self, circuit: Circuit, pairs: int) -> None:
        rows, children = circuit.rows, circuit.children.copy()
        children[: circuit.levels[1]] = -1
        self.values = np.zeros((rows[-1], pairs))
        self._tables = (
            np.column_stack([rows[:-1], rows[1:], circuit.entries[:-1], circuit.entries[1:], children]),
            np.column_stack([circuit.target, circuit.left, circuit.right]),
            circuit.coefficients,
            self.values,
            np.zeros((len(children), pairs)),
        )
        self._shifts, self._spare = np.zeros(pairs, np.int64), np.zeros((2 * np.diff(rows).max(), pairs))

    def forward(self) -> Array | None:
        return self._shifts if _forward(*self._tables, self._shifts) else None

    def reverse(self, roots: list[Array]) -> Array:
        for row, root in enumerate(roots, -len(roots)):
            self.values[row] = root
        _reverse(*self._tables, self._spare)
        return self.values
