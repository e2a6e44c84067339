"""A state's Rayleigh quotient with the exact matrices and with the working ones, both enclosed."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from flint import arb

from exacttensor.arithmetic import Arithmetic, Array, Balls
from exacttensor.certify.check.forms import States
from exacttensor.certify.ritz import rayleigh_ritz
from exacttensor.errors import SingularError
from exacttensor.experiments.assemblies import Matrices, working_operator
from exacttensor.experiments.precision.reference import Level
from exacttensor.experiments.precision.rounding import EnclosedQuotient, Rounding
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.tree import DimensionTree

GUARD_DIGITS = 12
_ATTEMPTS = 8


class Quotients(NamedTuple):
    """`rounding` is known for a CP state only."""

    exact: Level
    working: Level
    rounding: Rounding | None


def quotients(problem: Problem, state: States, used: Matrices | None, bits: int, digits: int) -> Quotients:
    """Return both quotients to `digits` digits, and what a contraction at `bits` bits can add to them."""
    if isinstance(state, CPFunction):
        found = _of_cp(problem, state, used, bits, digits)
    else:
        found = _of_tree(problem, state, used, digits)
    if found is None:
        raise SingularError("the state has norm zero, so it has no Rayleigh quotient")
    return found


def rounding_reach(problem: Problem, state: States, used: Matrices | None, bits: int, energy: Any) -> arb:
    """Return how far rounding can take a contraction with the working matrices from its exact value.

    For a CP state this is a bound. A tree has none, so half of the digits are allowed for.
    """
    balls = Balls(math.ceil(bits * math.log10(2)) + 2 * GUARD_DIGITS)
    with balls.context():
        if not isinstance(state, CPFunction):
            return (abs(balls.scalar(energy)) + problem.dimension) * arb(2) ** (-bits // 2)
        operator = problem.operator(DimensionTree.balanced(problem.dimension))
        matrices = discretise(operator, state.bases, balls)
        if used is not None:
            matrices = working_operator(matrices, operator, state.bases, used)
        quotient = EnclosedQuotient(matrices, _in_balls(state.tensor.arrays, state.arithmetic, balls))
        bound = quotient.rounding(operator, state.bases, bits, inexact=used is not None).bound
        return arb.pos_inf() if bound is None else bound


def _ever_finer(digits: int) -> Iterator[Balls]:
    """Cancelling terms, wild matrices and long chains all widen the balls."""
    return (Balls((digits + GUARD_DIGITS) << attempt) for attempt in range(_ATTEMPTS))


def _is_tight(value: arb, problem: Problem, balls: Balls, digits: int) -> bool:
    with balls.context():
        scale = abs(value.mid()) + balls.scalar(problem.kinetics[0])
        return bool(value.rad() < scale * arb(10) ** -digits)


def _in_balls(arrays: Sequence[Array], arithmetic: Arithmetic, balls: Balls) -> list[Array]:
    """Return the arrays in balls, with equal ones as the same object."""
    keys = [(array.shape, array.tobytes()) for array in arrays]
    distinct = dict(zip(keys, arrays, strict=True))
    entered = {key: balls.array(arithmetic.settle(array)) for key, array in distinct.items()}
    return [entered[key] for key in keys]


def _of_cp(
    problem: Problem, state: CPFunction, used: Matrices | None, bits: int, digits: int
) -> Quotients | None:
    operator = problem.operator(DimensionTree.balanced(problem.dimension))
    for balls in _ever_finer(digits):
        exact = discretise(operator, state.bases, balls)
        quotient = EnclosedQuotient(exact, _in_balls(state.tensor.arrays, state.arithmetic, balls))
        values = [quotient.value] * 2
        if used is not None:
            values[1] = quotient.with_matrices(working_operator(exact, operator, state.bases, used).matrices)
        if all(_is_tight(value, problem, balls, digits) for value in values):
            return Quotients(
                Level.of(values[0]), Level.of(values[1]), quotient.rounding(operator, state.bases, bits)
            )
    return None


def _of_tree(problem: Problem, state: TreeFunction, used: Matrices | None, digits: int) -> Quotients | None:
    operator = problem.operator(state.tree)
    exact = Level.of(rayleigh_ritz(problem, state, math.ceil(digits * math.log2(10))).values[0])
    if used is None:
        return Quotients(exact, exact, None)
    for balls in _ever_finer(digits):
        working = working_operator(discretise(operator, state.bases, balls), operator, state.bases, used)
        with balls.context():
            cores = _in_balls(state.tensor.arrays, state.arithmetic, balls)
            norm, energy = Contraction(working).upward(cores, rescale=False)[0][-1].flat
            value = energy / norm
        if _is_tight(value, problem, balls, digits):
            return Quotients(exact, Level.of(value), None)
    return None
