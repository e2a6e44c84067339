"""⟨u, v⟩ and ⟨u, Av⟩ of CP functions from their per-variable overlaps, and the adjoints of those overlaps.

For u = Σᵢ Πⱼ fᵢⱼ and v = Σₖ Πⱼ gₖⱼ, terms i and k have the overlap ⟨fᵢⱼ, (channel c) gₖⱼ⟩ in variable j.
Any kind of factor that can give those plugs in. The cost is O(r²) for each entry of the operator, so linear in d.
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
"""A pair of terms outweighs the whole sum only if an overlap is zero; its weight is capped at 2^this."""


class PairContraction:
    """A reusable contraction of one operator, on a binary tree (best balanced), summed over pairs of terms.

    `overlaps` has a row for each channel of each input, in order, and a column for each pair. Fill it, then call
    `sums`, and then `adjoints` if need be; both overwrite it.

    Variable j reads input `inputs[j]`. Pair p has the weight `weights[p]`, and `orders[p]` is 2 if it stands for
    its mirror image too. `compiled`, for float64 and distinct inputs, runs the passes through numba.
    """

    def __init__(
        self,
        operator: DiscreteOperator,
        inputs: Sequence[int],
        weights: Array,
        orders: Array | int = 1,
        compiled: bool = False,
    ) -> None:
        self.arithmetic = arithmetic = operator.arithmetic
        circuit = flatten(operator, inputs)
        self._weights = self._scaled = arithmetic.array(weights)
        self._orders = arithmetic.array(np.broadcast_to(orders, len(weights)))
        self._totals = arithmetic.array(weights * orders)
        self._passes: Passes
        if compiled:
            from exacttensor.kernels.cp_circuit import CompiledPasses

            self._passes = CompiledPasses(circuit, len(weights))
        else:
            self._passes = LevelPasses(circuit, len(weights), arithmetic)
        self.starts = circuit.rows[: circuit.levels[1] + 1]
        """Input n has the rows `starts[n]:starts[n+1]`."""
        self.overlaps = self._passes.values[: self.starts[-1]]
        self._roots = self._passes.values[circuit.rows[-2] :]

    def sums(self) -> tuple[list[Scalar], int]:
        """Return the mantissa of each of the root's channels, and their exponent; within the context."""
        exponents, self._scaled, totals, top = self._passes.forward(), self._weights, self._totals, 0
        if exponents is not None:
            top = int(exponents.max(where=self._roots.any(axis=0), initial=exponents.min()))
            self._scaled = np.ldexp(self._weights, np.minimum(exponents - top, MAX_SHIFT))
            totals = self._scaled * self._orders
        return self.arithmetic.matmul(self._roots, totals).tolist(), top

    def adjoints(self, seeds: Sequence[Scalar]) -> Array:
        """Return the derivative of Σ seeds · mantissas by `overlaps`, within the context.

        It is that by one of a pair and its mirror image. The next call overwrites it.
        """
        return self._passes.reverse([self._scaled * seed for seed in seeds])[: len(self.overlaps)]


class CPContraction(PairContraction):
    """The contraction of states of one rank with themselves, whose pairs are those of `term_pairs`.

    The operator's channels are symmetric. Term i stands for `weights[i]` equal terms. `compiled` pads the pairs.
    """

    def __init__(
        self,
        operator: DiscreteOperator,
        rank: int,
        inputs: Sequence[int] | None = None,
        weights: Sequence[int] | None = None,
        compiled: bool = False,
    ) -> None:
        self.rank = rank
        rows, columns = self._pairs = term_pairs(rank, LANES if compiled else 1)
        counts = np.ones(rank, int) if weights is None else np.array(weights)
        is_real = np.arange(len(rows)) < rank * (rank + 1) // 2
        inputs = range(len(operator.matrices)) if inputs is None else inputs
        super().__init__(
            operator, inputs, counts[rows] * counts[columns] * is_real, 1 + (rows != columns), compiled
        )

    def forms(self) -> tuple[Scaled, Scaled]:
        """Return ⟨u, u⟩ and ⟨u, Hu⟩."""
        with self.arithmetic.context():
            (norm, energy), exponent = self.sums()
        return Scaled(norm, exponent, self.arithmetic), Scaled(energy, exponent, self.arithmetic)

    def quotient(self, seed: int = 1) -> tuple[Scalar, Array]:
        """Return L = ⟨u, Hu⟩ / ⟨u, u⟩ and the `adjoints` of `seed` · L."""
        with self.arithmetic.context():
            (norm, energy), _ = self.sums()
            if norm == 0:
                raise DivergenceError("the state has norm zero, so it has no Rayleigh quotient")
            loss, scale = self.arithmetic.settle(energy / norm), seed / norm
            return loss, self.adjoints([-loss * scale, scale])

    def quotient_of(self, overlaps: Array) -> tuple[Scalar, Array]:
        """Return `quotient` for full symmetric overlaps of shape (rows, r, r), with adjoints of that shape."""
        self.overlaps[...] = overlaps[:, *self._pairs]
        loss, adjoints = self.quotient()
        return loss, adjoints[:, pair_numbers(self.rank)]
