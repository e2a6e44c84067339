"""Exact rational arithmetic, on flint's `fmpq`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

from flint import fmpq, fmpq_mat

from exacttensor.arithmetic.conversion import binary_to_rational, exact_value
from exacttensor.arithmetic.interface import Array
from exacttensor.arithmetic.object_arrays import (
    FlintArithmetic,
    from_matrix,
)
from exacttensor.arithmetic.printing import all_digits
from exacttensor.errors import NotExactError


class Ratio(Fraction):
    """A `Fraction` that also computes and compares with flint's `fmpq`, which Python's own does not."""

    __slots__ = ()
    __hash__ = Fraction.__hash__

    def __repr__(self) -> str:
        return f"Fraction({self.numerator}, {self.denominator})"


def _with_flint(name: str) -> Callable[..., Any]:
    def method(self: Ratio, *others: Any) -> Any:
        if others and isinstance(others[0], fmpq):
            return getattr(fmpq(self.numerator, self.denominator), name)(*others)
        result = getattr(Fraction, name)(self, *others)
        return Ratio(result) if type(result) is Fraction else result

    return method


for _name in "add radd sub rsub mul rmul truediv rtruediv pow neg abs eq lt le gt ge".split():  # noqa: SIM905
    setattr(Ratio, f"__{_name}__", _with_flint(f"__{_name}__"))


@dataclass(frozen=True)
class Rationals(FlintArithmetic):
    """Object arrays of `fmpq`, exported as `Fraction`. Nothing is ever rounded."""

    name: ClassVar[str] = "rationals"
    matrix_type: ClassVar[Any] = fmpq_mat

    def __str__(self) -> str:
        return "exact rationals"

    def scalar(self, value: Any) -> fmpq:
        exact = exact_value(value)
        if isinstance(exact, tuple):
            return binary_to_rational(*exact)
        if not isinstance(exact, fmpq):
            with all_digits():
                raise NotExactError(f"{exact} is not rational; use float64, N digits or balls")
        return exact

    def in_flint(self, values: Array) -> fmpq_mat:
        try:
            return super().in_flint(values)
        except TypeError:  # flint reads no `Fraction`
            return super().in_flint(self.array(values))

    def _export(self, value: fmpq) -> Fraction:
        return Ratio(*self._integers(value))

    def _integers(self, value: fmpq) -> tuple[int, int]:
        return int(value.numerator), int(value.denominator)

    def _from_integers(self, integers: Sequence[int]) -> fmpq:
        numerator, denominator = integers
        return fmpq(numerator, denominator)

    def _exponent(self, value: fmpq) -> int:
        if value == 0:
            return 0
        exponent = int(value.numerator.bit_length() - value.denominator.bit_length())
        return exponent + (abs(value) >= self._power_of_two(exponent))

    def _power_of_two(self, exponent: int) -> fmpq:
        return binary_to_rational(1, exponent)

    def rank_factorisation(self, matrix: Array) -> tuple[Array, Array]:
        """Return C (m, r) and F (r, n) with matrix = C F, where r is the exact rank, possibly 0.

        C holds the pivot columns of the matrix, and F the nonzero rows of its reduced row echelon form.
        """
        echelon, rank = self.in_flint(matrix).rref()
        rows = from_matrix(echelon)[:rank]
        return matrix[:, [next(k for k, entry in enumerate(row) if entry != 0) for row in rows]], rows


RATIONALS = Rationals()
