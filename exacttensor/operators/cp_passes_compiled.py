"""The float64 form of the two circuit passes, compiled, for large problems. Importing this loads numba."""

import numpy as np

from exacttensor.operators.cp_circuit import Circuit
from exacttensor.operators.cp_passes import Tables
from exacttensor.storage.compiled import compiled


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
        for p in range(pairs):
            shift = min(fields[p], 2044) - 1022 if fields[p] else 0
            fields[p] = 0
            exponents[node, p] = shift
            scale_bits[node, p] = (1023 - shift) << 52
        if node >= circuit.levels[1]:
            left, right = circuit.children[node, 0], circuit.children[node, 1]
            for p in range(pairs):
                exponents[node, p] += exponents[left, p] + exponents[right, p]
        for row in range(first, last):
            for p in range(pairs):
                values[row, p] *= scales[node, p]


@compiled()
def _reverse(circuit: Circuit, tables: Tables) -> None:
    values, adjoints, scales, _ = tables
    pairs = np.uint64(values.shape[1])
    for node in range(len(circuit.children) - 1, -1, -1):
        for row in range(circuit.rows[node], circuit.rows[node + 1]):
            for p in range(pairs):
                adjoints[row, p] *= scales[node, p]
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
