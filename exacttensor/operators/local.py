"""Operators in one variable."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sympy

from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.text import to_text

if TYPE_CHECKING:
    from exacttensor.bases.basis import Basis
    from exacttensor.bases.exact.matrix import ExactMatrix


@dataclass(frozen=True)
class LocalOperator(PrintsInFull):
    """−kinetic · d²/dx² + potential(X), with an exact constant and an expression in X."""

    kinetic: Any
    potential: Any

    def __post_init__(self) -> None:
        for name, value in (("kinetic", self.kinetic), ("potential", self.potential)):
            if not isinstance(value, sympy.Expr):
                object.__setattr__(self, name, exact_number(value))

    def matrix(self, basis: "Basis") -> "ExactMatrix":
        """Return the weak form: ∫ kinetic φᵢ′φⱼ′ + potential φᵢφⱼ."""
        if self.kinetic == 0:
            return basis.matrix(self.potential)
        kinetic = basis.stiffness() * self.kinetic
        return kinetic if self.potential == 0 else kinetic + basis.matrix(self.potential)

    def __str__(self) -> str:
        potential = to_text(self.potential)
        return potential if self.kinetic == 0 else f"-({to_text(self.kinetic)}) d²/dx² + {potential}"


IDENTITY = LocalOperator(0, 1)
