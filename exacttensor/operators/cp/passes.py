"""The forward and reverse passes over a circuit, a whole level at a time, in any arithmetic.

In float64 each node's rows are scaled, column by column, by a power of two, and the exponents are summed
apart. Nothing is ever divided by an overlap, so orthogonal factors and d = 10,000 are safe.
"""

from itertools import pairwise
from typing import Protocol

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.kernels.cp_layout import Circuit


class Passes(Protocol):
    values: Array
    """A row for each channel of each node, and a column for each pair of terms."""

    def forward(self) -> Array | None:
        """Fill every node's values from those of the inputs. Return the root's exponents, or None for zeros."""

    def reverse(self, roots: list[Array]) -> Array:
        """Return the table of adjoints, given those of the root's rows. It may replace the values."""


class _Level:
    """The index arrays of the nodes of one height."""

    def __init__(self, circuit: Circuit, first: int, last: int) -> None:
        entries = slice(circuit.entries[first], circuit.entries[last])
        self.nodes = slice(first, last)
        self.rows = slice(circuit.rows[first], circuit.rows[last])
        self.node_starts = circuit.rows[first:last] - circuit.rows[first]
        self.owner = np.repeat(np.arange(first, last), np.diff(circuit.rows[first : last + 1]))
        self.children = circuit.children[first:last].T
        self.left, self.right, target = circuit.left[entries], circuit.right[entries], circuit.target[entries]
        self.filled, self.target_starts = np.unique(target, return_index=True)
        coefficients = circuit.coefficients[entries]
        self.coefficients = None if (coefficients == 1).all() else coefficients[:, None]
        # In reverse, each entry sends to both of its operands; sorting by receiver makes that one sum.
        order = np.argsort(np.concatenate([self.left, self.right]), kind="stable")
        self.sender = np.tile(target, 2)[order]
        self.partner = np.concatenate([self.right, self.left])[order]
        self.reverse_coefficients = np.tile(coefficients, 2)[order, None]
        receivers = np.concatenate([self.left, self.right])[order]
        self.receivers, self.receiver_starts = np.unique(receivers, return_index=True)


class LevelPasses:
    """Both passes, on whole arrays."""

    def __init__(self, circuit: Circuit, pairs: int, arithmetic: Arithmetic) -> None:
        self._levels = [_Level(circuit, first, last) for first, last in pairwise(circuit.levels)]
        self._zero = arithmetic.scalar(0)
        self.values, self._adjoints = arithmetic.zeros((2, circuit.rows[-1], pairs))
        self._scales = np.ones((len(circuit.children), pairs))
        self._exponents = np.zeros(self._scales.shape, np.int64)

    def forward(self) -> Array | None:
        values, scales, exponents = self.values, self._scales, self._exponents
        for height, level in enumerate(self._levels):
            if height:
                products = values[level.left] * values[level.right]
                if level.coefficients is not None:
                    products *= level.coefficients
                values[level.filled] = np.add.reduceat(products, level.target_starts)
            if values.dtype != object:
                largest = np.maximum.reduceat(np.abs(values[level.rows]), level.node_starts)
                shift = np.maximum(np.frexp(largest)[1], -1021)
                scales[level.nodes] = np.ldexp(1.0, -shift)
                values[level.rows] *= scales[level.owner]
                exponents[level.nodes] = shift + exponents[level.children].sum(axis=0) if height else shift
        return None if values.dtype == object else exponents[-1]

    def reverse(self, roots: list[Array]) -> Array:
        values, adjoints, scales = self.values, self._adjoints, self._scales
        adjoints.fill(self._zero)
        adjoints[-len(roots) :] = roots
        for height, level in reversed(list(enumerate(self._levels))):
            if values.dtype != object:
                adjoints[level.rows] *= scales[level.owner]
            if height:
                products = adjoints[level.sender] * values[level.partner]
                if level.coefficients is not None:
                    products *= level.reverse_coefficients
                adjoints[level.receivers] += np.add.reduceat(products, level.receiver_starts)
        return adjoints
