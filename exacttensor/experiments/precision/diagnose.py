"""`diagnose` and `digits_needed`."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any, SupportsFloat

from flint import arb, fmpq
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64, RATIONALS, Balls, Floating, floating
from exacttensor.arithmetic.bounds import upper_bound
from exacttensor.arithmetic.digits.base import to_mpf
from exacttensor.arithmetic.interface import FLOAT_DIGITS
from exacttensor.arithmetic.precision import isolated
from exacttensor.bases.arguments import MAX_SIZE
from exacttensor.bases.assembly import monomial_condition
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.domains import require_form_domain
from exacttensor.certify.check.forms import States
from exacttensor.checks import one_of, whole
from exacttensor.eigen.report import Eigenfunctions
from exacttensor.eigen.result import EigenResult
from exacttensor.errors import InputError
from exacttensor.experiments.assemblies import ASSEMBLIES, Assembled, Matrices, effective_bits
from exacttensor.experiments.precision import reference, user_arrays
from exacttensor.experiments.precision.diagnosis import (
    CAUSES,
    DEFAULT_ACCURACY,
    EXTRA_DIGITS,
    Diagnosis,
    Part,
    working_digits,
)
from exacttensor.experiments.precision.forecast import SAFETY, Forecast
from exacttensor.experiments.precision.minimisers import product_state, working_loss
from exacttensor.experiments.precision.quotients import quotients, rounding_reach
from exacttensor.experiments.precision.reference import Level
from exacttensor.experiments.precision.rounding import Rounding
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tensor_function import one_each
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.parameters import reading
from exacttensor.operators.problem.problem import Problem

CANCELLING = 10
"""Terms cancel when the sum of their overlaps' sizes is this many times the norm, which costs a digit."""

_MERGED = "No matrices were given, so their errors are counted under the contraction."
_BLAMED = (
    "No matrices were given. The loss is further from the exact quotient than rounding can take it, so the "
    "matrices are blamed; or else the coefficients belong to another basis or another step."
)
_UNEXPLAINED = (
    "The loss is further from the quotient with these matrices than rounding can take it. It may lack a term, "
    "have been cut to fewer digits, or belong to other coefficients, another basis or another problem."
)


@isolated
def diagnose(
    problem: Problem | EigenResult,
    state: Eigenfunctions | ArrayLike | None = None,
    loss: SupportsFloat | str | None = None,
    *,
    bases: Basis | Sequence[Basis] | None = None,
    matrices: Mapping[str, ArrayLike] | None = None,
    assembly: str | None = None,
    digits: int | None = None,
    whole_space: bool = False,
) -> Diagnosis:
    """Split `loss − true eigenvalue` into signed parts, and name what took the loss below the minimum.

    `state` is a CP or tree function, or coefficients of shape (d, size, rank) from numpy or PyTorch in `bases`
    (on a Dirichlet box, the paper's by default). A result of `solve` can stand for the first three arguments.
    Without `loss`, it is computed here, in `digits` digits or a function's own, or else in float64.
    Either `matrices` holds those that gave the loss (see `GivenMatrices`),
    or `assembly` names how to form them. The precision is that of the arrays unless `digits` is given.
    With `whole_space`, the box is taken as a truncation, and the true eigenvalue is the whole space's.
    """
    if isinstance(problem, EigenResult) and state is None:
        state, loss = problem.states[0], problem.losses[0] if loss is None else loss
        problem = problem.problem
        assembly = assembly or (None if matrices else "exact")
    if not isinstance(problem, Problem):
        raise InputError(f"diagnose takes a Problem or the result of a solve, not {type(problem).__name__}")
    problem.require_schrodinger("diagnose")
    if matrices is not None and (assembly is not None or loss is None):
        raise InputError("with your own matrices, give the loss that you saw, and no assembly")
    if assembly is not None:
        one_of(assembly, "assembly", ASSEMBLIES)
    function, arithmetic = _read_state(problem, state, bases, digits)
    bits = effective_bits(arithmetic)
    used: Matrices | None = None
    is_given = loss is not None
    if not is_given:
        used = Assembled(assembly or "exact", arithmetic)
        if function.arithmetic != arithmetic:
            function = function.astype(arithmetic)
        loss = working_loss(problem, function, used)
    else:
        if matrices is not None:
            used = user_arrays.GivenMatrices(matrices, problem, function.bases, bits)
        elif assembly is not None:
            used = Assembled(assembly, arithmetic)
        bits = min(user_arrays.narrowest_bits(part, bits) for part in (state, loss))
    with reading("loss"):
        seen = RATIONALS.scalar(user_arrays.plain(loss))
    untruncated = reference.on_whole_space(problem) if whole_space else None
    return _diagnosis(problem, untruncated, function, seen, used, bits, is_given)


@isolated
def digits_needed(
    problem: Problem,
    size: int,
    accuracy: SupportsFloat | str = DEFAULT_ACCURACY,
    assembly: str = "exact",
    absolute: bool = False,
) -> int:
    """Estimate the digits that keep the minimised loss within `accuracy` of the minimum of its space.

    The accuracy is relative unless `absolute`. Nothing is run at those digits: the matrices are assembled once,
    in float64, and their errors scaled.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"digits_needed takes a Problem, not {type(problem).__name__}")
    bases = reference.study_bases(problem, whole(size, "size", 1, MAX_SIZE))
    state = product_state(problem, bases, Assembled("exact", FLOAT64))
    exact, _, rounding = quotients(problem, state, None, FLOAT64.bits, FLOAT_DIGITS)
    assert rounding is not None
    used = Assembled(one_of(assembly, "assembly", ASSEMBLIES), FLOAT64)
    return Forecast(problem, bases, used, rounding.typical, exact.value).digits(accuracy, absolute)


def _read_state(problem: Problem, state: Any, bases: Any, digits: int | None) -> tuple[States, Floating]:
    arithmetic = floating(digits, "mpmath")
    if isinstance(state, CPFunction | TreeFunction):
        if bases is not None:
            raise InputError("a function holds its own bases; pass bases only with arrays")
        if isinstance(state, TreeFunction) and state.tensor.outputs != 1:
            raise InputError("diagnose one state at a time, such as function.output(0)")
        if digits is None and isinstance(state.arithmetic, Floating):
            arithmetic = state.arithmetic
    else:
        tensor = user_arrays.read_coefficients(state, problem.dimension)
        chosen = (
            reference.box_bases(problem, tensor.shape)
            if bases is None
            else one_each(bases, problem.dimension)
        )
        state = CPFunction(tensor, chosen)
    require_form_domain(problem, state.bases)
    return state, arithmetic


def _diagnosis(
    problem: Problem,
    untruncated: Problem | None,
    state: States,
    loss: fmpq,
    used: Matrices | None,
    bits: int,
    is_given: bool,
) -> Diagnosis:
    shown = working_digits(bits) + EXTRA_DIGITS
    fine = -(-(shown + 5) // 10) * 10  # round numbers let the cells of a sweep share their levels
    exact, working, rounding = quotients(problem, state, used, bits, fine)
    minimum = reference.minimum_level(problem, state.bases, fine).at_most(exact)
    own = reference.true_level(problem, fine)
    own = own and own.at_most(minimum)
    true = own if untruncated is None else reference.true_level(untruncated, fine)
    true = true and own and true.at_most(own)

    notes = [] if true else ["The operator is unbounded below, so it has no true lowest eigenvalue."]
    bound = None if rounding is None or rounding.bound is None else RATIONALS.scalar(rounding.bound)
    gap = abs(loss - working.value)
    suspect = is_given and (bound is None or gap > bound)
    unexplained = suspect and arb(gap) > rounding_reach(problem, state, used, bits, working.value)
    if used is None:
        working = Level(loss if unexplained else exact.value, None, loss)
        notes.append(_BLAMED if unexplained else _MERGED)

    # Each part is the step from the level before it to its own.
    levels = {"true": true, "domain": own, "basis": minimum, "optimisation": exact, "assembly": working}
    quantum = fmpq(10) ** (_decade(minimum.value, problem) + 1 - fine)
    points = {name: _point(level, quantum, loss) for name, level in levels.items() if level is not None}
    if unexplained and used is not None:
        points["contraction"] = Part(points["assembly"].value, None)
        points["unexplained"] = Part(RATIONALS.export(loss), None)
        notes.append(_UNEXPLAINED)
    else:
        points["contraction"] = Part(RATIONALS.export(loss), Fraction(0))
    parts = {name: _difference(high, low) for (_, low), (name, high) in pairwise(points.items())}
    if true and untruncated is None:
        parts["domain"] = Part(Fraction(0), Fraction(0))

    conditions = _conditions(state.bases, rounding)
    below = minimum.exceeds(loss)
    cause = (
        min((name for name in parts if name in CAUSES), key=lambda name: parts[name].value) if below else None
    )
    if cause == "contraction" and (conditions["cancellation"] or 1) > CANCELLING:
        cause = "cancellation"
    if rounding is None:  # a tree has no bound, so the error seen stands in for the typical one
        typical = (
            arb(abs(loss - working.value) * 2**bits)
            + abs(arb(exact.value)) * len(state.bases) ** 0.5 * SAFETY
        )
    else:
        typical = rounding.typical
    return Diagnosis(
        loss=RATIONALS.export(loss),
        upper_bound=upper_bound(exact.upper, shown),
        galerkin_minimum=points["basis"],
        true_eigenvalue=points.get("true"),
        parts=parts,
        below_minimum=below,
        below_true=None if true is None else true.exceeds(loss),
        cause=cause,
        conditions=conditions,
        rounding_bound=None if bound is None else upper_bound(bound, 3),
        bits=bits,
        notes=tuple(notes),
        forecast=Forecast(problem, state.bases, used, typical, minimum.value),
    )


def _conditions(bases: Sequence[Basis], rounding: Rounding | None) -> dict[str, Any]:
    """Return the largest condition number of each kind as an `mpf`, since some leave the range of a float."""
    numbers = {
        "gram": max(map(_gram_condition, set(bases))),
        "monomial": max(filter(None, map(monomial_condition, set(bases))), default=None),
        "cancellation": rounding and rounding.cancellation,
    }
    return {name: None if value is None else to_mpf(value) for name, value in numbers.items()}


def _decade(energy: fmpq, problem: Problem) -> int:
    """Return the decimal exponent of an energy, or of the kinetic constant if the energy is near zero."""
    scale = arb(abs(energy)) + Balls(15).scalar(problem.kinetics[0]) / 10**6
    return math.floor(float(scale.log()) / math.log(10))


def _point(level: Level, quantum: fmpq, loss: fmpq) -> Part:
    """Return a level on a decimal grid, which drops the noise in a ball's midpoint. The loss stays as it is."""
    value = loss if level.value == loss else (level.value / quantum + fmpq(1, 2)).floor() * quantum
    if level.lower is None:
        return Part(RATIONALS.export(value), None)
    radius = max(level.upper - value, value - level.lower)
    return Part(RATIONALS.export(value), RATIONALS.export((radius / quantum).ceil() * quantum))


def _difference(high: Part, low: Part) -> Part:
    return Part(
        high.value - low.value,
        None if high.radius is None or low.radius is None else high.radius + low.radius,
    )


@lru_cache(maxsize=64)
def _gram_condition(basis: Basis) -> arb:
    """Return the ratio of the Gram matrix's extreme eigenvalues, with as many digits as the smallest needs."""
    work, digits = floating(), 15
    while True:
        values = Balls(15).array(work.eigh(basis.gram().rounded_in(work))[0])
        if values[0] > values[-1] * arb(10) ** (4 - digits):
            return (values[-1] / values[0]).mid()
        digits *= 3
        work = floating(digits)
