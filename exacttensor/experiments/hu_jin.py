"""The four eigenvalue runs of Hu and Jin, "Experimental observation on a low-rank tensor model for eigenvalue
problems", with the settings and the figures that the paper gives.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from exacttensor.arithmetic import FLOAT64, Floating
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.eigen.cp_descent import Descent, descend
from exacttensor.eigen.cp_quotient import Copies, cp_operator
from exacttensor.experiments.assemblies import Assembled
from exacttensor.functions.cp import CPFunction
from exacttensor.operators.discrete import Assembler
from exacttensor.operators.problem.problem import Problem
from exacttensor.optimize import Adam
from exacttensor.tensors.cp import CPTensor

RANK = 10
LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class PaperRun:
    """One column of Table 1 or 2, or a run like it. `start_value` is the constant c of the paper's eq. 9.

    `published` and `published_error` are the paper's, digit for digit, and empty for a run that it does not have.
    """

    table: int
    dimension: int
    size: int
    steps: int
    published: str = ""
    published_error: str = ""
    start_value: Fraction = Fraction(1)
    rank: int = RANK
    learning_rate: float = LEARNING_RATE
    assembly: str = "exact"

    @classmethod
    def nearest(cls, table: int, dimension: int) -> "PaperRun":
        """Return a table's run in any dimension, with the settings of its nearest column."""
        columns = (run for run in RUNS if run.table == table)
        return min(columns, key=lambda run: abs(run.dimension - dimension)).changed(dimension=dimension)

    def changed(self, **settings: Any) -> "PaperRun":
        """Return the run with other settings. If any differs, it has no published figures."""
        other = replace(self, **settings)
        return self if other == self else replace(other, published="", published_error="")

    @property
    def domain(self) -> tuple[int, int]:
        return (0, 1) if self.table == 1 else (-5, 5)

    def problem(self) -> Problem:
        potential = 0 if self.table == 1 else "sum(x[i]^2 for i in range(d))"
        return Problem(self.dimension, self.domain, potential=potential)

    def start(self, arithmetic: Floating = FLOAT64) -> CPFunction:
        """Return the paper's eq. 9: every factor of every term is c times the first basis function."""
        factor = arithmetic.zeros((self.size, self.rank))
        factor[0] = arithmetic.scalar(self.start_value)
        basis = DirichletLegendre(self.size, self.domain)
        return CPFunction(CPTensor([factor] * self.dimension, arithmetic), basis)

    def train(
        self,
        arithmetic: Floating = FLOAT64,
        one_copy: bool = False,
        assemble: Assembler | None = None,
        progress: bool = False,
    ) -> Descent:
        """Run the paper's Adam on its raw coefficients; with `one_copy`, on one of each set of equal parts."""
        problem, start = self.problem(), self.start(arithmetic)
        if assemble is None and self.assembly != "exact":
            assemble = Assembled(self.assembly, arithmetic)
        operator = cp_operator(problem, start.bases, arithmetic, assemble)
        copies = Copies.of(problem, start) if one_copy else None
        label = f"Table {self.table}, d = {self.dimension}" if progress else None
        return descend(operator, start, Adam(self.learning_rate), self.steps, copies, label)


RUNS = (
    PaperRun(1, 10, 10, 500, "98.69604401089354", "4.3e-16"),
    PaperRun(1, 512, 10, 500, "5053.237453358372", "1.2e-13"),
    PaperRun(2, 10, 22, 1000, "10.00000345538101", "3.5e-8"),
    PaperRun(2, 512, 22, 1000, "512.0000063370244", "1.2e-8", Fraction(3, 10)),
)
