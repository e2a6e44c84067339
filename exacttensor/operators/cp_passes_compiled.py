"""The float64 form of the two circuit passes, compiled, for large problems. Importing this loads numba."""

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.operators.cp_circuit import Circuit
from exacttensor.operators.cp_passes import Tables
from exacttensor.storage.compiled import compiled

_MODERATE = 60
"""A node whose values all lie within 2^±this is left as it is, and its first scale is set to `_UNSCALED`."""
_UNSCALED = 0.0


@compiled(inline="always")
def _scale(table: Array, first: int, last: int, scales: Array, node: int) -> None:
    for row in range(first, last):
        for p in range(np.uint64(table.shape[1])):
            table[row, p] *= scales[node, p]


@compiled()
def _forward(circuit: Circuit, tables: Tables) -> None:
    values, _, scales, exponents = tables
    value_bits, scale_bits = values.view(np.int64), scales.view(np.int64)
    # Unsigned indices spare the test for negative ones, so that loops vectorise.
    pairs = np.uint64(values.shape[1])
    fields = np.zeros(pairs, np.int64)
    for node in range(len(circuit.children)):
        first, last = circuit.rows[node], circuit.rows[node + 1]
        previous = -1
        for entry in range(circuit.entries[node], circuit.entries[node + 1]):
            target, coefficient = circuit.target[entry], circuit.coefficients[entry]
            left, right = circuit.left[entry], circuit.right[entry]
            if target != previous:
                for p in range(pairs):
                    values[target, p] = values[left, p] * values[right, p] * coefficient
            else:
                for p in range(pairs):
                    values[target, p] += values[left, p] * values[right, p] * coefficient
            previous = target
        # The largest IEEE exponent field among the node's rows gives the scale, without a call to frexp.
        for row in range(first, last):
            for p in range(pairs):
                fields[p] = max(fields[p], (value_bits[row, p] >> 52) & 0x7FF)
        farthest = 0
        for p in range(pairs):
            shift = min(fields[p], 2044) - 1022 if fields[p] else 0
            fields[p] = 0
            exponents[node, p] = shift
            farthest = max(farthest, abs(shift))
        if farthest <= _MODERATE:
            scales[node, 0] = _UNSCALED
            for p in range(pairs):
                exponents[node, p] = 0
        else:
            for p in range(pairs):
                scale_bits[node, p] = (1023 - exponents[node, p]) << 52
            _scale(values, first, last, scales, node)
        if node >= circuit.levels[1]:
            left, right = circuit.children[node, 0], circuit.children[node, 1]
            for p in range(pairs):
                exponents[node, p] += exponents[left, p] + exponents[right, p]


@compiled()
def _reverse(circuit: Circuit, tables: Tables) -> None:
    values, adjoints, scales, _ = tables
    pairs = np.uint64(values.shape[1])
    for node in range(len(circuit.children) - 1, -1, -1):
        if scales[node, 0] != _UNSCALED:
            _scale(adjoints, circuit.rows[node], circuit.rows[node + 1], scales, node)
        for entry in range(circuit.entries[node], circuit.entries[node + 1]):
            target, coefficient = circuit.target[entry], circuit.coefficients[entry]
            left, right = circuit.left[entry], circuit.right[entry]
            for p in range(pairs):
                adjoints[left, p] += adjoints[target, p] * values[right, p] * coefficient
            for p in range(pairs):
                adjoints[right, p] += adjoints[target, p] * values[left, p] * coefficient


class CompiledPasses:
    """The same passes as `LevelPasses`."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit

    def forward(self, tables: Tables) -> None:
        _forward(self._circuit, tables)

    def reverse(self, tables: Tables) -> None:
        _reverse(self._circuit, tables)
