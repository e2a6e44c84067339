"""What the two linear solvers share: a mesh for each kind of variable, and its refinement to a target."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable

import numpy as np
import sympy
from flint import arb

from exacttensor.adapt.budget import Contribution, ErrorBudget
from exacttensor.adapt.loop import Estimate, Refinable, Step
from exacttensor.arithmetic import Array, Floating
from exacttensor.arithmetic.pencils import definite_eigh
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.custom import CustomBasis
from exacttensor.bases.joined import CompositeBasis
from exacttensor.errors import LimitError, ProblemError, SingularError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.linear.mesh import GradedMesh
from exacttensor.operators.continuity import has_jumps
from exacttensor.operators.problem.problem import Problem

_SINGULAR = 1e3
"""A level counts as zero within so many roundings of the terms that it is made of."""


class Galerkin(Refinable):
    """An approximate solution of Hu = f. Its errors are those of ⟨f, u⟩, relative to that value.

    `source` is f in balls. Variables of one `kind` share a mesh.
    """

    value: arb
    quotient: float
    """The Rayleigh quotient of the solution."""
    budget: ErrorBudget

    def __init__(self, problem: Problem, source: TreeFunction, arithmetic: Floating) -> None:
        self.problem, self.source, self.arithmetic = problem, source, arithmetic
        self.rounding = 4 * float(arithmetic.epsilon) * problem.dimension
        coupled: list[set[sympy.Expr]] = [set() for _ in problem.domains]
        jumping = set()
        for coupling in problem.couplings:
            for j, local in coupling.factors:
                coupled[j] |= set(local.orders.values())
                jumping |= {j} if has_jumps(local.kinetic) else set()
        own = map(problem.one_dimensional, range(problem.dimension))
        keys = zip(problem.domains, problem.ends, own, problem.weights, source.bases, strict=True)
        firsts: dict[Hashable, int] = {}
        self.kinds = [
            firsts.setdefault((*key, frozenset(coupled[j]), j in jumping), j) for j, key in enumerate(keys)
        ]
        self.counts = Counter(self.kinds)
        self.meshes = {j: self._first_mesh(j, coupled[j], j in jumping) for j in self.counts}
        self.energies: dict[int, Array] = {}
        """For each kind, the energy that each function holds, summed over the variables."""

    def _first_mesh(self, j: int, coupled: set[sympy.Expr], jumps: bool) -> GradedMesh:
        own, sources = self.problem.one_dimensional(j), _parts(self.source.bases[j])
        stated = [
            function for basis in sources if isinstance(basis, CustomBasis) for function in basis.functions
        ]
        cells = [cell for basis in sources for cell in getattr(basis, "cells", ())]
        is_smooth = not (jumps or has_jumps(own.kinetic))
        functions = [*own.orders.values(), *coupled, *stated]
        return GradedMesh.first(self.problem.domains[j], self.problem.ends[j], is_smooth, functions, cells)

    @property
    def bases(self) -> list[Basis]:
        return [self.meshes[kind].basis for kind in self.kinds]

    def no_energies(self) -> dict[int, Array]:
        """Return zeros in the shape of `energies`, for the present meshes."""
        return {kind: np.zeros(mesh.basis.size) for kind, mesh in self.meshes.items()}

    @property
    def basis_error(self) -> float:
        return sum(self.meshes[kind].error(energies) for kind, energies in self.energies.items())

    @abstractmethod
    def function(self) -> TreeFunction | CPFunction:
        """Return the solution of the last complete step."""

    def enlarge(self, target: float) -> bool:
        if self.basis_error <= target / 2:
            return False
        share = target / (3 * self.problem.dimension)
        meshes = {
            j: mesh.refined(self.energies[j], share * self.counts[j]) for j, mesh in self.meshes.items()
        }
        has_grown, self.meshes = meshes != self.meshes, meshes
        return has_grown

    def estimate(self, rank: int, truncation: Contribution, iteration: float, work: float) -> Estimate:
        """Keep the budget of a step, and return it as the loop takes it."""
        truncation = truncation._replace(error=float(truncation.error))
        parts = Contribution(self.basis_error, False), truncation, Contribution(float(iteration), False)
        self.budget = ErrorBudget(*parts, Contribution(self.rounding, False))
        size = max(mesh.basis.size for mesh in self.meshes.values())
        step = Step(float(self.value), self.budget.whole, size, rank)
        return Estimate(step, self.budget.total, 1.0, work, resolution=2 * self.rounding)

    @staticmethod
    def require_load(size: float) -> None:
        """Raise if the source is lost in the present bases."""
        if not size:
            raise LimitError(
                "the source is orthogonal to the first mesh, to working precision; raise `digits`"
            )

    def require_positive(self, quotient: float, scale: float) -> None:
        """Refuse the operator if a Rayleigh quotient is negative, or lost in the rounding of `scale`."""
        noise = _SINGULAR * float(self.arithmetic.epsilon) * scale
        if quotient < -noise:
            raise ProblemError(
                f"the operator is indefinite: a function has the Rayleigh quotient {quotient:.3g}, "
                "and solve_linear needs a positive operator"
            )
        if not quotient > noise:
            raise ProblemError(
                "the operator is singular: its lowest level is zero within rounding, so no solution is unique"
            )


def _parts(basis: Basis) -> list[Basis]:
    if isinstance(basis, CompositeBasis):
        return [inner for part in basis.parts for inner in _parts(part)]
    return [basis.raw]


def eigenframe(mass: Array, stiffness: Array, arithmetic: Floating) -> tuple[Array, Array]:
    """Return the ascending levels of a pencil, and its eigenvectors as columns, orthonormal in `mass`.

    They come from the inverse of the shifted pencil, in which tiny cells do not harm the low levels.
    """
    quotients = np.abs(arithmetic.to_float(stiffness.diagonal() / mass.diagonal()))
    shift = quotients[quotients > 1e-12 * np.median(quotients)].min(initial=quotients.max() or 1.0)
    for _ in range(200):
        try:
            inverses, vectors = definite_eigh(mass, stiffness + mass * arithmetic.scalar(shift), arithmetic)
        except SingularError:
            shift *= 4
            continue
        if float(inverses[-1]) * shift < 4:  # the lowest level is not close to minus the shift
            break
        shift *= 2
    else:
        raise SingularError("the matrices of a variable are too ill-conditioned for this precision")
    least = inverses[-1] * arithmetic.epsilon
    inverses = np.where(arithmetic.sign(inverses - least) > 0, inverses, least)[::-1]
    levels, frame = 1 / inverses - arithmetic.scalar(shift), vectors[:, ::-1] / arithmetic.sqrt(inverses)
    return arithmetic.settle(levels), arithmetic.settle(frame)
