"""Hu = f for a positive operator: reading the equation, choosing the solver, and judging the result."""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import TypeAlias

import numpy as np
import sympy
from flint import arb
from numpy.typing import ArrayLike

from exacttensor.adapt.budget import Contribution, ErrorBudget
from exacttensor.adapt.loop import STOPS, Step, refine
from exacttensor.adapt.policy import LEAST_TOLERANCE, Policy
from exacttensor.arithmetic import Array, Balls, Floating, chosen
from exacttensor.arithmetic.precision import isolated
from exacttensor.bases.basis import Basis
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.check.linear.enclosure import Equation
from exacttensor.certify.check.linear.forms import source_tree
from exacttensor.certify.check.linear.source import Source, as_products
from exacttensor.certify.check.witness import FAILURES
from exacttensor.certify.continuum import continuum
from exacttensor.certify.linear_certificate import UNKNOWN, LinearCertificate, working_balls
from exacttensor.certify.search.linear import Positivity, find_positivity
from exacttensor.checks import generator, positive, whole
from exacttensor.errors import (
    InputError,
    InseparableError,
    MismatchError,
    ProblemError,
    ToleranceWarning,
    UnboundedError,
)
from exacttensor.formulas.pointwise import PointwiseFormula
from exacttensor.functions.black_box.approximate import Approximation, approximate
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.linear.exponential_sum import ExponentialSum
from exacttensor.linear.galerkin import Galerkin
from exacttensor.linear.solution import LinearSolution
from exacttensor.linear.sweeps import Sweeps
from exacttensor.operators.operator import Operator
from exacttensor.operators.parameters import formula_text, read_constants, reading
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors import arguments
from exacttensor.tensors.tree import DimensionTree

Formula: TypeAlias = str | float | sympy.Expr
RightSide: TypeAlias = Formula | TreeFunction | CPFunction | Callable[[Array], ArrayLike]

FLOAT_TOLERANCE = 1e-8
LEAST_FLOAT_TOLERANCE = 1e-13
GUARD_DIGITS = 6
"""Between the tolerance and the working precision, where one of the two is chosen."""

_MOST_PRODUCTS = 4  # of a source that a sum of exponentials takes in float64; its rank is some 60 times that
_SCOUTING = 8  # steps in which the meshes for sweeps are found
_STOPS = STOPS | {"memory": "a mesh or a rank has reached its limit of size; loosen `tol`"}
_MARGINS = {ExponentialSum: 0.03, Sweeps: 0.3}  # of the tolerance, that each aims at while that is cheap


@isolated
def solve_linear(
    problem: Problem | str | PathLike[str],
    source: RightSide,
    tol: float | None = None,
    digits: int | None = None,
    *,
    boundary_values: Formula | None = None,
    rank: int | None = None,
    steps: int | None = None,
    tree: arguments.TreeLike = None,
    seed: int | np.random.Generator = 0,
    progress: bool = True,
) -> LinearSolution:
    """Return the solution of Hu = `source` for a positive problem, with a proved enclosure of ⟨f, u⟩.

    The source is a formula, a tree or CP function, or a function of an (n, d) array of points. `tol` is the
    relative error of ⟨f, u⟩, and so the square of that in the energy norm: by default 1e-8, or near `digits`.
    `boundary_values` is a formula g on the whole domain such that u − g meets the problem's conditions.

    Meshes, degrees and ranks are chosen. `rank` limits the ranks and `steps` the refinements. A miss warns.
    """
    problem = Problem.of(problem)
    if problem.surface:
        raise ProblemError(
            f"solve_linear needs a potential that is a sum of products, not {problem.surface.name}"
        )
    if problem.is_weighted and not problem.is_separable:  # the weight is no part of the equation
        problem = problem.replace(weight=None)
    tolerance, arithmetic = _precision(tol, digits)
    rank = None if rank is None else whole(rank, "rank", 1)
    steps = None if steps is None else whole(steps, "steps", 1)
    chosen_tree = None if tree is None else arguments.tree(tree, problem.dimension)
    equation, fit_error, unfitted = _equation(
        problem, source, boundary_values, chosen_tree, tolerance, arithmetic
    )
    if (reason := unbounded_reason(problem)) is not None:
        raise UnboundedError(f"the operator is indefinite, as it is unbounded below: {reason}")
    balls, random = working_balls(tolerance), generator(seed)

    def solved(
        one: Source, tolerance: float, steps: int | None
    ) -> tuple[Galerkin | None, str, tuple[Step, ...]]:
        solver = _solver(problem, one, chosen_tree, tolerance, arithmetic, rank, random)
        if solver is None:
            return None, "", ()
        _require_gap(problem, solver.bases)
        margin = _MARGINS[type(solver)]
        policy = Policy.of(tolerance, arithmetic.digits, 1.0, problem.dimension, steps=steps, margin=margin)
        return solver, *refine(solver, policy, "Solving", progress)

    solvers, stops, histories = zip(*(solved(one, tolerance, steps) for one in equation.sources), strict=True)
    found = [solver for solver in solvers if solver is not None]
    # A positive source overlaps the lowest state, so its solve runs into a level that is zero or negative.
    known = _positivity(
        problem, found, lambda: solved(_probe(problem), max(tolerance, FLOAT_TOLERANCE), None)[0]
    )
    with balls.context():
        estimate = equation.combined([solver.value if solver else arb(0) for solver in solvers], balls)
    budgets = [solver.budget for solver in found] or [ErrorBudget(*[Contribution(0.0, False)] * 4)]
    budget = max(budgets, key=lambda one: one.whole)
    if fit_error is not None:  # ⟨f, u⟩ is quadratic in f
        budget = budget._replace(fit=Contribution(2 * fit_error, False))
    trials = tuple(solver and solver.function() for solver in solvers)
    reason, history = next((_STOPS[stop] for stop in stops if stop), unfitted), max(histories, key=len)
    solution = LinearSolution(
        equation,
        trials,
        estimate.mid(),
        budget,
        history,
        tolerance,
        arithmetic.digits,
        reason,
        fit_error,
        known,
    )
    if not all(solver.budget.rank.counted for solver in found):
        solution = _with_proved_rank_error(solution, max(solver.value.mid() for solver in found))
    if not solution.reason and solution.error > tolerance:
        cause = f"the rank {rank} is too small" if rank else "the fit of the source is too rough"
        solution = replace(solution, reason=cause)
    if solution.reason:
        message = f"the tolerance {tolerance:g} is not met, as {solution.reason}"
        warnings.warn(f"{message}; the error is about {solution.error:.1e}", ToleranceWarning, stacklevel=3)
    return solution


def _with_proved_rank_error(solution: LinearSolution, energy: arb) -> LinearSolution:
    """At its limit, a rank hides from the sweeps most of what it misses. The proof sees all of it."""
    certificate = solution.certificate
    with working_balls(solution.tolerance).context():
        gap = float(certificate.enclosure.error**2 / energy)
    part = Contribution(gap, True, False) if gap < 1 else Contribution(1.0, False, False)
    return replace(solution, budget=solution.budget._replace(rank=part), known=certificate)


def _precision(tol: float | None, digits: int | None) -> tuple[float, Floating]:
    arithmetic = chosen(digits=digits)
    if tol is None:
        default = FLOAT_TOLERANCE if digits is None else 10.0 ** min(GUARD_DIGITS - digits, -3)
        return max(default, LEAST_TOLERANCE), arithmetic
    tolerance = positive(tol, "tol", below=1)
    if tolerance < LEAST_TOLERANCE:
        raise InputError(f"tol must be at least {LEAST_TOLERANCE:g}, not {tolerance:g}")
    if digits is None and tolerance < LEAST_FLOAT_TOLERANCE:
        arithmetic = chosen(digits=math.ceil(GUARD_DIGITS - math.log10(tolerance)))
    elif digits is not None and math.log10(tolerance) < -digits:
        raise InputError(f"tol={tolerance:g} is finer than {digits} digits can tell; raise digits")
    return tolerance, arithmetic


def _function_of(formula: Formula, problem: Problem) -> Operator:
    operator = Operator(formula, problem.dimension, problem.to_record()["constants"])
    if operator.order or operator.levels:
        raise InputError("it is a function, so it holds no derivative or matrix")
    return operator


def _equation(
    problem: Problem,
    source: RightSide,
    boundary_values: Formula | None,
    tree: DimensionTree | None,
    tolerance: float,
    arithmetic: Floating,
) -> tuple[Equation, float | None, str]:
    """Return the equation, and if its source is a fit, that fit's error and why it is too large, or ""."""
    formula, function, fit = Operator(0, problem.dimension), None, None
    with reading("the source"):
        if isinstance(source, TreeFunction | CPFunction):
            function = _given_function(source, problem, tree)
        elif callable(source) and not isinstance(source, sympy.Expr):
            fit = _fitted(source, problem, tree, tolerance, arithmetic)
        else:
            try:
                formula = _function_of(source, problem)
            except InseparableError:
                fit = _fitted(source, problem, tree, tolerance, arithmetic)
    equation = Equation(problem, formula, fit.function if fit else function)
    balls = working_balls(tolerance)
    size = _squared_norm(equation.source, balls, "the source")
    if boundary_values is not None:
        with reading("boundary_values"):
            lifting = _function_of(boundary_values, problem)
            if lifting != 0:
                equation = replace(equation, lifting=lifting)
                lifted = _squared_norm(equation.lifted_source, balls, "the operator applied to it")
                with balls.context():
                    ratio = (lifted + size) / size
                    equation = replace(
                        equation, balance=round(float(ratio.log()) / math.log(4)) if size > 0 else 0
                    )
    unfitted = (
        "" if fit is None or fit.converged else f"the fit of the source has not converged ({fit.reason})"
    )
    return equation, None if fit is None else fit.error, unfitted


def _given_function(
    function: TreeFunction | CPFunction, problem: Problem, tree: DimensionTree | None
) -> TreeFunction:
    if tuple(basis.domain for basis in function.bases) != problem.domains:
        raise MismatchError("it must live on the domain of the problem")
    if function.outputs != 1 or function.arithmetic.is_complex:
        raise InputError("it must be real, with one output")
    if isinstance(function, TreeFunction) and tree in (None, function.tree):
        return function
    return function.to_tree(tree or "linear")


def _fitted(
    source: Formula | Callable[[Array], ArrayLike],
    problem: Problem,
    tree: DimensionTree | None,
    tolerance: float,
    arithmetic: Floating,
) -> Approximation:
    if problem.levels or not all(domain.bounded for domain in problem.domains):
        raise InputError("one that is no sum of products is fitted, which needs a bounded box")
    if isinstance(source, str | float | sympy.Expr):
        names = read_constants(problem.to_record()["constants"], problem.dimension)
        source = PointwiseFormula(
            formula_text(source, problem.dimension, names), problem.dimension, arithmetic, names
        )
    with warnings.catch_warnings(action="ignore", category=ToleranceWarning):  # the solution says so itself
        return approximate(
            source,
            problem.domains,
            tol=tolerance / 8,
            arithmetic=arithmetic,
            tree=tree or "linear",
            adapt_tree=False,
        )


def _squared_norm(source: Source, balls: Balls, what: str) -> arb:
    function = source.on(source_tree(source), balls)
    if function is None:
        return arb(0)
    for basis, j in {basis: j for j, basis in enumerate(function.bases)}.items():
        try:
            basis.gram().rounded(balls)
        except InputError as error:
            raise ProblemError(f"{what} is not square integrable in x[{j}]: {error}") from None
    return function.inner(function)


def _solver(
    problem: Problem,
    source: Source,
    tree: DimensionTree | None,
    tolerance: float,
    arithmetic: Floating,
    rank: int | None,
    random: np.random.Generator,
) -> Galerkin | None:
    """Return the solver that suits the equation, or None if the source is zero."""
    balls = working_balls(tolerance)
    function = source.on(source_tree(source), balls)
    if function is None or (max(function.tensor.ranks) > 1 and function.inner(function).contains(0)):
        return None
    products = as_products(function, _MOST_PRODUCTS if arithmetic.digits is None else 1)
    direct = products and problem.dimension > 1 and ExponentialSum(problem, function, products, arithmetic)
    if direct and problem.is_separable and tree is None and rank is None:
        return direct
    if source.function is None:
        function = source.on(tree or DimensionTree.linear(problem.dimension), balls) or function
    sweeps = Sweeps(problem, function, arithmetic, rank, random)
    is_elliptic = all(problem.one_dimensional(j).kinetic != 0 for j in sweeps.meshes)
    if (
        direct
        and is_elliptic
        and direct.kinds == sweeps.kinds
        and all(one.bounded for one in problem.domains)
    ):
        # Without its couplings the operator has the same boundary layers, and they are found at far less cost.
        with suppress(ProblemError):
            refine(
                direct,
                Policy.of(tolerance, arithmetic.digits, 1.0, problem.dimension, steps=_SCOUTING),
                progress=False,
            )
            sweeps.meshes = direct.meshes
    return sweeps


def _require_gap(problem: Problem, bases: Sequence[Basis]) -> None:
    """Refuse a continuum that reaches down to zero, which no function in a finite basis shows."""
    found = None if all(domain.bounded for domain in problem.domains) else continuum(problem, bases)
    if found is not None and found.latest < sys.float_info.min**0.5:
        fault = "indefinite" if found.latest < 0 else "singular"
        raise ProblemError(
            f"the operator is {fault}: its continuous spectrum starts at {round(found.latest, 12):g}, and "
            "solve_linear needs a positive operator"
        )


def _probe(problem: Problem) -> Source:
    factors = ("1" if domain.bounded else f"exp(-x[{j}]^2)" for j, domain in enumerate(problem.domains))
    return Source(problem.domains, Operator("*".join(factors), problem.dimension))


def _positivity(
    problem: Problem, solvers: list[Galerkin], probe: Callable[[], Galerkin | None]
) -> Positivity | LinearCertificate:
    """Return the proof that H is positive; or else, once a probe has found no fault, the certificate of nothing."""
    solver = solvers[0] if solvers else probe()
    assert solver is not None
    try:
        return find_positivity(problem, solver.function(), solver.quotient)
    except FAILURES as error:
        if solvers:
            probe()
        return LinearCertificate(UNKNOWN, cause=f"the operator is not proved positive, since {error}")
