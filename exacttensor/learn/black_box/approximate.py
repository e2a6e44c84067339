"""Approximating a function that can only be called, to a tolerance."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import norm

from exacttensor.bases.interval import listed_domains
from exacttensor.bases.legendre import Legendre
from exacttensor.checks import generator, whole
from exacttensor.errors import InputError, ToleranceWarning
from exacttensor.functions.tree import TreeFunction
from exacttensor.learn.black_box.error_estimate import FEWEST_TESTS, Tests
from exacttensor.learn.black_box.evaluations import Evaluations, OutOfCalls
from exacttensor.learn.black_box.pca import PrincipalComponents
from exacttensor.learn.inputs.polynomials import MAX_DEGREE, MAX_VARIABLES, float_ends, legendre_scales
from exacttensor.learn.inputs.settings import given_domains
from exacttensor.optimize.progress import progress_bar
from exacttensor.tensors import arguments
from exacttensor.tensors.tree_tensor import TreeTensor

_SCOUTING = (1e-2, 1e-3, 1e-4, 1e-5, 1e-7)
"""Tolerances of the cheap first passes, which find the tree and leave something to return."""
_RETRIES = 3
_MOST_ENTRIES = 50_000_000
_FINEST = 2e-15


@dataclass(frozen=True, repr=False)
class Approximation:
    """A tree function, its estimated relative L² error, and the number of calls that it took."""

    function: TreeFunction
    error: float
    calls: int
    converged: bool
    reason: str = ""
    """Why the tolerance was missed."""

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else f"not converged: {self.reason}"
        return f"Approximation(estimated error {self.error:.2g}, {self.calls:,} calls, {outcome})"


def approximate(
    function: Callable[..., Any],
    domain: Any,
    dimension: int | None = None,
    *,
    tol: float = 1e-6,
    tree: Any = "balanced",
    adapt_tree: bool = True,
    max_degree: int = 64,
    max_rank: int = 100,
    max_calls: int = 1_000_000,
    checks: int = 3000,
    vectorised: bool = True,
    random_state: Any = None,
    verbose: bool = False,
) -> Approximation:
    """Return a polynomial tree function within the relative L² error `tol` of `function` on a box.

    `function` maps an (n, d) array to n values, or with `vectorised=False` one point to a number.
    `domain` is a pair of ends for each variable, or one pair for all `dimension` of them. The error is
    estimated at random points: a tenth of the calls or 200, and `checks` or more before a success is
    reported. A miss warns, and returns the best pass.
    """
    if dimension is None and listed_domains(domain) is None:
        raise InputError("give a pair of ends for each variable, or one pair and the dimension")
    dimension = whole(len(domain) if dimension is None else dimension, "dimension", 1, MAX_VARIABLES)
    intervals = given_domains(domain, range(dimension))
    ends = np.array([float_ends(one, f"x{j}") for j, one in enumerate(intervals)])
    if not (isinstance(tol, Real) and 0 < tol < 1):
        raise InputError(f"tol must lie between 0 and 1, not {tol!r}")
    rng = generator(random_state)
    shape = arguments.tree(tree, dimension, rng)
    limits = whole(max_degree, "max_degree", 0, MAX_DEGREE) + 1, whole(max_rank, "max_rank", 1, 1000)
    evaluations = Evaluations(function, ends, vectorised, whole(max_calls, "max_calls", 1))
    # The arcsine law visits the corners, where the last channels of a function live.
    frozen = np.cos(rng.uniform(0, np.pi, (4 * max_rank + 10, dimension)))
    tests = Tests(evaluations, whole(checks, "checks", FEWEST_TESTS, _MOST_ENTRIES // dimension), rng)

    best, lowest = None, math.inf
    reason = (
        "finer passes did not help; the function may be not smooth, have a rare event, or need a higher limit"
    )
    with progress_bar("Approximating", None, verbose) as advance:
        try:
            values, noise = evaluations(tests.points[:FEWEST_TESTS]), evaluations.noise(tests.points[:2])
            if 10 * noise > tol * norm(values) / math.sqrt(len(values)):
                reason = f"the function's values have noise of about {noise:.1g}"
            # A large constant must not use up the tolerance and leave nothing of the variation.
            variation = min(10 * norm(values - values.mean()) / (norm(values) or 1.0), 1) or 1.0
            goal = min(tol, max(tol * variation, 10 * _FINEST))
            passes = [(level * variation, 2) for level in _SCOUTING if level * variation > 30 * goal]
            passes += [(goal / 10**retry, 2 + 2 * retry) for retry in range(_RETRIES + 1)]
            while passes:
                level, spare = passes.pop(0)
                share = max(level / (3 * math.sqrt(len(shape))), _FINEST)
                tensor = PrincipalComponents(evaluations, frozen, share, spare, *limits, noise)(shape)
                error = tests.error(_on(tensor, [(-1, 1)] * dimension), tol)
                if best is not None:  # on the same points, which may have grown
                    lowest = tests.error(_on(best, [(-1, 1)] * dimension), tol)
                advance(f"{evaluations.calls:,} calls, error {error:.2g}")
                stalled = level < goal / 30 and error > lowest / 2
                best, lowest = (tensor, error) if error < lowest else (best, lowest)
                if error <= goal / 3 or stalled:
                    break
                if adapt_tree and dimension > 2:
                    shape = tensor.search_tree(min(max(error, level / 3), 0.3), max_moves=2000).tree
                if shape == tensor.tree and level < _SCOUTING[0] * variation:
                    passes = [(level, spare) for level, spare in passes if level <= goal]
        except OutOfCalls as shortage:
            if best is None:
                raise OutOfCalls(f"{shortage} for even a rough approximation") from None
            reason = str(shortage)
    assert best is not None
    doubt = tests.doubt() if lowest <= tol else None
    converged, reason = lowest <= tol and not doubt, doubt or reason
    if not converged:
        outcome = "is not confirmed" if doubt else f"was not met, the error is {lowest:.2g}"
        warnings.warn(f"tol={tol:g} {outcome}: {reason}", ToleranceWarning, 2)
    return Approximation(
        _on(best, intervals), lowest, evaluations.calls, converged, "" if converged else reason
    )


def _on(tensor: TreeTensor, intervals: Any) -> TreeFunction:
    """Return the function on a box whose coefficients on `unit_legendre` are `tensor`."""
    raw = tensor.apply({j: np.diag(legendre_scales(size)) for j, size in enumerate(tensor.shape)})
    return TreeFunction(raw, map(Legendre, tensor.shape, intervals))
