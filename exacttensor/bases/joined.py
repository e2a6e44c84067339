"""Several bases of one variable side by side, for CP terms that differ in their basis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, ClassVar, NoReturn

import numpy as np
import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.bases.basis import Basis, Orders
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError, MismatchError


@dataclass(frozen=True)
class Joined(Basis):
    """The functions of each part in turn. They may be linearly dependent, so they cannot be orthonormalised."""

    name: ClassVar[str] = "joined"
    parts: tuple[Basis, ...]
    size: int = field(init=False)
    domain: Interval = field(init=False)

    def __post_init__(self) -> None:
        if len({part.domain for part in self.parts}) != 1:
            raise MismatchError("the bases of one variable must share one domain")
        self._settle(size=sum(part.size for part in self.parts), domain=self.parts[0].domain)

    def _stacked(self, blocks: Sequence[ExactMatrix]) -> ExactMatrix:
        """Return one block for each part, one above the other."""
        placed = [place @ block for place, block in zip(self._places(), blocks, strict=True)]
        return total(placed, placed[0].shape)

    def _places(self) -> list[ExactMatrix]:
        """Return the matrices that put each part's coefficients in their rows."""
        starts = accumulate((part.size for part in self.parts), initial=0)
        return [
            ExactMatrix.from_entries(
                (self.size, part.size), {(start + i, i): sympy.S.One for i in range(part.size)}
            )
            for part, start in zip(self.parts, starts, strict=False)
        ]

    def _expression(self, i: int) -> sympy.Expr:
        part, index = [(part, index) for part in self.parts for index in range(part.size)][i]
        return part.expression(index)

    @property
    def smoothness(self) -> float:
        return min(part.smoothness for part in self.parts)

    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        starts, ends = zip(*(part.end_values(derivative) for part in self.parts), strict=True)
        return self._stacked(starts), self._stacked(ends)

    def differentiation(self) -> tuple[Basis, ExactMatrix]:
        targets, changes = zip(*(part.differentiation() for part in self.parts), strict=True)
        target = Joined(targets)
        return target, target._stacked(
            [c @ place.T for c, place in zip(changes, self._places(), strict=True)]
        )

    def matrix(
        self, weight: Any = 1, derivatives: Orders = (0, 0), other: Basis | None = None
    ) -> ExactMatrix:
        return self._matrix(weight, derivatives, self if other is None else other)

    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Basis) -> ExactMatrix:
        if isinstance(other, Joined):
            return self._stacked([other._matrix(weight, orders[::-1], part).T for part in self.parts])
        return self._stacked([part.matrix(weight, orders, other) for part in self.parts])

    def _integrals(self, weight: sympy.Expr) -> ExactMatrix:
        return self._stacked([part.integrals(weight) for part in self.parts])

    def _evaluate(self, points: Any, arithmetic: Arithmetic, order: int, change: ExactMatrix | None) -> Array:
        return np.hstack([part.evaluate(points, arithmetic, order) for part in self.parts])

    def orthonormal(self) -> NoReturn:
        raise InputError("joined bases may be dependent; resize or normalise the parts before joining them")

    normalised = orthonormal

    def resized(self, size: int) -> NoReturn:
        self.orthonormal()

    def to_record(self) -> dict[str, Any]:
        return {"family": self.name, "parts": [part.to_record() for part in self.parts]}
