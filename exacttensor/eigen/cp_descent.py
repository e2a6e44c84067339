"""Minimising the Rayleigh quotient over CP states with Adam, L-BFGS or gradient descent."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exacttensor.arithmetic import Array, Floating, chosen
from exacttensor.bases.basis import Basis
from exacttensor.checks import one_of
from exacttensor.eigen.cp_quotient import Copies, CPQuotient, cp_operator
from exacttensor.eigen.descent.scaled_coordinates import descent_optimiser, in_scaled_coordinates
from exacttensor.eigen.settings import DESCENT_STEPS
from exacttensor.errors import MismatchError
from exacttensor.functions.cp import CPFunction
from exacttensor.operators.discrete import DiscreteOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.optimize import Optimiser
from exacttensor.optimize.descent import Descent
from exacttensor.optimize.driver import real_floating, run
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.limits import check_entries

METHODS = ("adam", "lbfgs", "gd")


def descend(
    operator: DiscreteOperator,
    start: CPFunction,
    optimiser: Optimiser,
    steps: int,
    copies: Copies | None = None,
    progress: str | None = None,
    interruptible: bool = False,
) -> Descent:
    """Run an optimiser on the coefficients of `start` just as they are; `progress` labels a bar."""
    arithmetic = real_floating(operator.arithmetic, "a descent")
    quotient = CPQuotient(operator, start.rank, copies, steps)
    first = quotient.parameters(start.tensor)
    found = run(quotient, first, optimiser, steps, arithmetic, interruptible=interruptible, label=progress)
    history = map(arithmetic.export, [*found.history, quotient.value(found.parameters)])
    return Descent(
        CPFunction(quotient.tensor(found.parameters), start.bases), tuple(history), found.interrupted
    )


def minimise_cp(
    problem: Problem,
    bases: Sequence[Basis],
    rank: int,
    steps: int = DESCENT_STEPS,
    method: str = "adam",
    arithmetic: Floating | None = None,
    *,
    digits: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    start: CPFunction | None = None,
    progress: bool = False,
) -> Descent:
    """Return a CP state of low Rayleigh quotient, with nothing to tune. Ctrl-C returns the state so far.

    The parameters are coordinates along each variable's own one-dimensional levels, scaled so that all have
    like curvature. They start at the product of ground states, with a different disturbance for each term.
    `start` must be on `bases`; it gains small terms if its rank is below `rank`.
    """
    one_of(method, "method", METHODS)
    arithmetic, dimension = real_floating(chosen(arithmetic, digits), "a descent"), problem.dimension
    check_entries(
        8 * rank * (rank * dimension + sum(basis.size for basis in bases)), arithmetic, "the CP state"
    )
    operator = cp_operator(problem, bases, arithmetic)
    matrices, frames, gaps = in_scaled_coordinates(problem, bases, operator.matrices, arithmetic)
    operator = replace(operator, matrices=tuple(matrices))
    first = _disturbed([basis.size for basis in bases], rank, np.random.default_rng(seed)).astype(arithmetic)
    if start is not None:
        first = _continued(start, bases, frames, first)
    resumes = start is not None
    optimiser = descent_optimiser(
        method, steps, learning_rate, gaps, resumes, slope=min(gaps) / rank, step=0.2 * rank / max(gaps)
    )
    label = method if progress else None
    found = descend(operator, CPFunction(first, bases), optimiser, steps, None, label, True)
    tensor = found.function.tensor.apply(dict(enumerate(frames)))
    return replace(found, function=CPFunction(tensor, bases))


def _disturbed(sizes: Sequence[int], rank: int, generator: np.random.Generator) -> CPTensor:
    """Return unit factors near the first coordinate, such that whole terms overlap by about 0.9 for every d."""
    factors = []
    for size in sizes:
        decay = 0.5 ** np.arange(size)[:, None]
        factor = generator.standard_normal((size, rank)) * decay / (2 * len(sizes)) ** 0.5
        factor[0] = 1
        factors.append(factor / np.linalg.norm(factor, axis=0))
    return CPTensor(factors)


def _continued(
    start: CPFunction, bases: Sequence[Basis], frames: Sequence[Array], fresh: CPTensor
) -> CPTensor:
    """Return `start` in scaled coordinates with balanced factors, plus faint terms from `fresh`."""
    if start.bases != tuple(bases) or start.rank > fresh.rank:
        raise MismatchError(f"the starting state must be on the same bases, with rank at most {fresh.rank}")
    arithmetic = fresh.arithmetic
    given = list(map(arithmetic.solve, frames, start.tensor.astype(arithmetic).arrays))
    lengths = np.array([np.linalg.norm(arithmetic.to_float(factor), axis=0) for factor in given])
    logs = np.log(np.maximum(lengths, 1e-300))
    weights = logs.sum(axis=0) - logs.sum(axis=0).max()
    scales = np.exp(weights / len(given) - logs)
    # The scales of a term multiply to one constant only to float64; its first factor takes up the rest.
    with arithmetic.context():
        exact = arithmetic.array(scales)
        exact[0] = exact[0] * np.prod(exact[:, :1] / exact, axis=0)
        faint = arithmetic.scalar(1e-3 ** (1 / len(given)))
        factors = [
            np.hstack([factor * scale, extra[:, start.rank :] * faint])
            for factor, scale, extra in zip(given, exact, fresh.arrays, strict=True)
        ]
    return CPTensor(factors, arithmetic)
