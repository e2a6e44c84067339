"""Ball arithmetic: every result contains the true value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from flint import arb, fmpq

from exacttensor.arithmetic.arb_arrays import ArbArithmetic
from exacttensor.arithmetic.conversion import exact_value
from exacttensor.arithmetic.interface import Array, elementwise
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.errors import InputError, SingularError


@dataclass(frozen=True)
class Balls(ArbArithmetic):
    """Object arrays of `arb`, with midpoints of `digits` digits.

    Binary values enter exactly and an `arb` keeps its radius, so settle N-digit values before passing them.
    Comparisons are true only when proved. `sign` is 0 for a ball that contains zero.
    """

    name: ClassVar[str] = "balls"
    digits: int

    def __str__(self) -> str:
        return f"{self.digits}-digit balls"

    def scalar(self, value: Any) -> arb:
        if isinstance(value, arb):
            return value
        exact = exact_value(value)
        with self.context():
            ball = arb(exact) if isinstance(exact, tuple | fmpq) else enclose(exact)
        if not ball.is_finite():
            raise InputError(f"{value} is not a finite real number at {self.digits} digits")
        return ball

    def array(self, values: Any) -> Array:
        if isinstance(values, np.ndarray) and values.dtype == np.float64 and np.isfinite(values).all():
            return elementwise(arb, values)
        return super().array(values)

    def export(self, values: Any) -> Any:
        return np.array(values, dtype=object)[()]

    def _export(self, value: arb) -> arb:
        return value

    def _integers(self, value: arb) -> Sequence[int]:
        return *value.mid().man_exp(), *value.rad().man_exp()

    def _from_integers(self, integers: Sequence[int]) -> arb:
        mantissa, exponent, radius, radius_exponent = integers
        return arb((mantissa, exponent), (radius, radius_exponent))

    def sqrt(self, values: Any) -> Any:
        with self.context():
            return elementwise(lambda value: self.scalar(value).sqrt(), values)[()]

    def inertia(self, matrix: Array) -> tuple[int, int] | None:
        """Return the proved numbers of (negative, positive) eigenvalues, or None if a pivot is undecided.

        Sylvester's law of inertia: a symmetric matrix L D Lᵀ has the signs of D. The result holds for every
        symmetric matrix whose lower triangle lies in the balls.
        """
        try:
            signs = self.sign(self.ldl(matrix)[1])
        except SingularError:
            return None
        return int((signs < 0).sum()), int((signs > 0).sum())
