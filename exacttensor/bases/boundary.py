"""The boundary conditions that functions meet, judged from their stored form and not declared by a family."""

from abc import ABC, abstractmethod

from exacttensor.bases.arguments import boundary_name
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.interval import Interval
from exacttensor.errors import NonFiniteError


class BoundaryValues(ABC):
    """Functions on `domain` whose smoothness and values at the ends are known exactly."""

    domain: Interval

    @property
    @abstractmethod
    def smoothness(self) -> float:
        """The number of continuous derivatives that every function has: −1 with a jump, inf if analytic."""

    @abstractmethod
    def end_values(self, derivative: int = 0) -> tuple[ExactMatrix, ExactMatrix]:
        """Return the columns of a derivative's values at the start and at the end (limits at infinite ends)."""

    def satisfies(self, boundary: str) -> bool:
        """Return whether every function meets the condition exactly.

        Dirichlet asks for zero values, Neumann for zero slopes, periodic for equal values and slopes at the
        ends; equal slopes only of a basis that is C¹.
        """
        kind = boundary_name(boundary)
        if kind == "periodic":
            return self._meets(kind, 0) and (self.smoothness < 1 or self._meets(kind, 1))
        return self._meets(kind, int(kind == "neumann"))

    def _meets(self, kind: str, derivative: int) -> bool:
        try:
            start, end = self.end_values(derivative)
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
