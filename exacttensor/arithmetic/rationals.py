"""Exact rational arithmetic, on flint's `fmpq`."""

from collections.abc import Sequence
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

    def _export(self, value: fmpq) -> Fraction:
        return Fraction(*self._integers(value))

    def _integers(self, value: fmpq) -> tuple[int, int]:
        return int(value.numerator), int(value.denominator)

    def _from_integers(self, integers: Sequence[int]) -> fmpq:
        numerator, denominator = integers
        return fmpq(numerator, denominator)

    def _exponent(self, value: fmpq) -> int:
        if value == 0:
            return 0
        exponent = int(value.p.bit_length() - value.q.bit_length())
        return exponent + (abs(value) >= self._power_of_two(exponent))

    def _power_of_two(self, exponent: int) -> fmpq:
        return binary_to_rational(1, exponent)

    def rank_factorisation(self, matrix: Array) -> tuple[Array, Array]:
        """Return C (m, r) and F (r, n) with matrix = C F, where r is the exact rank, possibly 0.

        C holds the pivot columns of the matrix, and F the nonzero rows of its reduced row echelon form.
        """
        echelon, rank = fmpq_mat(*matrix.shape, matrix.ravel().tolist()).rref()
        rows = from_matrix(echelon)[:rank]
        return matrix[:, [next(k for k, entry in enumerate(row) if entry != 0) for row in rows]], rows


RATIONALS = Rationals()
