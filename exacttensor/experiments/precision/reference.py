"""What a loss is measured against: the minimum of its space, and the true eigenvalue."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from flint import arb, fmpq

from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.legendre import DirichletLegendre, NeumannLegendre
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.galerkin import galerkin_minimum, lowest_eigenvalue
from exacttensor.certify.prove import certify
from exacttensor.eigen.cp_descent import minimise_cp
from exacttensor.eigen.result import EigenResult
from exacttensor.eigen.solve import solve
from exacttensor.errors import InputError, ToleranceWarning
from exacttensor.operators.problem.problem import Problem

_BOX_FAMILIES = {"dirichlet": DirichletLegendre, "neumann": NeumannLegendre, "periodic": Fourier}
_START_SIZE = 32


@dataclass(frozen=True)
class Level:
    """The best value of an energy, and proved bounds on it; a bound is None where nothing is proved."""

    value: fmpq
    lower: fmpq | None
    upper: fmpq

    @classmethod
    def of(cls, ball: arb) -> "Level":
        """Return the level that a finite ball encloses."""
        value, radius = RATIONALS.scalar(ball), RATIONALS.scalar(ball.rad())
        return cls(value, value - radius, value + radius)

    def at_most(self, other: "Level") -> "Level":
        """Return this level, given that it cannot exceed another."""
        return Level(min(self.value, other.value), self.lower, min(self.upper, other.upper))

    def exceeds(self, loss: fmpq) -> bool | None:
        """Return whether a loss lies below this level, or None if that is not proved either way."""
        if self.lower is not None and loss < self.lower:
            return True
        return False if loss >= self.upper else None


def box_bases(problem: Problem, sizes: Sequence[int]) -> tuple[Basis, ...]:
    """Return the raw family that meets each boundary condition on a box. For Dirichlet's it is the paper's."""
    if not all(domain.bounded for domain in set(problem.domains)):
        raise InputError(
            "the domain is unbounded, so say which functions the coefficients belong to: pass bases"
        )
    problem.require_schrodinger("the precision study")
    keys = list(zip(problem.boundaries, sizes, problem.domains, strict=True))
    made = {key: _BOX_FAMILIES[str(key[0])](*key[1:]) for key in set(keys)}
    return tuple(made[key] for key in keys)


@lru_cache(maxsize=64)
def study_bases(problem: Problem, size: int) -> tuple[Basis, ...]:
    """Return raw bases of one size: the box families, or on an unbounded domain those that `solve` picks."""
    if all(domain.bounded for domain in set(problem.domains)):
        return box_bases(problem, [size] * problem.dimension)
    return tuple(basis.raw for basis in _solved(problem, (size,)).on_bases.bases)


@lru_cache(maxsize=16)
def _solved(problem: Problem, sizes: tuple[int, ...] | None) -> EigenResult:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ToleranceWarning)  # only the proved bounds are relied on
        return solve(problem, size=sizes, lower=sizes is None, progress=False)


def _bounded(upper: Any, lower: Any = None) -> Level:
    value = RATIONALS.scalar(upper)
    return Level(value, None if lower is None else RATIONALS.scalar(lower), value)


@lru_cache(maxsize=16)
def true_level(problem: Problem, digits: int) -> Level | None:
    """Return the lowest eigenvalue, or None if the operator is unbounded below."""
    if unbounded_reason(problem):
        return None
    if problem.is_separable:
        ball = lowest_eigenvalue(problem, _solved(problem, (_START_SIZE,)).on_bases.bases, digits)
        with Balls(digits).context():
            if ball.rad() < (abs(ball.mid()) + 1) * arb(2) ** -60:
                return Level.of(ball)
    result = _solved(problem, None)
    return _bounded(result.upper_bounds[0], result.lower_bounds[0])


@lru_cache(maxsize=64)
def minimum_level(problem: Problem, bases: tuple[Basis, ...], digits: int) -> Level:
    """Return the minimum of the space: enclosed if the problem is separable, and else a solver's best."""
    if problem.is_separable:
        return Level.of(galerkin_minimum(problem, bases, digits))
    result = _solved(problem, tuple(basis.size for basis in bases))
    if all(a.orthonormal() == b.orthonormal() for a, b in zip(bases, result.on_bases.bases, strict=True)):
        upper = result.upper_bounds[0]
    else:
        state = minimise_cp(problem, bases, rank=8, steps=300, method="lbfgs").function
        upper = certify(problem, state, lower=False).upper_bounds[0]
    true = true_level(problem, digits)
    return _bounded(upper, true and true.lower)


def on_whole_space(problem: Problem) -> Problem:
    """Return the problem of which a Dirichlet box is the truncation."""
    if set(problem.boundaries) != {"dirichlet"}:
        raise InputError("only a problem with Dirichlet conditions is a truncation of the whole space")
    whole = problem.replace(domain="line")
    if reason := unbounded_reason(whole):
        raise InputError(f"on the whole space the operator has no lowest eigenvalue: {reason}")
    return whole
