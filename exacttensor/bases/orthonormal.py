"""Bases made from another by an exact triangular change of coordinates."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.gram_factor import GramFactor
from exacttensor.bases.interval import Interval
from exacttensor.errors import NotExactError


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
        if self.size > (enough := max(64, 1 << i.bit_length())):  # the whole change can take minutes
            return self.resized(enough).expression(i)
        if not self.change.has_closed_form:
            raise NotExactError(
                f"the {self.name} functions can be evaluated, but have no closed form: "
                "their Gram matrix is no multiple of a rational one"
            )
        factors = [self.change.entry(i, j) for j in range(i + 1)]
        combined = self.parent._combination({j: c / factors[i] for j, c in enumerate(factors) if c})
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
        if other == self:
            return self._factor.around(self.parent._matrix(weight, orders, self.parent))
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
