"""`approximate`: a polynomial tree function from a black box, by cross interpolation on nested points."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.interval import Domain, Interval
from exacttensor.bases.legendre import Legendre
from exacttensor.checks import Seed, generator, whole
from exacttensor.errors import InputError
from exacttensor.functions.black_box.error_estimate import FEWEST_TESTS, RandomTests
from exacttensor.functions.black_box.grid import (
    NodeGrid,
    as_text,
    marginal_squares,
    read_domains,
    read_function,
)
from exacttensor.functions.tree import TreeFunction
from exacttensor.progress import progress_bar
from exacttensor.tensors import arguments
from exacttensor.tensors.cross.calls import BlackBox, Calls, Checkpoint, OutOfCalls, calling
from exacttensor.tensors.cross.convergence import MAX_RANK, BlackBoxResult, Check, converge, read_precision
from exacttensor.tensors.cross.greedy import GreedyCross
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

MAX_DEGREE = 200
FIRST_SIZE = 5
SCOUTING = (1e-2, 1e-4, 1e-6)
"""Tolerances of the cheap first passes, which find the tree."""


@dataclass(frozen=True, repr=False)
class Approximation(BlackBoxResult):
    """A tree function, its estimated relative L² error, and the number of calls that it took."""

    function: TreeFunction

    def __repr__(self) -> str:
        return f"Approximation({self._outcome()})"


def approximate(
    function: BlackBox | str | sympy.Expr,
    domain: Domain | Sequence[Domain],
    dimension: int | None = None,
    *,
    tol: float = 1e-6,
    digits: int | None = None,
    arithmetic: Floating | None = None,
    tree: arguments.TreeLike = "balanced",
    adapt_tree: bool = True,
    max_degree: int = 64,
    max_rank: int = 100,
    max_calls: int = 1_000_000,
    checks: int = 3000,
    vectorised: bool = True,
    executor: Executor | None = None,
    checkpoint: Checkpoint = None,
    random_state: Seed = 0,
    verbose: bool = False,
) -> Approximation:
    """Return a polynomial tree function within the relative L² error `tol` of `function` on a box.

    `function` is a formula, or maps an (n, d) array to n values, or with `vectorised=False` one point to a number.
    `domain` is a pair of ends for each variable, or one pair for all `dimension` of them. A success is confirmed
    at `checks` random points. A miss warns, and returns what was reached. Batches of calls run on `executor`, and
    are kept in the file `checkpoint`.
    """
    function = as_text(function)
    domains = read_domains(domain, dimension, function)
    for variable, one in enumerate(domains):
        if not -math.inf < float(one.start) < float(one.end) < math.inf:
            raise InputError(
                f"the domain of x{variable} needs two distinct, finite ends within the range of float64"
            )
    tol, working = read_precision(tol, arithmetic, digits)
    rng = generator(random_state)
    layout = arguments.tree(tree, len(domains), rng)
    limits = whole(max_degree, "max_degree", 0, MAX_DEGREE) + 1, whole(max_rank, "max_rank", 1, MAX_RANK)
    checks = whole(checks, "checks", FEWEST_TESTS, 50_000_000 // len(domains))
    function, signature = read_function(function, len(domains), working)
    with (
        calling(function, signature, working, vectorised, max_calls, executor, checkpoint) as calls,
        progress_bar("Approximating", None, verbose) as advance,
    ):
        try:
            fit = _Fit(calls, domains, tol, checks, rng, *limits, advance)
            reason = fit.run(layout, adapt_tree and len(domains) > 2)
        except OutOfCalls as shortage:
            raise OutOfCalls(f"{shortage} for even a rough approximation") from None
    result = Approximation(fit.error, len(calls), not reason, reason, _on(fit.best, domains))
    result.warn(tol)
    return result


@cache
def leja_points(count: int) -> Array:
    """Return nested interpolation points inside (−1, 1); each is as far as can be from those before."""
    candidates = np.cos(np.pi * (np.arange(2001) + 0.5) / 2001)
    points, distance = [], np.ones(len(candidates))
    for _ in range(count):
        # The weight keeps the points off the ends, where users' functions tend to be singular.
        points.append(candidates[np.argmax(distance * (1 - candidates**2) ** 0.25)])
        distance *= 2 * np.abs(candidates - points[-1])
    return np.array(points)


def _scales(size: int, arithmetic: Floating) -> Array:
    """Return the factors √(2k + 1) that give Legendre's polynomials a mean square of one."""
    return arithmetic.sqrt(arithmetic.array(2 * np.arange(size) + 1))


@lru_cache(maxsize=64)
def _to_coefficients(size: int, arithmetic: Floating) -> Array:
    """Return the matrix from values at Leja's points to coefficients whose norm is the root mean square."""
    values = arithmetic.array(Legendre(size).evaluate_in(leja_points(size), arithmetic))
    with arithmetic.context():
        return arithmetic.solve(values * _scales(size, arithmetic), arithmetic.eye(size))


def _on(tensor: TreeTensor, domains: Sequence[Any]) -> TreeFunction:
    """Return the function on a box with such coefficients."""
    raw = tensor.apply({j: np.diag(_scales(size, tensor.arithmetic)) for j, size in enumerate(tensor.shape)})  # type: ignore[arg-type]
    return TreeFunction(raw, map(Legendre, tensor.shape, domains))


class _Fit:
    """The black box on [−1, 1]ᵈ, and the `best` coefficients found for it so far, with their `error`."""

    def __init__(
        self,
        calls: Calls,
        domains: Sequence[Interval],
        tol: float,
        checks: int,
        rng: np.random.Generator,
        max_size: int,
        max_rank: int,
        advance: Callable[[str], None],
    ) -> None:
        arithmetic = self.arithmetic = calls.arithmetic
        self.calls, self.tol, self.checks, self.rng, self.advance = calls, tol, checks, rng, advance
        self.max_size, self.max_rank, self.grid = max_size, max_rank, NodeGrid(calls)
        self._ends = arithmetic.array([[one.start, one.end] for one in domains]).T
        self.tests = RandomTests(self._values, arithmetic, len(domains), checks, rng)
        self.sizes = np.full(len(domains), min(FIRST_SIZE, max_size))
        values, self.noise = self.tests.values(FEWEST_TESTS), self.tests.noise()
        size = np.hypot.reduce(values) or 1.0
        self.relative_noise = self.noise * math.sqrt(len(values)) / size
        # A large constant must not use up the tolerance and leave nothing of the variation.
        self.variation = min(10 * np.hypot.reduce(values - values.mean()) / size, 1) or 1.0
        self.error, self.tested, self._best_tested = math.inf, FEWEST_TESTS, 0

    def _in_box(self, points: Array, variable: int | slice = slice(None)) -> Array:
        start, end = self._ends[:, variable]
        with self.arithmetic.context():
            return self.arithmetic.settle(
                (start / 2 + end / 2) + (end / 2 - start / 2) * self.arithmetic.array(points)
            )

    def _values(self, points: Array) -> Array:
        return self.grid.at(self._in_box(points))

    def _use_sizes(self) -> list[Array]:
        """Hand the points to the grid, and return the weight of each: the root of the length that it stands for."""
        self.grid.use([self._in_box(leja_points(size), variable) for variable, size in enumerate(self.sizes)])
        return [np.log(1 - leja_points(size) ** 2) / 4 for size in self.sizes]

    def run(self, tree: DimensionTree, adapt_tree: bool) -> str:
        """Scout for a tree, and then go to the tolerance on it. Return the reason if that is missed."""
        goal = min(self.tol, max(self.tol * self.variation, 100 * float(self.arithmetic.epsilon)))
        goal = max(goal, 10 * self.relative_noise)
        levels = [level * self.variation for level in SCOUTING if level * self.variation > 30 * goal]
        self._start(tree)
        try:
            for scouted, level in enumerate(levels if adapt_tree else ()):
                if self._converge(level, FEWEST_TESTS):
                    break
                better = self.best.astype(FLOAT64).search_tree(level, max_moves=2000).tree
                if better != self.cross.tree:
                    self._start(better)
                elif scouted:
                    break
            reason = self._converge(goal, self.checks if goal <= self.tol else FEWEST_TESTS)
        except OutOfCalls as shortage:
            reason = str(shortage)
        if self.error == math.inf:
            raise OutOfCalls(f"max_calls={self.calls.limit:,} is too few")
        if self.error > self.tol:
            noisy = 10 * self.relative_noise > self.tol
            return f"the function's values have noise of about {self.noise:.1g}" if noisy else reason
        if self.tested < self.checks:
            return f"max_calls left room for only {self.tested:,} of the {self.checks:,} checks"
        if not np.ptp(self.tests.values(self.checks)):
            return f"the function has one value at all {self.checks:,} checks; it is constant, or an event is rarer"
        return ""

    def _start(self, tree: DimensionTree) -> None:
        largest = np.argsort(-np.abs(self.tests.values(FEWEST_TESTS)))[:2]
        starts = np.vstack([np.zeros(len(self.sizes), np.intp), self._nearest(self.tests.points[largest])])
        self.cross = GreedyCross(
            self.grid,
            tree,
            self._use_sizes(),
            starts,
            self.arithmetic,
            self.rng,
            self.max_rank,
            3 * self.noise,
        )

    def _nearest(self, points: Array) -> Array:
        pairs = zip(self.sizes, points.T, strict=True)
        return np.column_stack(
            [np.abs(column[:, None] - leja_points(size)).argmin(axis=1) for size, column in pairs]
        )

    def _coefficients(self) -> TreeTensor:
        values = TreeTensor(self.cross.tree, self.cross.cores(), self.arithmetic)
        return values.apply(
            {j: _to_coefficients(size, self.arithmetic) for j, size in enumerate(values.shape)}
        )

    def _converge(self, level: float, checks: int) -> str:
        self._is_coarse, self._is_capped, self._last_error = False, False, math.inf
        self._share = max(
            level / 4 / math.sqrt(len(self.sizes)),
            3 * self.relative_noise,
            4 * float(self.arithmetic.epsilon),
        )
        return converge(self.cross, self.calls, level, lambda: self._check(level, checks), 0, self._resolve)[
            1
        ]

    def _resolve(self) -> bool:
        """Add points where the last coefficients matter, or everywhere if the grid cannot see an error."""
        tails = np.array([squares[-2:].sum() for squares in marginal_squares(self._coefficients())])
        more = np.where(
            self._is_coarse, self.sizes // 2, np.maximum(self.sizes // 4, 2) * (tails > self._share**2)
        )
        sizes, self._is_coarse = np.minimum(self.sizes + more, self.max_size), False
        self._is_capped = bool((self.sizes + more > sizes).any())
        if (sizes == self.sizes).all():
            return False
        self.sizes = sizes
        self.cross.extend(self._use_sizes())
        return True

    def _check(self, level: float, checks: int) -> Check:
        tensor = self._coefficients()
        needed = [
            int(np.count_nonzero(np.cumsum(squares[::-1]) > (self._share / 2) ** 2)) or 1
            for squares in marginal_squares(tensor)
        ]
        tensor = tensor.picked({j: np.arange(size) for j, size in enumerate(needed)}).truncate(level / 10)
        function = _on(tensor, [(-1, 1)] * len(needed))

        def approximant(points: Array) -> Array:
            return function.scaled(points).unscaled()

        error, worst = self.tests.error(approximant, self.tested)
        if error <= level or len(self.calls) > 10 * self.tested:
            wanted = checks if error <= level else min(len(self.calls) // 10, checks)
            self.tested = max(self.tested, min(wanted, self.tested + self.calls.limit - len(self.calls)))
            error, worst = self.tests.error(approximant, self.tested)
        self.advance(f"{len(self.calls):,} calls, error {error:.2g}")
        if error < self.error or self.tested > self._best_tested:
            self.best, self.error, self._best_tested = tensor, error, self.tested
        has_stalled = error > max(self._last_error / 2, 30 * self.cross.error)
        suspects, self._last_error = self._nearest(worst), error
        if error <= level:
            return Check(error, suspects)
        on_grid = np.column_stack([leja_points(self.max_size)[column] for column in suspects.T])
        is_unseen = (
            self.tests.misses(approximant, on_grid).max() < self.tests.misses(approximant, worst).max() / 4
        )
        self._is_coarse = (is_unseen or has_stalled) and self.sizes.min() < self.max_size
        obstacle = ""
        if (is_unseen or self._is_capped) and has_stalled and not self._is_coarse:
            obstacle = (
                f"max_degree={self.max_size - 1} is too low; "
                "the function may be not smooth, or have a rare event"
            )
        return Check(error, suspects, obstacle, self._is_coarse)
