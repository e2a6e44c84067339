"""What every basis of one variable offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import sympy

from exacttensor.arithmetic import Arithmetic, Array, requested
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.arguments import MAX_DERIVATIVE, MAX_POWER, MAX_SIZE, boundary_name, x_expression
from exacttensor.bases.exact.cache import IN_USE, cached
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.interval import Interval
from exacttensor.checks import whole
from exacttensor.errors import InputError, MismatchError, NonFiniteError, NotExactError
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import to_text

if TYPE_CHECKING:
    from exacttensor.bases.views import Integrals

Orders = tuple[int, int]


class Basis(PrintsInFull, ABC):
    """Functions φ₀ … φ_{size−1} of `X` on `domain`. Frozen and hashable; a smaller size is a leading part."""

    name: ClassVar[str]
    max_size: ClassVar[int] = MAX_SIZE
    size: int
    domain: Interval

    @abstractmethod
    def _expression(self, i: int) -> sympy.Expr: ...

    @property
    @abstractmethod
    def smoothness(self) -> float:
        """The number of continuous derivatives that every function has: −1 with a jump, inf if analytic."""

    @abstractmethod
    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        """Return the columns of a derivative's values at the start and at the end (limits at infinite ends)."""

    @abstractmethod
    def differentiation(self) -> tuple["Basis", ExactMatrix]:
        """Return a basis and the matrix D such that coefficients c here have the derivative D c there.

        Across a jump, this is the derivative cell by cell.
        """

    @abstractmethod
    def _matrix(self, weight: sympy.Expr, orders: Orders, other: "Basis") -> ExactMatrix: ...

    @abstractmethod
    def _integrals(self, weight: sympy.Expr) -> ExactMatrix: ...

    @abstractmethod
    def _evaluate(self, points: Any, arithmetic: Arithmetic, order: int, change: ExactMatrix | None) -> Array:
        """Return the values of a derivative of change · φ at a flat array of points."""

    def _settle(self, **values: Any) -> None:
        """Store the checked fields of a frozen dataclass."""
        for field, value in values.items():
            object.__setattr__(self, field, value)
        object.__setattr__(self, "size", whole(self.size, "the size of this basis", 1, self.max_size))

    def expression(self, i: int) -> sympy.Expr:
        """Return φᵢ as a sympy expression in `X`."""
        return self._expression(whole(i, "the index of a function", 0, self.size - 1))

    def _combination(self, weights: dict[int, sympy.Expr]) -> sympy.Expr:
        """Return Σ weights[i] · φᵢ."""
        return sympy.Add(*(weight * self.expression(i) for i, weight in weights.items()))

    def expressions(self) -> tuple[sympy.Expr, ...]:
        """Return the functions as sympy expressions in `X`."""
        return tuple(self.expression(i) for i in range(self.size))

    def evaluate(
        self,
        points: Any,
        arithmetic: Arithmetic | None = None,
        derivative: int = 0,
        *,
        digits: int | None = None,
    ) -> Array:
        """Return φᵢ⁽ᵈᵉʳⁱᵛᵃᵗⁱᵛᵉ⁾ at n points, with shape (n, size).

        Outside the domain the nearest cell's formula goes on; at a breakpoint the cell to the right counts.
        """
        order = whole(derivative, "a derivative order", 0, MAX_DERIVATIVE)
        if np.ndim(points) > 1:
            raise MismatchError(f"a basis takes a flat array of points, not one of shape {np.shape(points)}")
        asked = requested(arithmetic, digits)
        return asked.from_working(
            self._evaluate(points if np.ndim(points) else [points], asked.working, order, None)
        )

    def matrix(
        self, weight: Any = 1, derivatives: Orders = (0, 0), other: "Basis | None" = None
    ) -> ExactMatrix:
        """Return ∫ weight · φᵢ⁽ᵖ⁾ · ψⱼ⁽ᵠ⁾ dx for derivatives (p, q), where ψ is `other` or else φ again.

        The weight is a number, an expression in `X`, or its text. A derivative that is no function, such as
        the second of a hat, is refused: integrating it cell by cell would drop its point masses.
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
        return _remembered(self, x_expression(weight, self.size), (p, q), other)

    def integrals(self, weight: Any = 1) -> ExactMatrix:
        """Return the column ∫ weight · φᵢ dx."""
        return _remembered(self, x_expression(weight, self.size), None, self)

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
        self, weight: Any = 1, derivatives: Orders = (0, 0), digits: int | None = None
    ) -> "Integrals":
        """Return a view of `matrix(weight, derivatives)` with its integrands and closed forms.

        It shows exact entries, or decimals of `digits` digits.
        """
        from exacttensor.bases.views import Integrals

        return Integrals(self, x_expression(weight, self.size), derivatives, digits)

    def resized(self, size: int) -> Self:
        """Return the same family with another number of functions."""
        return self if size == self.size else replace(self, size=size)  # type: ignore[type-var]

    @property
    def raw(self) -> "Basis":
        """The family's own functions, before `normalised` or `orthonormal`."""
        return self

    def normalised(self) -> "Basis":
        """Return the basis of the same functions, each divided by its L² norm."""
        from exacttensor.bases.orthonormal import Normalised

        return Normalised(self)

    def orthonormal(self) -> "Basis":
        """Return the basis that Gram–Schmidt makes of the functions in order; its Gram matrix is exactly I."""
        from exacttensor.bases.orthonormal import Orthonormal

        return Orthonormal(self)

    def embedding(self, larger: "Basis") -> ExactMatrix:
        """Return E such that coefficients c here and E c in `larger` are the same function.

        `larger` is this family at this size or above, raw, normalised or orthonormal.
        """
        from exacttensor.bases.orthonormal import from_orthonormal

        if larger.size < self.size or larger.resized(self.size).orthonormal() != self.orthonormal():
            raise MismatchError(f"{larger!r} is not known to contain {self!r}")
        padding, leading = ExactMatrix.identity(larger.size, self.size), larger.resized(self.size)
        if leading == self:
            return padding
        return padding @ (from_orthonormal(leading) @ self.orthonormal().matrix(other=self))

    def satisfies(self, boundary: str) -> bool:
        """Return whether every function meets the condition exactly, judged from its stored form.

        Dirichlet asks for zero values, Neumann for zero slopes, periodic for equal values and slopes at the
        ends; equal slopes only of a basis that is C¹.
        """
        kind = boundary_name(boundary)
        if kind == "periodic":
            return self._meets(kind, 0) and (self.smoothness < 1 or self._meets(kind, 1))
        return self._meets(kind, int(kind == "neumann"))

    def _meets(self, kind: str, derivative: int) -> bool:
        try:
            start, end = self.raw.end_values(derivative)
        except NonFiniteError:
            return False
        if kind == "periodic":
            return self.domain.bounded and (start - end).terms == ()
        return start.terms == () == end.terms

    def in_form_domain(self, boundary: str) -> bool:
        """Return whether the functions are in H¹ with the essential conditions met, as an upper bound needs."""
        kind = boundary_name(boundary)
        return self.smoothness >= 0 and (kind == "neumann" or self._meets(kind, 0))

    def in_operator_domain(self, boundary: str) -> bool:
        """Return whether the functions are in H² with every condition met, as a Temple bound needs.

        That V·φ is square integrable is a fact about V: `matrix(V**2)` raises an error if it is not.
        """
        return self.smoothness >= 1 and self.satisfies(boundary)

    def to_record(self) -> dict[str, Any]:
        """Return the basis as JSON data, which `catalogue.basis_from_record` reads back."""
        given = (field.name for field in fields(self) if field.init)  # type: ignore[arg-type]
        return {"family": self.name} | {name: _recorded(getattr(self, name)) for name in given}

    def _repr_latex_(self) -> str | None:
        from exacttensor.bases.views import Functions

        try:
            return Functions(self)._repr_latex_()
        except NotExactError:  # Jupyter then shows the plain repr
            return None


def _recorded(value: Any) -> Any:
    if isinstance(value, Interval):
        return value.to_record()
    if isinstance(value, tuple):
        return [_recorded(item) for item in value]
    return to_text(value) if isinstance(value, sympy.Basic) else value


@contextmanager
def derived_afresh() -> Iterator[None]:
    """Within this context no matrix comes from the cache folder, not even one that was read earlier."""
    _remembered.cache_clear()
    token = IN_USE.set(False)
    try:
        yield
    finally:
        IN_USE.reset(token)


@lru_cache(maxsize=512)
def _remembered(basis: Basis, weight: sympy.Expr, orders: Orders | None, other: Basis) -> ExactMatrix:
    if weight == 0:
        return ExactMatrix.of((basis.size, 1 if orders is None else other.size), ())
    if orders is None:
        return basis._integrals(weight)
    constant, rest = weight.as_independent(X, as_Add=False)
    if constant != 1:
        return _remembered(basis, rest, orders, other) * constant
    if not weight.is_polynomial(X):
        return basis._matrix(weight, orders, other)
    key = [basis.to_record(), other.to_record(), to_text(weight), orders]
    return cached(key, lambda: basis._matrix(weight, orders, other))
