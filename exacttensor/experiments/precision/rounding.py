"""The exact quotient of a CP state, and an a-priori bound on what rounding can make of it.

Let S be the overlaps AᵀMA of each variable's factor A with each of its matrices M. Both E = ⟨u, Hu⟩ and
N = ⟨u, u⟩ are polynomials in S, and F = E − R·N vanishes at the exact quotient R. Write γₙ = nε/(1 − nε) for
the unit roundoff ε. Assume the standard model of floating point without overflow or underflow, matrices
within three roundings of exact, overlaps formed as Aᵀ(MA), and sums taken in any order. Then (Higham,
Accuracy and Stability of Numerical Algorithms, chapter 3):

1. Each overlap is off by at most δ = γₙ |A|ᵀ|M||A|, with n = size + entries in a row of M + 3.
2. That moves F by at most Σ |∂F/∂S| δ plus a remainder. Let a bar put absolute values on the coefficients, and
   g(t) = F̄(|S| + tδ). The remainder is at most g(1) − g(0) − g′(0) ≤ g(2) − 2g(1) + g(0), since g is a
   polynomial with no negative coefficient.
3. Each product in E and N then passes through at most m roundings, which add γₘ g(1).
4. The computed N is at least N − (N̄(|S| + δ) − N̄(|S|)) − γₘ N̄(|S| + δ).

The error of the quotient is the error of F over the computed N, and one more rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.interface import once_each
from exacttensor.bases.basis import Basis
from exacttensor.experiments.assemblies import per_variable, pieces
from exacttensor.operators.cp.contraction import CPContraction
from exacttensor.operators.discrete import DiscreteOperator
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.tree_operator import TreeOperator

_COARSE = Balls(15)
_ALIKE = 16
"""Equal variables round alike, so along a chain about one error in this many adds up instead of averaging out."""


@dataclass(frozen=True)
class Rounding:
    """`bound` is proved. `typical` is an estimate of the error per unit roundoff, with √n for each count n."""

    bound: arb | None
    typical: arb
    cancellation: arb


def overlaps(matrices: Sequence[Array], factors: Sequence[Array], balls: Balls) -> Array:
    """Return AᵀMA for each variable and channel, packed by pairs of terms; shared arrays are used once."""
    pairs = np.triu_indices(factors[0].shape[1])
    return np.concatenate(
        once_each(lambda stack, factor: balls.in_frame(stack, factor)[:, *pairs], matrices, factors)
    )


class EnclosedQuotient:
    """The Rayleigh quotient of factors in balls, with an operator in the same balls."""

    def __init__(self, operator: DiscreteOperator, factors: Sequence[Array]) -> None:
        assert isinstance(operator.arithmetic, Balls)
        self.operator, self.factors, self.balls = operator, factors, operator.arithmetic
        self.rank = factors[0].shape[1]
        self._contraction = CPContraction(operator, self.rank)
        self._overlaps = overlaps(operator.matrices, factors, self.balls)

    @cached_property
    def value(self) -> arb:
        """The quotient; not finite if the norm cannot be told from zero."""
        return self.with_matrices(None)

    def with_matrices(self, matrices: Sequence[Array] | None) -> arb:
        """Return the quotient with other matrices."""
        values = self._overlaps if matrices is None else overlaps(matrices, self.factors, self.balls)
        norm, energy = _forms(self._contraction, values)
        with self.balls.context():
            return energy / norm

    def rounding(
        self, operator: TreeOperator, bases: Sequence[Basis], bits: int, inexact: bool = False
    ) -> Rounding:
        """Return what rounding to `bits` bits can do to the quotient, by the theorem above.

        If the matrices are `inexact`, their entries may exceed the exact pieces', and are added to |M|.
        """
        balls = self.balls
        with balls.context():
            unit, size = arb(2) ** -bits, abs(self.value)
            envelopes = per_variable(operator, bases, lambda variable, local, basis: _envelope(local, basis))
            if inexact:
                envelopes = tuple(
                    once_each(lambda one, own: one + np.abs(own), envelopes, self.operator.matrices)
                )
            distinct = {id(stack): stack for stack in envelopes}.values()
            inner = max(stack.shape[-1] + int((~(stack == 0)).sum(axis=-1).max()) for stack in distinct) + 3
            outer = self._roundings()
            spread = overlaps(envelopes, once_each(np.abs, self.factors), balls)

            norm = _forms(self._contraction, self._overlaps)[0]
            self._contraction.overlaps[...] = self._overlaps
            both_orders = 2 - np.equal(*np.triu_indices(self.rank)).astype(object)
            slope = (np.abs(self._contraction.quotient()[1]) * spread * both_orders).sum()

            positive = [
                replace(node, coefficients=np.abs(node.coefficients)) for node in self.operator.transfers
            ]
            majorant = CPContraction(replace(self.operator, transfers=tuple(positive)), self.rank)
            step, sizes = _gamma(inner, unit), np.abs(self._overlaps)
            bars = [_forms(majorant, sizes + spread * (t * step) if t else sizes) for t in range(3)]
            g = [energy + size * weight for weight, energy in bars]
            error = step * slope * norm + (g[2] - 2 * g[1] + g[0]) + _gamma(outer, unit) * g[1]
            least_norm = norm - (bars[1][0] - bars[0][0]) - _gamma(outer, unit) * bars[1][0]
            return Rounding(
                ((1 + unit) * error / least_norm + unit * size).upper() if least_norm > 0 else None,
                arb(inner).sqrt() * slope + (arb(outer).sqrt() + arb(outer) / _ALIKE) * g[0] / norm,
                bars[0][0] / norm,
            )

    def _roundings(self) -> int:
        """Count a product, a coefficient and a sum at each node, then the sum over pairs of terms."""
        nodes = [node for node in self.operator.transfers if len(node)]
        scaled = sum(not (node.coefficients == 1).all() for node in nodes)
        return sum(int(np.bincount(node.channels).max()) for node in nodes) + 2 * scaled + self.rank**2 + 2


def _forms(contraction: CPContraction, values: Array) -> tuple[arb, arb]:
    contraction.overlaps[...] = values
    norm, energy = contraction.forms()
    return norm.mantissa, energy.mantissa


def _gamma(count: int, unit: arb) -> arb:
    return count * unit / (1 - count * unit) if count * unit < 1 else arb.nan()


def _envelope(local: LocalOperator, basis: Basis) -> Array:
    """Return exact upper bounds on the sum of the absolute values of an operator's pieces."""
    total = _COARSE.zeros((basis.size, basis.size))
    for coefficient, piece in pieces(local):
        total = total + np.abs(basis.matrix(*piece).rounded(_COARSE) * _COARSE.scalar(coefficient))
    return np.frompyfunc(arb.upper, 1, 1)(total)
