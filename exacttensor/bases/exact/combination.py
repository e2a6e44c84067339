"""Σ constant · matrix, rounded from the entries of its matrices, with no closed form of the sum.

Variables that differ only in their coefficients then share all of the exact work.
"""

from functools import lru_cache

import numpy as np
import sympy
from flint import arb_mat, ctx

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, Balls, precision
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.matrix import ExactMatrix, Shares
from exacttensor.bases.exact.terms import MatrixTerm
from exacttensor.bases.parameters import parameters_of

PAIRS = Balls(35)
"""A little finer than a pair of floats."""


class Combination(ExactMatrix):
    """A sum of multiples of matrices that other sums hold too. It has no parameters."""

    parameters = frozenset()

    def __init__(self, shares: Shares) -> None:
        self.shares, self.origin = shares, (Combination, (shares,))
        is_deferred = any(matrix.is_deferred for _, matrix in shares)
        super().__init__(shares[0][1].shape, self._terms, self._balls if is_deferred else None)

    def _terms(self) -> list[MatrixTerm] | None:
        if any(matrix.terms is None for _, matrix in self.shares):
            return None
        return [term.scaled(c) for c, matrix in self.shares for term in matrix.closed_form()]

    def _balls(self) -> arb_mat:
        return sum((matrix.enclosure() * enclose(c) for c, matrix in self.shares), arb_mat(*self.shape))

    _may_cancel = True

    def _ball_rows(self) -> sparse.Rows:
        if self.is_deferred:
            return super()._ball_rows()
        totals: sparse.Rows = [{} for _ in range(self.shape[0])]
        for constant, matrix in self.shares:
            factor = enclose(constant)
            for total, row in zip(totals, _ball_rows(id(matrix), matrix, ctx.prec), strict=True):
                sparse.accumulate(total, row, factor)
        return totals

    def _round(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        if arithmetic == FLOAT64:
            constants, matrices = zip(*self.shares, strict=True)
            places, entries = _table(tuple(map(id, matrices)), matrices)
            with precision(PAIRS.bits):
                factors = _paired(np.array(list(map(enclose, constants))))
            if (floats := _nearest_sums(factors[..., None], entries)) is not None:
                return places, floats
        return super()._round(arithmetic)

    def _between(self, rows: arb_mat) -> arb_mat:
        first, *others = (matrix._between(rows) * enclose(c) for c, matrix in self.shares)
        return sum(others, first)

    def scaled(self, factor: sympy.Expr) -> ExactMatrix:
        if parameters_of(factor):
            return super().scaled(factor)
        return Combination(tuple((factor * c, matrix) for c, matrix in self.shares))

    def transposed(self) -> ExactMatrix:
        return Combination(tuple((c, matrix.T) for c, matrix in self.shares))

    def absorbing(self, other: ExactMatrix) -> ExactMatrix | None:
        return None if other.parameters else Combination(self.shares + other.summands)


# The identities come first in these keys, so that matrices are never compared by value.
@lru_cache(maxsize=256)
def _ball_rows(identity: int, matrix: ExactMatrix, bits: int) -> sparse.Rows:
    return matrix._ball_rows()


@lru_cache(maxsize=64)
def _table(identities: tuple[int, ...], matrices: tuple[ExactMatrix, ...]) -> tuple[Array, Array]:
    """Return the flat places at which some matrix is not zero, and its entries there: (2, matrices, places)."""
    entries = [matrix._entries(PAIRS) for matrix in matrices]
    places = np.unique(np.concatenate([own for own, _ in entries]))
    table = np.zeros((2, len(matrices), len(places)))
    with precision(PAIRS.bits):
        for k, (own, balls) in enumerate(entries):
            table[:, k, np.searchsorted(places, own)] = _paired(balls) * (balls != 0)
    return places, table


def _paired(balls: Array) -> Array:
    """Return the nearest floats, and those nearest to what they leave; NaN where a product might underflow."""
    with np.errstate(all="ignore"):
        leading = balls.astype(float)
        pairs = np.array([leading, (balls - leading).astype(float)])
    return np.where((np.abs(leading) < 1e-140) & (balls != 0), np.nan, pairs)


def _nearest_sums(left: Array, right: Array) -> Array | None:
    """Return the floats nearest to Σₖ left[k] · right[k], for pairs of floats; None if that is in any doubt.

    Products (Dekker) and sums (Knuth) are split into a float and its exact error, which gives about 100 bits.
    """
    with np.errstate(all="ignore"):
        (a, a_tail), (b, b_tail) = _halves(left[0]), _halves(right[0])
        products = left[0] * right[0]
        errors = a * b - products + a * b_tail + a_tail * b + a_tail * b_tail
        total, rest = products[0], (errors + left[0] * right[1] + left[1] * right[0]).sum(axis=0)
        for product in products[1:]:
            before, total = total, total + product
            added = total - before
            rest += (before - (total - added)) + (product - added)
        doubt = np.abs(products).sum(axis=0) * (len(products) * 2.0**-50) ** 2
        nearest: Array = total + (rest - doubt)
        return nearest if (nearest == total + (rest + doubt)).all() else None


def _halves(floats: Array) -> tuple[Array, Array]:
    """Return two floats of 26 bits that add up to each, by Veltkamp's splitting."""
    scaled = floats * (2.0**27 + 1)
    heads = scaled - (scaled - floats)
    return heads, floats - heads
