"""Bases made from another by an exact triangular change of coordinates."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import sympy
from flint import arb, arb_mat, arb_poly, ctx

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases import sparse
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.exact_matrix import ExactMatrix
from exacttensor.bases.interval import Interval
from exacttensor.bases.precision import ROUNDS
from exacttensor.bases.terms import Term
from exacttensor.errors import NotExactError, SingularError

_NARROW = 4  # entries in a row of a Gram matrix up to which exact substitution beats balls


class GramFactor:
    """The matrix T = D^(−1/2) L⁻¹ of a Gram matrix L D Lᵀ; or, if `diagonal`, T from its diagonal alone."""

    def __init__(self, gram: ExactMatrix, diagonal: bool) -> None:
        self.gram, self.diagonal = gram, diagonal
        terms = () if gram.is_deferred else gram.terms or ()
        self.is_narrow = len(terms) == 1 and (diagonal or max(map(len, terms[0].rows)) <= _NARROW)
        identity = ExactMatrix.identity(gram.shape[0])
        self.change = ExactMatrix(
            gram.shape, lambda: self._terms(identity), None if self.is_narrow else self._balls
        )

    def _ldl(self, rows: sparse.Rows) -> tuple[sparse.Rows, list[Any]]:
        return sparse.ldl([{i: row.get(i, 0)} for i, row in enumerate(rows)] if self.diagonal else rows)

    @cached_property
    def _exact(self) -> tuple[sympy.Expr, sparse.Rows, list[Any]] | None:
        if not self.gram.terms or len(self.gram.terms) > 1 or (gram := self.gram.terms[0]).left:
            return None
        sign = int(sympy.sign(gram.constant))
        lower, pivots = self._ldl([sparse.accumulate({}, row, sign) for row in gram.rows])
        return 1 / sympy.sqrt(sign * gram.constant), lower, [1 / pivot for pivot in pivots]

    def _terms(self, matrix: ExactMatrix) -> list[Term] | None:
        if self._exact is None or matrix.terms is None or any(term.left for term in matrix.terms):
            return None
        constant, lower, squares = self._exact
        return [
            Term(constant * term.constant, sparse.substitute(lower, term.rows), squares, term.right)
            for term in matrix.terms
        ]

    def _balls(self) -> arb_mat:
        size, wanted = self.gram.shape[0], ctx.prec
        extra = 64 + size
        for _ in range(ROUNDS):
            with ctx.workprec(wanted + extra):
                try:
                    lower, pivots = self._ldl(sparse.from_dense(self.gram.enclosure().tolist()))
                except SingularError:
                    if extra > 64 * size:
                        raise
                    extra *= 3
                    continue
                # The rows of L⁻¹ are held as polynomials, so that flint does the row operations.
                inverse: list[arb_poly] = []
                for i, multipliers in enumerate(lower):
                    row = arb_poly([0] * i + [1])
                    for k, value in multipliers.items():
                        row -= inverse[k] * value
                    inverse.append(row)
                rows = [(row * pivot.rsqrt()).coeffs() for row, pivot in zip(inverse, pivots, strict=True)]
                accuracy = min(_accuracy(row) for row in rows[-2:])
            if accuracy >= wanted:
                break
            extra += wanted - accuracy + 32
        return arb_mat([[+value for value in row] + [0] * (size - len(row)) for row in rows])

    def apply(self, matrix: ExactMatrix) -> ExactMatrix:
        """Return T · matrix. Banded substitution keeps exact entries cheap, and bands as bands."""
        if self.is_narrow and not matrix.is_deferred and (terms := self._terms(matrix)) is not None:
            return ExactMatrix.of(matrix.shape, terms)
        return ExactMatrix(
            matrix.shape, lambda: self._terms(matrix), lambda: self.change.enclosure() * matrix.enclosure()
        )


def _accuracy(row: list[arb]) -> int:
    return int(arb(abs(row[-1]).mid(), max(value.rad() for value in row)).rel_accuracy_bits())


@lru_cache(maxsize=256)
def gram_factor(basis: Basis, diagonal: bool) -> GramFactor:
    """Return the factor of a basis's Gram matrix, built once."""
    return GramFactor(basis._matrix(sympy.S.One, (0, 0), basis), diagonal)


@dataclass(frozen=True, repr=False)
class _Changed(Basis):
    """The functions ψ = change · φ, where φ is the `parent` basis."""

    parent: Basis

    @property
    @abstractmethod
    def _factor(self) -> GramFactor: ...

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.parent.size

    @property
    def domain(self) -> Interval:  # type: ignore[override]
        return self.parent.domain

    @property
    def raw(self) -> Basis:
        return self.parent

    @property
    def smoothness(self) -> float:
        return self.parent.smoothness

    @property
    def change(self) -> ExactMatrix:
        """The lower triangular matrix whose row i holds ψᵢ's coefficients on the parent's functions."""
        return self._factor.change

    def _expression(self, i: int) -> sympy.Expr:
        if not self.change.has_closed_form:
            raise NotExactError(
                f"the {self.name} functions can be evaluated, but have no closed form: "
                "their Gram matrix is no multiple of a rational one"
            )
        factors = [self.change.entry(i, j) for j in range(i + 1)]
        combined = sympy.Add(
            *(c / factors[i] * self.parent.expression(j) for j, c in enumerate(factors) if c)
        )
        return factors[i] * sympy.piecewise_fold(combined).expand(power_exp=False)

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        start, end = self.parent.end_values(derivative)
        return self._factor.apply(start), self._factor.apply(end)

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        target, matrix = self.parent.differentiation()
        return target, self._factor.apply(matrix.T).T

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if other.raw is other:
            return self._factor.apply(self.parent._matrix(weight, orders, other))
        assert isinstance(other, _Changed)
        return self._factor.apply(other._factor.apply(self.parent._matrix(weight, orders, other.parent).T).T)

    def _integrals(self, weight: sympy.Expr) -> ExactMatrix:
        return self._factor.apply(self.parent.integrals(weight))

    def _evaluate(self, points: Any, arithmetic: Arithmetic, order: int, change: ExactMatrix | None) -> Array:
        return self.parent._evaluate(points, arithmetic, order, self.change)

    def resized(self, size: int) -> Self:
        return replace(self, parent=self.parent.resized(size))

    def normalised(self) -> Basis:
        return self

    def orthonormal(self) -> Basis:
        return self.parent.orthonormal()

    def to_record(self) -> dict[str, Any]:
        return self.parent.to_record() | {"form": self.name}

    def __repr__(self) -> str:
        return f"{self.parent!r}.{self.name}()"


class Normalised(_Changed):
    """The functions of `parent`, each divided by its L² norm."""

    name = "normalised"

    @property
    def _factor(self) -> GramFactor:
        return gram_factor(self.parent, True)


class Orthonormal(_Changed):
    """What Gram–Schmidt makes of the functions of `parent`, in order."""

    name = "orthonormal"

    @property
    def _factor(self) -> GramFactor:
        return gram_factor(self.parent, False)

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if weight == 1 and orders == (0, 0) and other == self:
            return ExactMatrix.identity(self.size)
        return super()._matrix(weight, orders, other)


def from_orthonormal(basis: Basis) -> ExactMatrix:
    """Return the matrix that takes coefficients in `basis.orthonormal()` to coefficients in `basis`."""
    if basis == basis.orthonormal():
        return ExactMatrix.identity(basis.size)
    to_raw = gram_factor(basis.raw, False).change.T
    if basis.raw is basis:
        return to_raw
    # The norms are T · diag(G), where T holds their inverses.
    return gram_factor(basis.raw, True).apply(basis.raw.gram()).diagonal() @ to_raw
