"""What a loss's formula is called with: polynomials in the unknown functions, whose integrals are recorded."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from operator import add, mul
from typing import NamedTuple, NoReturn, TypeAlias

import sympy

from exacttensor.bases.arguments import MAX_DERIVATIVE
from exacttensor.bases.parameters import Exact
from exacttensor.checks import whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.traced import Traced
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.operator import Operator
from exacttensor.optimize.losses.quantities import Number, Quantity

Function: TypeAlias = CPFunction | TreeFunction
Operand: TypeAlias = Traced | Function | Number
Weights: TypeAlias = Exact | Sequence[Exact] | None


class Atom(NamedTuple):
    """One of the recorded functions, differentiated once by each of some sorted variables."""

    number: int
    variables: tuple[int, ...] = ()


Monomial: TypeAlias = tuple[Atom, ...]
"""A sorted product."""

MAX_POWER = 16


class LossIntegral(NamedTuple):
    """⟨bra, A ket⟩ for an `operator`, and otherwise ∫ bra · ket · Πⱼ weights[j](xⱼ)."""

    bra: Monomial
    ket: Monomial
    weights: tuple[sympy.Expr, ...]
    operator: Operator | None = None
    weak: bool = False


class Unknown(Traced):
    """A polynomial in the unknown and given functions, with the methods of a function that give numbers.

    It takes + − *, whole powers, and division by a number. A coefficient may be an integral itself.
    """

    __array_ufunc__ = None
    _op_priority = 100.0

    def __init__(self, functions: list[Function], terms: Iterable[tuple[Monomial, Quantity]]) -> None:
        self._functions = functions
        self._terms: dict[Monomial, Quantity] = {}
        for monomial, coefficient in terms:
            self._terms[monomial] = coefficient + self._terms.get(monomial, 0)

    @classmethod
    def each_of(cls, functions: list[Function]) -> list["Unknown"]:
        """Return an unknown for each of some private copies. Given functions join the list as they are met."""
        return [cls(functions, [((Atom(k),), Quantity.of(1))]) for k in range(len(functions))]

    @property
    def dimension(self) -> int:
        return self._functions[0].dimension

    def _operand(self, value: Operand) -> "Unknown":
        if isinstance(value, Unknown):
            if value._functions is not self._functions:
                raise MismatchError("an unknown belongs to the loss that made it, and to no other")
            return value
        if isinstance(value, Image):
            value.refuse()
        if isinstance(value, str):
            raise InputError(
                "in a loss, give a function and not its text; a product of factors can be `weights`"
            )
        if not isinstance(value, Function):
            return Unknown(self._functions, [((), Quantity.of(value))])
        place = [*(function is value for function in self._functions), True].index(True)
        if place == len(self._functions):
            self._functions.append(value)
        return Unknown(self._functions, [((Atom(place),), Quantity.of(1))])

    def __add__(self, other: Operand) -> "Unknown":
        return Unknown(self._functions, [*self._terms.items(), *self._operand(other)._terms.items()])

    def __mul__(self, other: Operand) -> "Unknown":
        pairs = product(self._terms.items(), self._operand(other)._terms.items())
        return Unknown(self._functions, ((tuple(sorted(m + n)), a * b) for (m, a), (n, b) in pairs))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Unknown":
        return self * -1

    def __sub__(self, other: Operand) -> "Unknown":
        return self + -self._operand(other)

    def __rsub__(self, other: Operand) -> "Unknown":
        return -self + other

    def __truediv__(self, number: Number) -> "Unknown":
        if isinstance(number, Traced | Function):
            raise InputError("a loss cannot divide by a function, since the quotient has no exact integral")
        return self * (1 / Quantity.of(number))

    def __pow__(self, exponent: int) -> "Unknown":
        return reduce(
            mul, [self] * whole(exponent, "the power of a function", 0, MAX_POWER), self._operand(1)
        )

    def __rmatmul__(self, operator: Operator) -> "Image":
        return Image(operator, self) if isinstance(operator, Operator) else NotImplemented

    def derivative(self, variable: int, order: int = 1) -> "Unknown":
        """Return a partial derivative, by the product rule."""
        variable, result = whole(variable, "a variable", 0, self.dimension - 1), self
        for _ in range(whole(order, "the order", 0, MAX_DERIVATIVE)):
            terms = []
            for monomial, coefficient in result._terms.items():
                for k, (number, variables) in enumerate(monomial):
                    atom = Atom(number, tuple(sorted((*variables, variable))))
                    terms.append((tuple(sorted((*monomial[:k], atom, *monomial[k + 1 :]))), coefficient))
            result = Unknown(self._functions, terms)
        return result

    def laplacian(self) -> "Unknown":
        """Return the sum of the second derivatives. Its square has d² integrals, where a form has one."""
        return reduce(add, (self.derivative(variable, 2) for variable in range(self.dimension)))

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(
            "a loss takes integrals of polynomials in its unknowns, not their values or their sizes"
        )

    __call__ = __abs__ = _refuse

    def integral(self, weights: Weights = None) -> Quantity:
        """Return the integral over the whole domain, under weights as for a function's `integral`."""
        factors = tuple(self._functions[0]._weights(weights))
        return _sum((c, LossIntegral(m[::2], m[1::2], factors)) for m, c in self._terms.items())

    def inner(self, other: Operand, weights: Weights = None) -> Quantity:
        """Return ∫ self · other. The other may be an unknown, a given function, or `A @ unknown`."""
        return other.inner(self, weights) if isinstance(other, Image) else (self * other).integral(weights)

    def norm(self) -> Quantity:
        """Return the L² norm."""
        return self.inner(self).sqrt()

    def form(self, operator: Operator, left: Operand, right: Operand, weak: bool = False) -> Quantity:
        """Return `operator.form(left, right, weak)`, where one side or both are unknown."""
        if operator == 0:
            return Quantity.of(0)
        pairs = product(self._operand(left)._terms.items(), self._operand(right)._terms.items())
        ones = tuple(self._functions[0]._weights(None))
        return _sum((a * b, LossIntegral(m, n, ones, operator, bool(weak))) for (m, a), (n, b) in pairs)


class Image(Traced):
    """`A @ u` for an unknown u. Its one use is an inner product with a function."""

    def __init__(self, operator: Operator, operand: Unknown) -> None:
        self._operator, self._operand = operator, operand

    def __rmatmul__(self, operator: Operator) -> "Image":
        return Image(operator @ self._operator, self._operand)

    def inner(self, other: Operand, weights: Weights = None) -> Quantity:
        """Return ⟨other, A u⟩."""
        if weights is not None:
            raise InputError("an inner product with A @ u takes no weights; multiply the operator by them")
        return self._operand.form(self._operator, other, self._operand)

    def form(self, operator: Operator, left: Operand, right: Operand, weak: bool = False) -> Quantity:
        self.refuse()

    def refuse(self, *_: object) -> NoReturn:
        raise InputError(
            "in a loss, A @ u serves only as v.inner(A @ u); compose operators, or use u.derivative"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = norm = integral = refuse


def _sum(terms: Iterable[tuple[Quantity, LossIntegral]]) -> Quantity:
    parts: Sequence[Quantity] = [c * Quantity("integral", datum=integral) for c, integral in terms]
    return sum(parts, Quantity.of(0))
