"""How the couplings pass one quantum between variables, which tells where to look for the excited states.

Sweeps keep every symmetry of their start, and hardly reach a soft mode that lies far along the tree.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.potential_1d import sampler
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.variable_order import LARGEST_DIMENSION
from exacttensor.operators.problem.problem import Problem


class Quanta:
    """`hops[j][k]` is about the matrix element that moves a quantum, from the terms that slope in just j and k."""

    def __init__(self, problem: Problem, wells: Sequence[Well]) -> None:
        couplings = Couplings(problem)
        self.gaps = np.array([4 * well.energy for well in wells])
        slopes: dict[int, tuple[int, float]] = {}
        for variable, well in enumerate(wells):
            couplings.place(variable, well.points, well.weights)
            points, weights = well.points[well.weights > 1e-12], well.weights[well.weights > 1e-12]
            moments = weights * (points - weights @ points) / well.width
            for number, factor in couplings.factors[variable]:
                values = sampler(factor)(points)
                if abs(moments @ values) > 1e-3 * np.abs(moments) @ np.abs(values - weights @ values):
                    slopes[number] = variable, moments @ values
        self.hops: list[dict[int, float]] = [defaultdict(float) for _ in wells]
        for coefficients, rows in couplings.groups:
            for coefficient, row in zip(coefficients, rows.tolist(), strict=True):
                if len(pair := [slopes[number] for number in row if number in slopes]) == 2:
                    (j, first), (k, second) = pair
                    others = np.prod([couplings.means[number] for number in row if number not in slopes])
                    self.hops[j][k] += coefficient * first * second * others
                    self.hops[k][j] = self.hops[j][k]

    @property
    def are_apart(self) -> bool:
        """Whether some variables pass none to the others, so that they may keep their own parity, as with x²y²."""
        reached, newest = {0}, {0}
        while newest := {k for j in newest for k, hop in self.hops[j].items() if hop} - reached:
            reached |= newest
        return len(reached) < len(self.hops)

    def softest(self, count: int) -> list[int]:
        """Return different variables that move most in the `count` lowest normal modes."""
        if len(self.hops) > LARGEST_DIMENSION or not any(self.hops):
            return []
        gaps = self.gaps / self.gaps.max()
        squares = np.diag(gaps**2)
        for j, hops in enumerate(self.hops):
            for k, hop in hops.items():
                squares[j, k] = 2 * hop / self.gaps.max() * np.sqrt(gaps[j] * gaps[k])
        shares = np.abs(np.linalg.eigh(np.nan_to_num(squares, posinf=0, neginf=0))[1].T[:count])
        chosen: list[int] = []
        for mode in shares:
            mode[chosen] = -1
            chosen.append(int(mode.argmax()))
        return chosen
