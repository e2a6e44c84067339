"""⟨u, u⟩ and ⟨u, Hu⟩ of a CP function from its per-variable overlaps, and the adjoints of their quotient.

For u = Σᵢ Πⱼ fᵢⱼ, the overlap of terms i and k in channel c of variable j is ⟨fᵢⱼ, (channel c) fₖⱼ⟩. Any kind
of factor that can give those plugs in. The cost is O(r²) for each entry of the operator, so linear in d.
"""

from collections.abc import Sequence

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Scalar
from exacttensor.arithmetic.congruence import pair_numbers
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.errors import DivergenceError
from exacttensor.operators.cp_circuit import flatten
from exacttensor.operators.cp_passes import LevelPasses, Passes, Tables
from exacttensor.operators.discrete import DiscreteOperator

MAX_SHIFT = 600
"""A pair of terms outweighs the terms themselves only if an overlap is zero; its weight is capped at 2^this."""


class CPContraction:
    """A reusable contraction of one operator, on a binary tree (best balanced), with states of one rank.

    `overlaps` has a row for each channel of each input, in order, and a column for each pair of terms, as
    `numpy.triu_indices` lists them. Fill it, then call `forms` or `quotient`; both overwrite it.

    Variable j reads input `inputs[j]`, by default j. Term i stands for `weights[i]` equal terms.
    `compiled` runs float64 passes through numba, which pays on long runs.
    """

    def __init__(
        self,
        operator: DiscreteOperator,
        rank: int,
        inputs: Sequence[int] | None = None,
        weights: Sequence[int] | None = None,
        compiled: bool = False,
    ) -> None:
        self.arithmetic = arithmetic = operator.arithmetic
        self.rank = rank
        circuit = flatten(operator, range(len(operator.matrices)) if inputs is None else inputs)
        rows, columns = np.triu_indices(rank)
        counts = np.ones(rank, int) if weights is None else np.array(weights)
        self._weights = arithmetic.array(counts[rows] * counts[columns])
        self._both_orders = arithmetic.array(np.where(rows == columns, 1, 2))
        self._diagonal = np.flatnonzero(rows == columns)
        by_row, by_node = (circuit.rows[-1], len(rows)), (len(circuit.children), len(rows))
        self._zero = arithmetic.scalar(0)
        self._tables = Tables(
            arithmetic.zeros(by_row), arithmetic.zeros(by_row), np.ones(by_node), np.zeros(by_node, np.int64)
        )
        self.starts = circuit.rows[: circuit.levels[1] + 1]
        """Input n has the rows `starts[n]:starts[n+1]`."""
        self.overlaps = self._tables.values[: self.starts[-1]]
        self._passes: Passes
        if compiled and arithmetic == FLOAT64:
            from exacttensor.operators.cp_passes_compiled import CompiledPasses

            self._passes = CompiledPasses(circuit)
        else:
            self._passes = LevelPasses(circuit)

    def _sums(self) -> tuple[Array, int, Array]:
        """Return the mantissas of (⟨u, u⟩, ⟨u, Hu⟩), their exponent, and each ordered pair's weight in them."""
        with self.arithmetic.context():
            self._passes.forward(self._tables)
        pairs, exponents = self._tables.values[-2:], self._tables.exponents[-1]  # ⟨uᵢ, uₖ⟩ and ⟨uᵢ, Huₖ⟩
        weights, top = self._weights, 0
        if self.arithmetic == FLOAT64:
            alive = self._diagonal[pairs[0, self._diagonal] != 0]
            top = int(exponents[alive].max()) if alive.size else 0
            weights = np.ldexp(weights, np.minimum(exponents - top, MAX_SHIFT))
        with self.arithmetic.context():
            return self.arithmetic.matmul(pairs, weights * self._both_orders), top, weights

    def forms(self) -> tuple[Scaled, Scaled]:
        """Return ⟨u, u⟩ and ⟨u, Hu⟩."""
        (norm, energy), exponent, _ = self._sums()
        return Scaled(norm, exponent, self.arithmetic), Scaled(energy, exponent, self.arithmetic)

    def quotient(self, seed: int = 1) -> tuple[Scalar, Array]:
        """Return L = ⟨u, Hu⟩ / ⟨u, u⟩ and `seed` · ∂L/∂overlaps, which the next call overwrites.

        An adjoint is the derivative by one entry of the full r × r matrix; its mirror entry has the same.
        """
        arithmetic, adjoints = self.arithmetic, self._tables.adjoints
        (norm, energy), _, weights = self._sums()
        if norm == 0:
            raise DivergenceError("the state has norm zero, so it has no Rayleigh quotient")
        with arithmetic.context():
            loss = arithmetic.settle(energy / norm)
            adjoints.fill(self._zero)
            adjoints[-1] = weights * (seed / norm)
            adjoints[-2] = adjoints[-1] * -loss
            self._passes.reverse(self._tables)
        return loss, adjoints[: self.starts[-1]]

    def quotient_of(self, overlaps: Array) -> tuple[Scalar, Array]:
        """Return `quotient` for full symmetric overlaps of shape (rows, r, r), with adjoints of that shape."""
        self.overlaps[...] = overlaps[:, *np.triu_indices(self.rank)]
        loss, adjoints = self.quotient()
        return loss, adjoints[:, pair_numbers(self.rank)]
