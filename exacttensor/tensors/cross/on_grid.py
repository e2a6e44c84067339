"""Cross approximation of the entries of a tensor, to a relative error in the Frobenius norm."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.checks import generator, whole
from exacttensor.errors import InputError
from exacttensor.tensors.cross.calls import MAX_CALLS, Calls, calling
from exacttensor.tensors.cross.convergence import (
    MAX_RANK,
    Check,
    Estimate,
    converge,
    read_precision,
    root_mean_square,
)
from exacttensor.tensors.cross.greedy import Entries, GreedyCross
from exacttensor.tensors.tree import DimensionTree

Tensor = TypeVar("Tensor")
CHECKS = 1000
"""The random entries at which an error is estimated."""


def unscaled(values: Scaled) -> Array:
    """Return the values in the working arithmetic; those too small for it are zero."""
    return values.arithmetic.ldexp(values.working, values.exponent)


def interpolate(
    entries: Entries,
    shape: Sequence[int],
    tree: DimensionTree,
    build: Callable[[list[Array]], Tensor],
    tol: float,
    arithmetic: Floating,
    rng: np.random.Generator,
    max_rank: int,
    checks: int = CHECKS,
    starts: Array | None = None,
    calls: Calls | None = None,
) -> tuple[Tensor, float, str]:
    """Return the tensor that `build` makes of the cores, its estimated error, and the reason for a miss."""
    size = math.prod(shape)

    def draw(count: int) -> Array:
        if size <= count:
            return np.indices(shape).reshape(len(shape), -1).T
        return rng.integers(shape, size=(count, len(shape)))

    weights = [np.zeros(length) for length in shape]
    first = draw(16) if starts is None else starts
    cross = GreedyCross(entries, tree, weights, first, arithmetic, rng, max_rank)
    if starts is not None:
        cross.include(starts, np.zeros(len(starts)))

    def check() -> Check:
        tensor: Any = build(cross.cores())
        points = draw(checks)
        values = entries(points)
        with arithmetic.context():
            misses = np.abs(arithmetic.to_float(values - unscaled(tensor.scaled_entries(points))))
        typical = np.hypot.reduce(arithmetic.to_float(values)) / math.sqrt(len(points))
        worst = points[np.argsort(-misses)]
        if not (typical or cross.log_largest > -math.inf or len(points) == size):
            return Check(
                math.inf, worst, 0 * misses, "every entry seen is zero; pass some that are not as start"
            )
        spread = root_mean_square(misses) if len(points) < size else np.hypot.reduce(misses) / math.sqrt(size)
        if (
            spread > tol * typical and cross.log_largest > -math.inf
        ):  # random entries miss a peak, the norm does not
            log_norm = float(tensor.astype(FLOAT64).scaled_norm().log())
            typical = max(typical, math.exp(min(log_norm - math.log(size) / 2, cross.log_largest)))
        return Check(max(spread and spread / (typical or spread), cross.error), worst, 0 * misses)

    error, reason = converge(cross, calls, tol, check, checks, threshold=tol / 10)
    return build(cross.cores()), error, reason


def elementwise(
    function: Callable[..., Any], tensors: Sequence[Any], tol: float | None, max_rank: int, seed: Any
) -> Any:
    """Return the function of tree tensors of one shape, on the tree and in the arithmetic of the first."""
    first = tensors[0]
    tol, arithmetic = read_precision(tol, first.arithmetic, None)
    if not callable(function):
        raise InputError(f"map takes a function of arrays, such as numpy.exp, not {type(function).__name__}")

    def on_entries(indices: Array) -> Any:
        values = [
            arithmetic.export(arithmetic.array(unscaled(one.scaled_entries(indices)))) for one in tensors
        ]
        with np.errstate(all="ignore"):  # a value that is not finite is refused, with its index
            return function(*values)

    limit = whole(max_rank, "max_rank", 1, MAX_RANK)
    with calling(on_entries, "indices", arithmetic, True, MAX_CALLS, None, None) as calls:
        tensor, error, reason = interpolate(
            lambda indices: calls.at(indices, indices.__getitem__),
            first.shape,
            first.tree,
            lambda cores: type(first)(first.tree, cores, arithmetic),
            tol,
            arithmetic,
            generator(seed),
            limit,
            calls=calls,
        )
    Estimate(error, len(calls), not reason, reason).warn(tol, 4)
    return tensor
