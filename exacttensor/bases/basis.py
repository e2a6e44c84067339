"""What every basis of one variable offers, and its normalised and orthonormal forms."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from math import comb, prod
from typing import Any, ClassVar, Self

import numpy as np
import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.precision import isolated
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.arguments import (
    MAX_DERIVATIVE,
    MAX_POWER,
    MAX_SIZE,
    Orders,
    x_expression,
)
from exacttensor.bases.boundary import BoundaryValues
from exacttensor.bases.cells.bands import Band, is_diagonal, normalised_bands
from exacttensor.bases.derivation import Placement, derived, gram_factor, remembered, remembered_products
from exacttensor.bases.exact.blocks import stacked
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.exact.symmetric import ExactTensor, ascending
from exacttensor.bases.gram_factor import GramFactor
from exacttensor.bases.interval import Interval, Levels
from exacttensor.bases.parameters import (
    Exact,
    symbolic_end,
)
from exacttensor.bases.records import Described
from exacttensor.bases.values import Points, PointValues
from exacttensor.bases.views import Functions, Integrals
from exacttensor.checks import whole
from exacttensor.errors import InputError, LimitError, MismatchError, NotExactError
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import check_defined, to_text

MAX_PRODUCTS = 5_000_000
"""The most entries of the unfolding in which triple or quadruple products are derived."""


class Basis(Described, PointValues, BoundaryValues, PrintsInFull):
    """Functions φ₀ … φ_{size−1} of x on `domain`. Frozen and hashable; a smaller size is a leading part.

    A family is a frozen dataclass of its arguments, which `_settle` stores. Its private methods work in `X`.
    """

    max_size: ClassVar[int] = MAX_SIZE
    is_composite: ClassVar[bool] = False
    """Whether the functions are made of those of other bases, to which their integrals are then passed on."""
    size: int

    @abstractmethod
    def differentiation(self) -> tuple["Basis", ExactMatrix]:
        """Return a basis and the matrix D such that coefficients c here have the derivative D c there.

        Across a jump, this is the derivative cell by cell.
        """

    @abstractmethod
    def _matrix(self, weight: sympy.Expr, orders: Orders, other: "Basis") -> ExactMatrix: ...

    @abstractmethod
    def _integrals(self, weight: sympy.Expr) -> ExactMatrix: ...

    def _products(self, order: int, weight: sympy.Expr, change: ExactMatrix | None) -> ExactTensor:
        """Return the products of change · φ, here by taking all factors but one into the weight."""
        functions = self.expressions(X)
        heads = (prod(functions[i] for i in head) for head in ascending(self.size, order - 1))
        tensor = ExactTensor(
            self.size, order, order - 1, stacked([self.integrals(weight * f).T for f in heads])
        )
        return tensor if change is None else tensor.changed(change)

    def _bands(self, weight: sympy.Expr, orders: Orders) -> list[Band]:
        """Return the closed forms of a matrix in its indices."""
        raise InputError(f"no closed form in the indices is derived for a {self.name} basis")

    def _placement(self, form: "Basis") -> Placement | None:
        """Return the standard basis that is moved and stretched to give an orthonormal form of this, or None."""
        return None

    def _settle(self, **values: Any) -> None:
        """Store the fields of a frozen dataclass. The size and the domain are checked here."""
        if "domain" in values:
            values["domain"] = Interval.of(values["domain"], symbolic_end)
        if "size" in values:
            values["size"] = whole(values["size"], "the size of this basis", 1, self.max_size)
        for field, value in values.items():
            object.__setattr__(self, field, value)

    @property
    def title(self) -> str:
        """The form, the family, the size and the domain, in words."""
        form = "" if self.raw is self else f"{self.name} "
        return f"{form}{self.raw.name} basis of size {self.size} on {self.domain}"

    def _weight_of(self, weight: Exact) -> sympy.Expr:
        if isinstance(weight, str) and not (self.parameters or isinstance(self.domain, Levels)):
            check_defined(weight, self.domain)
        return x_expression(weight, self.size, self.parameters)

    @isolated
    def matrix(
        self, weight: Exact = 1, derivatives: Orders = (0, 0), other: "Basis | None" = None
    ) -> ExactMatrix:
        """Return ∫ weight · φᵢ⁽ᵖ⁾ · ψⱼ⁽ᵠ⁾ dx for derivatives (p, q), where ψ is `other` or else φ again.

        The weight is a number, a sympy expression or its text, in x and any parameters. A derivative that is no
        function, such as the second of a hat, is refused: integrating it cell by cell would drop its point masses.
        """
        other = self if other is None else other
        if np.shape(derivatives) != (2,):
            raise InputError(f"derivatives is a pair of orders, not {derivatives!r}")
        p, q = (whole(order, "a derivative order", 0, MAX_DERIVATIVE) for order in derivatives)
        if other.domain != self.domain:
            raise MismatchError(f"the bases live on different domains, {self.domain} and {other.domain}")
        for basis, order in ((self, p), (other, q)):
            if order and order > basis.smoothness + 1:
                raise InputError(
                    f"derivative {order} of a {basis.raw.name} basis with smoothness {basis.smoothness} is no "
                    "function; choose a smoother basis"
                )
        return remembered(self, self._weight_of(weight), (p, q), other)

    @isolated
    def integrals(self, weight: Exact = 1) -> ExactMatrix:
        """Return the column ∫ weight · φᵢ dx."""
        return remembered(self, self._weight_of(weight), None, self)

    @isolated
    def products(self, order: int = 3, weight: Exact = 1) -> ExactTensor:
        """Return the symmetric tensor ∫ weight · φᵢ φⱼ φₖ dx, or for `order` 4 that of four functions.

        The products φᵢ φⱼ are expanded exactly, at a cost of size³ for three functions and size⁵ for four.
        """
        order = whole(order, "the number of functions in a product", 2, 4)
        if order == 2:
            return ExactTensor(self.size, 2, 1, self.matrix(weight))
        if comb(self.size + 1, 2) * comb(self.size + order - 3, order - 2) > MAX_PRODUCTS:
            raise LimitError(
                f"products of {order} functions out of {self.size} have over {MAX_PRODUCTS:,} entries"
            )
        return remembered_products(self, order, self._weight_of(weight))

    def joint_energy(self, p: sympy.Expr, q: sympy.Expr, other: "Basis") -> ExactMatrix | None:
        """Return the form ∫ p φᵢ′ψⱼ′ + q φᵢψⱼ dx if its two integrals may diverge apart, and otherwise None."""
        if (matrix := self.raw._joint_energy(p, q, other.raw)) is None:
            return None
        if other == self and isinstance(self, ChangedBasis):
            return self._factor.around(matrix)
        return other._from_raw(self._from_raw(matrix).T).T

    def _joint_energy(self, p: sympy.Expr, q: sympy.Expr, other: "Basis") -> ExactMatrix | None:
        """Return `joint_energy` between two raw bases."""
        return None

    def _from_raw(self, matrix: ExactMatrix) -> ExactMatrix:
        """Return the rows for these functions, given those for the raw ones."""
        return matrix

    def gram(self) -> ExactMatrix:
        """Return ∫ φᵢ φⱼ dx."""
        return self.matrix()

    def stiffness(self) -> ExactMatrix:
        """Return ∫ φᵢ′ φⱼ′ dx."""
        return self.matrix(derivatives=(1, 1))

    def moment(self, power: int) -> ExactMatrix:
        """Return ∫ xᵖᵒʷᵉʳ φᵢ φⱼ dx."""
        return self.matrix(X ** whole(power, "the power of a moment", 0, MAX_POWER))

    def inspect(
        self, weight: Exact = 1, derivatives: Orders = (0, 0), digits: int | None = None
    ) -> Integrals:
        """Return a view of `matrix(weight, derivatives)` with its integrands and closed forms.

        It shows exact entries, or decimals of `digits` digits.
        """
        return Integrals(self, self._weight_of(weight), derivatives, digits)

    def resized(self, size: int) -> Self:
        """Return the same family with another number of functions."""
        return self if size == self.size else replace(self, size=size)

    @property
    def raw(self) -> "Basis":
        """The family's own functions, before `normalised` or `orthonormal`."""
        return self

    @property
    def change(self) -> ExactMatrix:
        """The lower triangular matrix whose row i holds function i's coefficients on those of `raw`."""
        return ExactMatrix.identity(self.size)

    def normalised(self) -> "Basis":
        """Return the basis of the same functions, each divided by its L² norm."""
        return Normalised(self)

    def orthonormal(self) -> "Basis":
        """Return the basis that Gram–Schmidt makes of the functions in order; its Gram matrix is exactly I."""
        return Orthonormal(self)

    def orthonormal_under(self, weight: Any) -> "Basis":
        """Return what Gram–Schmidt makes of the functions under a positive weight: `matrix(weight)` is I."""
        measure = x_expression(weight)
        return self.orthonormal() if measure == 1 else Weighted(self.raw, measure)

    def embedding(self, larger: "Basis") -> ExactMatrix:
        """Return E such that coefficients c here and E c in `larger` are the same function.

        `larger` is this family at this size or above, raw, normalised or orthonormal.
        """
        if larger.size < self.size or larger.resized(self.size).orthonormal() != self.orthonormal():
            raise MismatchError(f"{larger!r} is not known to contain {self!r}")
        padding, leading = ExactMatrix.identity(larger.size, self.size), larger.resized(self.size)
        if leading == self:
            return padding
        return padding @ (from_orthonormal(leading) @ self.orthonormal().matrix(other=self))

    def _repr_latex_(self) -> str | None:
        try:
            return Functions(self)._repr_latex_()
        except NotExactError:  # Jupyter then shows the plain repr
            return None


@dataclass(frozen=True, repr=False)
class DerivedBasis(Basis):
    """One function for each of those of `parent`, by default on its domain and as smooth."""

    parent: Basis

    is_composite = True

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.parent.size

    @property
    def domain(self) -> Interval:  # type: ignore[override]
        return self.parent.domain

    @property
    def smoothness(self) -> float:
        return self.parent.smoothness

    def resized(self, size: int) -> Self:
        return replace(self, parent=self.parent.resized(size))


class ChangedBasis(DerivedBasis):
    """The functions ψ = change · φ, where φ is the `parent` basis."""

    @property
    def _factor(self) -> GramFactor:
        return gram_factor(self.parent, isinstance(self, Normalised))

    @property
    def raw(self) -> Basis:
        return self.parent

    @property
    def change(self) -> ExactMatrix:
        return self._factor.change

    def _expression(self, i: int) -> sympy.Expr:
        if self.size > (enough := max(64, 1 << i.bit_length())):  # the whole change can take minutes
            return self.resized(enough)._expression(i)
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
        if other == self:
            return self._factor.around(derived(self.parent, weight, orders, self.parent))
        return self._factor.apply(derived(self.parent, weight, orders, other))

    def _from_raw(self, matrix: ExactMatrix) -> ExactMatrix:
        return self._factor.apply(matrix)

    def _products(self, order: int, weight: sympy.Expr, change: ExactMatrix | None) -> ExactTensor:
        return self.parent._products(order, weight, self.change)

    def _bands(self, weight: sympy.Expr, orders: Orders) -> list[Band]:
        gram = self.parent._bands(sympy.S.One, (0, 0))
        if isinstance(self, Weighted) or (isinstance(self, Orthonormal) and not is_diagonal(gram)):
            raise InputError(
                f"no closed form in the indices is derived for an orthonormal {self.raw.name} basis"
            )
        return normalised_bands(self.parent._bands(weight, orders), gram)

    def _meets(self, kind: str, derivative: int) -> bool:
        return self.parent._meets(kind, derivative)

    def _integrals(self, weight: sympy.Expr) -> ExactMatrix:
        return self._factor.apply(self.parent.integrals(weight))

    def _evaluate(
        self, points: Points, arithmetic: Arithmetic, order: int, change: ExactMatrix | None
    ) -> Array:
        return self.parent._evaluate(points, arithmetic, order, self.change)

    def normalised(self) -> Basis:
        return self

    def orthonormal(self) -> Basis:
        return self.parent.orthonormal()

    def to_record(self) -> dict[str, Any]:
        return self.parent.to_record() | {"form": self.name}

    def __repr__(self) -> str:
        return f"{self.parent!r}.{self.name}()"


class Normalised(ChangedBasis):
    """The functions of `parent`, each divided by its L² norm."""

    name = "normalised"


class Orthonormal(ChangedBasis):
    """What Gram–Schmidt makes of the functions of `parent`, in order."""

    name = "orthonormal"

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if weight == 1 and orders == (0, 0) and other == self:
            return ExactMatrix.identity(self.size)
        return super()._matrix(weight, orders, other)


@dataclass(frozen=True, repr=False)
class Weighted(ChangedBasis):
    """What Gram–Schmidt makes of the functions of `parent` under the inner product ∫ measure · f g dx."""

    measure: sympy.Expr

    name = "orthonormal_under"

    @property
    def _factor(self) -> GramFactor:
        return gram_factor(self.parent, False, self.measure)

    def matrix(
        self, weight: Any = 1, derivatives: Orders = (0, 0), other: Basis | None = None
    ) -> ExactMatrix:
        if weight == self.measure and derivatives == (0, 0) and other in (None, self):
            return ExactMatrix.identity(self.size)
        return super().matrix(weight, derivatives, other)

    def normalised(self) -> Basis:
        return self.parent.normalised()

    def to_record(self) -> dict[str, Any]:
        return self.parent.to_record() | {"measure": to_text(self.measure)}

    def __repr__(self) -> str:
        return f"{self.parent!r}.{self.name}({to_text(self.measure)!r})"


def from_orthonormal(basis: Basis) -> ExactMatrix:
    """Return the matrix that takes coefficients in `basis.orthonormal()` to coefficients in `basis`."""
    if basis == basis.orthonormal():
        return ExactMatrix.identity(basis.size)
    to_raw = gram_factor(basis.raw, False).change.T
    if basis.raw is basis:
        return to_raw
    assert isinstance(basis, ChangedBasis)
    # The factor T of a Gram matrix G has T G Tᵀ = I, so T G is the inverse of Tᵀ.
    return basis._factor.apply(basis._factor.gram) @ to_raw
