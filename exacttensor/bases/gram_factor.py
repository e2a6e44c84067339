"""The triangular factor T that orthonormalises a basis, and the matrices T M Tᵀ."""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from flint import arb, arb_mat, ctx

from exacttensor.arithmetic import Array, precision
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.guard_bits import GUARD_BITS, ROUNDS
from exacttensor.bases.exact.matrix import ExactMatrix, Shares, repeatable, total
from exacttensor.bases.exact.terms import MatrixTerm, exact_root
from exacttensor.bases.parameters import Symbols, Values
from exacttensor.errors import LimitError, SingularError

MAX_BALL_SIZE = 1024
MAX_EXACT_WORK = 1e7
_NARROW = 4  # entries in a row of a Gram matrix up to which exact substitution beats balls


class GramFactor:
    """The matrix T = D^(−1/2) L⁻¹ of a Gram matrix L D Lᵀ; or, if `diagonal`, T from its diagonal alone."""

    def __init__(self, gram: ExactMatrix, diagonal: bool) -> None:
        self._arguments = gram, diagonal
        self.gram = gram.diagonal() if diagonal else gram
        terms = () if gram.is_deferred else self.gram.terms or ()
        self.is_narrow = len(terms) == 1 and not terms[0].left and max(map(len, terms[0].rows)) <= _NARROW
        self._work = math.inf if self.is_narrow else MAX_EXACT_WORK
        identity = ExactMatrix.identity(gram.shape[0])
        self.change = ExactMatrix(
            gram.shape, lambda: self._terms(identity), None if self.is_narrow else self._balls
        )
        self.change.origin = getattr, (self, "change")

    def __reduce__(self) -> tuple[type["GramFactor"], tuple[ExactMatrix, bool]]:
        return GramFactor, self._arguments

    @property
    def parameters(self) -> Symbols:
        return self.gram.parameters

    def subs(self, values: Values) -> "GramFactor":
        return GramFactor(self._arguments[0].subs(values), self._arguments[1])

    @cached_property
    def _exact(self) -> tuple[sympy.Expr, sparse.Rows, list[Any]] | None:
        if not self.gram.terms or len(self.gram.terms) > 1 or (gram := self.gram.terms[0]).left:
            return None
        sign = -1 if gram.rows[0].get(0, 0) < 0 else 1
        lower, pivots = sparse.ldl([sparse.accumulate({}, row, sign) for row in gram.rows], self._work)
        return 1 / exact_root(sign * gram.constant), lower, [1 / pivot for pivot in pivots]

    def _terms(self, matrix: ExactMatrix) -> list[MatrixTerm] | None:
        if self._exact is None or matrix.terms is None or any(term.left for term in matrix.terms):
            return None
        constant, lower, squares = self._exact
        return [
            MatrixTerm(
                constant * term.constant, sparse.substitute(lower, term.rows, self._work), squares, term.right
            )
            for term in matrix.terms
        ]

    def _balls(self) -> arb_mat:
        size, wanted = self.gram.shape[0], ctx.prec
        if size > MAX_BALL_SIZE:
            raise LimitError(
                f"this basis is made orthonormal in balls, at a cost of size³, so its size is at most "
                f"{MAX_BALL_SIZE:,}, not {size:,}; lower the size"
            )
        extra = 2 * GUARD_BITS
        for attempt in range(ROUNDS):
            with precision(wanted + extra):
                try:
                    factor = inverse_cholesky(from_matrix(self.gram.enclosure()))
                except _NoPivot as error:
                    # The pivots of an ill-conditioned basis fall gradually; a dependent function's falls at once.
                    is_dependent = attempt and error.fall < arb(2) ** (-2 * GUARD_BITS - wanted)
                    if is_dependent or extra > GUARD_BITS * size or attempt == ROUNDS - 1:
                        raise SingularError(*error.args) from None
                    extra *= 3
                    continue
                accuracy = min(map(_accuracy, factor[-2:]))
            if accuracy >= wanted:
                break
            extra += wanted - accuracy + 32
        return arb_mat(factor.tolist()) * 1  # which rounds

    @repeatable
    def apply(self, matrix: ExactMatrix) -> ExactMatrix:
        """Return T · matrix. Banded substitution keeps exact entries cheap, and bands as bands."""
        if self.is_narrow and not matrix.is_deferred and (terms := self._terms(matrix)) is not None:
            return ExactMatrix.of(matrix.shape, terms)
        return ExactMatrix(
            matrix.shape, lambda: self._terms(matrix), lambda: self.change.enclosure() * matrix.enclosure()
        )

    @repeatable
    def around(self, matrix: ExactMatrix) -> ExactMatrix:
        """Return T · matrix · Tᵀ."""
        if self.is_narrow and not matrix.is_deferred:
            return self.apply(self.apply(matrix.T).T)
        return _congruent(self, ((sympy.S.One, matrix),))


class _Congruent(ExactMatrix):
    """T (Σ constant · matrix) Tᵀ in balls. The products cost size³, so sums and multiples are taken inside."""

    def __init__(self, factor: GramFactor, inner: Shares) -> None:
        self.factor, self.inner = factor, inner

        def enclose() -> arb_mat:
            change = factor.change.enclosure()
            return change * self._inside().enclosure() * change.transpose()

        super().__init__(
            factor.gram.shape, lambda: factor.apply(factor.apply(self._inside().T).T).terms, enclose
        )
        self.origin = _congruent, (factor, inner)

    def _inside(self) -> ExactMatrix:
        return total([matrix * constant for constant, matrix in self.inner], self.shape)

    def _between(self, rows: arb_mat) -> arb_mat:
        return self._inside()._between(rows * self.factor.change.enclosure())

    def scaled(self, factor: sympy.Expr) -> ExactMatrix:
        return _congruent(self.factor, tuple((factor * c, matrix) for c, matrix in self.inner))

    def transposed(self) -> ExactMatrix:
        return _congruent(self.factor, tuple((c, matrix.T) for c, matrix in self.inner))

    def absorbing(self, other: ExactMatrix) -> ExactMatrix | None:
        is_like = isinstance(other, _Congruent) and other.factor is self.factor
        return _congruent(self.factor, self.inner + other.inner) if is_like else None  # type: ignore[attr-defined]


def _congruent(factor: GramFactor, inner: Shares) -> ExactMatrix:
    return _shared(factor, tuple(id(matrix) for _, matrix in inner), inner)


@lru_cache(maxsize=128)
def _shared(factor: GramFactor, identities: tuple[int, ...], inner: Shares) -> ExactMatrix:
    """The identities come first in the key, so that matrices are never compared by value."""
    return _Congruent(factor, inner)


class _NoPivot(SingularError):
    """A pivot is not proved positive. It is at most `fall` times the one before."""

    def __init__(self, index: int, fall: arb) -> None:
        super().__init__(f"function {index} of the basis is a combination of those before it")
        self.fall = fall


def inverse_cholesky(gram: Array, first: int = 0, before: arb | int = 1) -> Array:
    """Return T for the balls of a Gram matrix, by halves, in flint's products.

    The rows count from `first`, and `before` is the diagonal entry of T in the row above.
    """
    half = len(gram) // 2
    if not half:
        if not gram[0, 0] > 0:
            raise _NoPivot(first, gram[0, 0].abs_upper() * before**2)
        return np.array([[gram[0, 0].rsqrt()]])
    factor = np.full(gram.shape, arb(0))
    factor[:half, :half] = inverse_cholesky(gram[:half, :half], first, before)
    upper = arb_mat(factor[:half, :half].tolist())
    overlaps = arb_mat(gram[half:, :half].tolist()) * upper.transpose()
    rest = arb_mat(gram[half:, half:].tolist()) - overlaps * overlaps.transpose()
    factor[half:, half:] = inverse_cholesky(from_matrix(rest), first + half, factor[half - 1, half - 1])
    factor[half:, :half] = from_matrix(-arb_mat(factor[half:, half:].tolist()) * (overlaps * upper))
    return factor


def _accuracy(row: Array) -> int:
    return int(arb(max(map(arb.abs_lower, row)), max(map(arb.rad, row))).rel_accuracy_bits())
