"""⟨u, u⟩ and ⟨u, Hu⟩ of a CP function from its per-variable overlaps, and the adjoints of their quotient.

For u = Σᵢ Πⱼ fᵢⱼ, the overlap of terms i and k in channel c of variable j is ⟨fᵢⱼ, (channel c) fₖⱼ⟩. Any kind
of factor that can give those plugs in. The cost is O(r²) for each entry of the operator, so linear in d.
"""

from collections.abc import Sequence

import numpy as np

from exacttensor.arithmetic import Array, Scalar
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.errors import DivergenceError
from exacttensor.kernels.cp_layout import LANES, term_pairs
from exacttensor.operators.cp.circuit import flatten
from exacttensor.operators.cp.overlaps import pair_numbers
from exacttensor.operators.cp.passes import LevelPasses, Passes
from exacttensor.operators.discrete import DiscreteOperator

MAX_SHIFT = 600
"""A pair of terms outweighs the terms themselves only if an overlap is zero; its weight is capped at 2^this."""


class CPContraction:
    """A reusable contraction of one operator, on a binary tree (best balanced), with states of one rank.

    `overlaps` has a row for each channel of each input, in order, and a column for each pair of terms, as
    `term_pairs` lists them. Fill it, then call `forms` or `quotient`; both overwrite it.

    Variable j reads input `inputs[j]`, by default j. Term i stands for `weights[i]` equal terms.
    `compiled`, for float64 and distinct inputs, runs the passes through numba and pads the pairs.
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
        rows, columns = self._pairs = term_pairs(rank, LANES if compiled else 1)
        counts = np.ones(rank, int) if weights is None else np.array(weights)
        real = np.arange(len(rows)) < rank * (rank + 1) // 2
        self._weights = arithmetic.array(counts[rows] * counts[columns] * real)
        self._both_orders = arithmetic.array(np.where(rows == columns, 1, 2))
        self._diagonal = np.flatnonzero(rows == columns)
        self._passes: Passes
        if compiled:
            from exacttensor.kernels.cp_circuit import CompiledPasses

            self._passes = CompiledPasses(circuit, len(rows))
        else:
            self._passes = LevelPasses(circuit, len(rows), arithmetic)
        self.starts = circuit.rows[: circuit.levels[1] + 1]
        """Input n has the rows `starts[n]:starts[n+1]`."""
        self.overlaps = self._passes.values[: self.starts[-1]]

    def _sums(self) -> tuple[list[Scalar], int, Array]:
        """Return the mantissas of (⟨u, u⟩, ⟨u, Hu⟩), their exponent, and each ordered pair's weight in them."""
        exponents, pairs = self._passes.forward(), self._passes.values[-2:]  # ⟨uᵢ, uₖ⟩ and ⟨uᵢ, Huₖ⟩
        weights, top = self._weights, 0
        if exponents is not None:
            top = max(exponents[self._diagonal[pairs[0].take(self._diagonal) != 0]].tolist(), default=0)
            weights = np.ldexp(weights, np.minimum(exponents - top, MAX_SHIFT))
        return self.arithmetic.matmul(pairs, weights * self._both_orders).tolist(), top, weights

    def forms(self) -> tuple[Scaled, Scaled]:
        """Return ⟨u, u⟩ and ⟨u, Hu⟩."""
        with self.arithmetic.context():
            (norm, energy), exponent, _ = self._sums()
        return Scaled(norm, exponent, self.arithmetic), Scaled(energy, exponent, self.arithmetic)

    def quotient(self, seed: int = 1) -> tuple[Scalar, Array]:
        """Return L = ⟨u, Hu⟩ / ⟨u, u⟩ and `seed` · ∂L/∂overlaps, which the next call overwrites.

        An adjoint is the derivative by one entry of the full r × r matrix; its mirror entry has the same.
        """
        with self.arithmetic.context():
            (norm, energy), _, weights = self._sums()
            if norm == 0:
                raise DivergenceError("the state has norm zero, so it has no Rayleigh quotient")
            loss = self.arithmetic.settle(energy / norm)
            weights = weights * (seed / norm)
            return loss, self._passes.reverse(weights * -loss, weights)[: len(self.overlaps)]

    def quotient_of(self, overlaps: Array) -> tuple[Scalar, Array]:
        """Return `quotient` for full symmetric overlaps of shape (rows, r, r), with adjoints of that shape."""
        self.overlaps[...] = overlaps[:, *self._pairs]
        loss, adjoints = self.quotient()
        return loss, adjoints[:, pair_numbers(self.rank)]
