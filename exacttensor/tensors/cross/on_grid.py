"""Cross approximation of the entries of a tensor, to a relative error in the Frobenius norm."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.checks import generator, whole
from exacttensor.errors import InputError
from exacttensor.tensors.cross.calls import MAX_CALLS, Calls, calling
from exacttensor.tensors.cross.convergence import (
    MAX_RANK,
    BlackBoxResult,
    Check,
    converge,
    read_precision,
    root_mean_square,
)
from exacttensor.tensors.cross.greedy import Entries, GreedyCross
from exacttensor.tensors.extrema import beam
from exacttensor.tensors.tree import DimensionTree

Tensor = TypeVar("Tensor")
CHECKS = 1000
"""The random entries at which an error is estimated."""


def interpolate(
    entries: Entries,
    calls: Calls,
    shape: Sequence[int],
    tree: DimensionTree,
    build: Callable[[list[Array]], Tensor],
    tol: float,
    arithmetic: Floating,
    rng: np.random.Generator,
    max_rank: int,
    checks: int = CHECKS,
    starts: Array | None = None,
    probes: Array | None = None,
) -> tuple[Tensor, float, str]:
    """Return the tensor that `build` makes of the cores, its estimated error, and the reason for a miss.

    The search begins at `starts`. Every check includes `probes`, the diagonal and some corners: single entries
    that matter are often among those, and random ones would miss them.
    """
    size, last = math.prod(shape), np.array(shape) - 1
    shares = np.vstack(
        [np.linspace(0, 1, 17)[:, None].repeat(len(shape), 1), rng.integers(2, size=(16, len(shape)))]
    )
    special = np.vstack(
        [np.round(shares * last).astype(np.intp), *(one for one in (starts, probes) if one is not None)]
    )
    first = np.vstack([special, rng.integers(shape, size=(16, len(shape)))]) if starts is None else starts
    cross = GreedyCross(
        entries, tree, [np.zeros(length) for length in shape], first, arithmetic, rng, max_rank
    )
    for start in () if starts is None else starts:
        cross.interpolate_at(start)

    checked: list[Tensor] = []

    def check() -> Check:
        checked[:] = [build(cross.cores())]
        is_whole = size <= checks
        drawn = (
            np.indices(shape).reshape(len(shape), -1).T
            if is_whole
            else rng.integers(shape, size=(checks, len(shape)))
        )
        points, tensor = np.vstack([drawn, special]), cast("Any", checked[0])
        values = entries(points)
        with arithmetic.context():
            misses = np.abs(arithmetic.to_float(values - tensor.scaled_entries(points).unscaled()))
        # Errors and norms are per entry. Random entries miss a peak, which the interpolant's norm has.
        share, count = math.exp(-math.log(size) / 2), len(drawn)
        sampled = np.hypot.reduce(arithmetic.to_float(values[:count])) / math.sqrt(count)
        norm = max(sampled, math.exp(cross.log_norm - math.log(size) / 2))
        spread = np.hypot.reduce(misses[:count]) * share if is_whole else root_mean_square(misses[:count])
        spread, worst = max(spread, misses.max() * share), points[np.argsort(-misses)[:2]]
        if not (norm or spread or is_whole):
            return Check(math.inf, worst, "every entry seen is zero; pass some that are not as start")
        return Check(max(spread and spread / (norm or spread), cross.error), worst)

    error, reason = converge(cross, calls, tol, check, checks)
    return checked[0], error, reason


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
            arithmetic.export(arithmetic.array(one.scaled_entries(indices).unscaled())) for one in tensors
        ]
        with np.errstate(all="ignore"):  # a value that is not finite is refused, with its index
            return function(*values)

    limit = whole(max_rank, "max_rank", 1, MAX_RANK)
    with calling(on_entries, "indices", arithmetic, True, MAX_CALLS, None, None) as calls:
        tensor, error, reason = interpolate(
            lambda indices: calls.at(indices, indices.__getitem__),
            calls,
            first.shape,
            first.tree,
            lambda cores: type(first)(first.tree, cores, arithmetic),
            tol,
            arithmetic,
            generator(seed),
            limit,
            probes=np.vstack(list(map(_extremes, tensors))),
        )
    BlackBoxResult(error, len(calls), not reason, reason).warn(tol, 4)
    return tensor


def _extremes(tensor: Any) -> Array:
    """Return the indices of a large and a small entry, where a function of it may do what it does nowhere else."""
    *cores, root = tensor.astype(FLOAT64).orthogonalised().arrays
    return np.array([beam(tensor.tree, [*cores, sign * root], 4)[0] for sign in (1, -1)])
