"""`integrate`: the integral of a function of many variables, by cross interpolation on adaptive rules."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64, Array, Floating, Scalar
from exacttensor.arithmetic.scaled import plain
from exacttensor.arithmetic.text import decimal
from exacttensor.bases.interval import Domain, Interval
from exacttensor.checks import Seed, generator, positive, whole
from exacttensor.functions.black_box.grid import (
    NodeGrid,
    as_text,
    marginal_squares,
    read_domains,
    read_function,
)
from exacttensor.functions.black_box.panels import AdaptiveRule
from exacttensor.functions.black_box.peaks import Peaks
from exacttensor.tensors import arguments
from exacttensor.tensors.cross.calls import MAX_CALLS, BlackBox, Calls, Checkpoint, calling
from exacttensor.tensors.cross.convergence import MAX_RANK, BlackBoxResult, Check, converge, read_precision
from exacttensor.tensors.cross.greedy import ROUNDINGS, GreedyCross
from exacttensor.tensors.cross.pivots import log_sizes
from exacttensor.tensors.messages import Samples
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

CHECKS = 500
"""The random nodes at which the error of the interpolant is estimated; four times as many where they are cheap."""


@dataclass(frozen=True, repr=False)
class Integral(BlackBoxResult):
    """An integral's `value`, an estimate of its absolute `error`, and the calls that it took."""

    value: Scalar
    rank: int
    nodes: tuple[int, ...]
    """The number of nodes that each variable has had."""

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        return f"Integral({self.value}, {self._outcome()})"

    def __str__(self) -> str:
        return f"{self.value} ({self._outcome()})"

    def to_json(self) -> dict[str, Any]:
        error = self.error if math.isfinite(self.error) else None
        value = decimal(self.value, getattr(self.value, "digits", None))
        return {"value": value} | vars(self) | {"value": value, "error": error, "nodes": list(self.nodes)}


def integrate(
    function: BlackBox | str | sympy.Expr,
    domain: Domain | Sequence[Domain],
    dimension: int | None = None,
    *,
    tol: float | None = None,
    atol: float = 0.0,
    points: ArrayLike | None = None,
    digits: int | None = None,
    arithmetic: Floating | None = None,
    tree: arguments.TreeLike = None,
    max_rank: int = 100,
    max_calls: int = MAX_CALLS,
    vectorised: bool = True,
    executor: Executor | None = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
) -> Integral:
    """Return the integral of `function` over a product of intervals, to the relative error `tol` or to `atol`.

    `function` is a formula, or maps an (n, d) array of points to n values, or with `vectorised=False` one point to
    a number. At N digits the points keep their digits under numpy's operators. `domain` is a pair of ends, "line"
    or "half-line": one for each variable, or one for all `dimension` of them. The function may be singular at the
    ends, where it is never called. `points` (n, d) lists places of narrow peaks, and each of their coordinates is
    an end too; a formula gives its own. Batches of calls run on `executor`, and are kept in the file `checkpoint`.
    """
    function = as_text(function)
    domains = read_domains(domain, dimension, function)
    tol, working = read_precision(tol, arithmetic, digits)
    rng = generator(seed)
    layout, atol = arguments.tree(tree, len(domains), rng), positive(atol, "atol", or_zero=True)
    max_rank = whole(max_rank, "max_rank", 1, MAX_RANK)
    function, signature = read_function(function, len(domains), working)
    peaks = Peaks.of(function, points, len(domains), working)
    with calling(function, signature, working, vectorised, max_calls, executor, checkpoint) as calls:
        run = _Cubature(calls, domains, peaks, layout, tol, atol, rng, max_rank)
        reason = converge(run.cross, calls, tol, run.check, 4 * CHECKS, run.resolve)[1]
    error, total, exponent = run.best
    value, nodes = plain(total, exponent, working), tuple(len(rule.nodes) for rule in run.rules)
    with np.errstate(over="ignore"):
        result = Integral(float(np.exp2(error)), len(calls), not reason, reason, value, run.cross.rank, nodes)
    result.warn(tol)
    return result


class _Round(NamedTuple):
    """An integral and its sampled error, in units of 2^exponent."""

    total: Scalar
    sampled: float
    exponent: int


class _Cubature:
    """The rules and the interpolant on their nodes. `total` and all sizes are in units of 2^exponent."""

    def __init__(
        self,
        calls: Calls,
        domains: Sequence[Interval],
        peaks: Peaks,
        tree: DimensionTree,
        tol: float,
        atol: float,
        rng: np.random.Generator,
        max_rank: int,
    ) -> None:
        self.arithmetic, self.tree, self.tol, self.atol, self.rng = calls.arithmetic, tree, tol, atol, rng
        with self.arithmetic.context():
            self.rules = [
                AdaptiveRule(domain, cuts, self.arithmetic, tol / 1000 / len(domains))
                for domain, cuts in zip(domains, peaks.cuts, strict=True)
            ]
        self.grid = NodeGrid(calls)
        self._earlier: _Round | None = None
        # The first panel of each rule is in the middle of its domain, and its node 8 in the middle of that.
        starts = np.vstack([np.full(len(domains), 8), rng.integers(3, 14, (15, len(domains)))])
        tops = peaks.resolved(self.rules, self.grid)
        starts = np.vstack([starts, tops])
        self.cross = GreedyCross(self.grid, tree, self._use_nodes(), starts, self.arithmetic, rng, max_rank)
        for top in tops:
            self.cross.interpolate_at(self.cross.ascend(top[None])[0])
        self._sum()
        if self.cross.log_norm == -math.inf and (found := self._explore()) is not None:
            self.cross = GreedyCross(
                self.grid, tree, self._use_nodes(), found, self.arithmetic, rng, max_rank
            )
            self._sum()
        self.best = math.inf, self.total, self.exponent
        """The binary logarithm of the least error so far, and that integral's mantissa and exponent."""

    def _explore(self) -> Array | None:
        """Look along the diagonal of ever wider and finer rules for an integrand that seems to be zero."""
        while True:
            with self.arithmetic.context():
                if not sum(rule.explore() for rule in self.rules):
                    return None
            sizes = list(map(len, self._use_nodes()))
            diagonal = np.arange(max(sizes))[:, None] % sizes
            if self.arithmetic.sign(self.grid(diagonal)).any():
                return diagonal

    def _use_nodes(self) -> list[Array]:
        with self.arithmetic.context():
            self.grid.use([rule.nodes for rule in self.rules])
            return [rule.log_weights() for rule in self.rules]

    def _sum(self) -> None:
        """Integrate the interpolant, and let each rule judge its marginal, the integral over the others."""
        arithmetic, cores = self.arithmetic, self.cross.cores()
        if any(
            len(cores[leaf]) < len(rule.nodes) for leaf, rule in zip(self.tree.leaf, self.rules, strict=True)
        ):
            return  # the newest nodes have no values
        self.tensor = TreeTensor(self.tree, cores, arithmetic)
        with arithmetic.context():
            for _ in range(2):  # the weight of a tail depends on the marginal
                self.weights = [arithmetic.settle(rule.weights) for rule in self.rules]
                sums = Samples(self.tree, [weights[None] for weights in self.weights], arithmetic)
                up, exponents = sums.upward(cores)
                down = sums.downward(cores, up, exponents, sums.top())
                marginals = [arithmetic.matmul(cores[leaf], down[leaf][0]) for leaf in self.tree.leaf]
                self.rule_errors = [rule.weigh(one) for rule, one in zip(self.rules, marginals, strict=True)]
            self.total, self.exponent = up[-1][0, 0], sum(exponents)

    def _allowed(self) -> float:
        with np.errstate(over="ignore"):
            return max(self.tol * abs(float(self.total)), float(np.ldexp(self.atol, -self.exponent)))

    def _floor(self) -> float:
        """Return the error below which the rules would resolve the interpolant's errors, not the function."""
        error, earlier = self.cross.threshold * abs(float(self.total)), self._earlier
        if earlier is not None:
            error = min(error, math.ldexp(earlier.sampled, min(earlier.exponent - self.exponent, 100)))
        return error / 100

    def resolve(self) -> bool:
        """Refine the rules whose errors matter, until none does. Say whether any was."""
        changed = False
        while True:
            self._sum()
            allowed = max(self._allowed(), self._floor()) / 4 / len(self.rules)
            with self.arithmetic.context():
                refined = [rule.refine(allowed) for rule in self.rules]
            if not any(refined):
                return changed
            self.cross.extend(self._use_nodes())
            changed = True

    def check(self) -> Check:
        """Estimate the error: that of the rules, of the interpolant, and of rounding."""
        self._sum()
        sampled, magnitude, suspects = self._sample()
        total, earlier = abs(float(self.total)), self._earlier
        if not (magnitude or total):
            return Check(math.inf, suspects, "the function is zero at every point seen; centre and scale it")
        floor, self._earlier = self._floor(), _Round(self.total, sampled, self.exponent)
        rounding = 2 * float(self.arithmetic.epsilon) * max(magnitude, total) * math.sqrt(len(self.rules))
        if earlier is not None:
            # If the integral has moved by more than the last sample showed, this sample is as hopeful.
            shift = min(earlier.exponent - self.exponent, 100)
            with self.arithmetic.context():
                change = abs(float(self.total - self.arithmetic.ldexp(earlier.total, shift)))
            sampled = max(
                sampled, sampled * change / max(math.ldexp(earlier.sampled, shift), sampled, rounding)
            )
        of_rules = sum(self.rule_errors)
        error = of_rules + sampled + rounding
        allowed = max(self._allowed(), 4 * ROUNDINGS * rounding if total <= error else 0)
        if error <= allowed or math.log2(error) + self.exponent < self.best[0] or earlier is None:
            self.best = math.log2(error) + self.exponent, self.total, self.exponent
        is_final = floor <= allowed
        obstacle = ""
        if is_final and of_rules > max(allowed, sampled):
            variable = int(np.argmax(self.rule_errors))
            with self.arithmetic.context():
                obstacle = f"along x[{variable}] the function {self.rules[variable].obstacle()}"
        elif earlier is not None and allowed < error < 2 * ROUNDINGS * rounding:
            obstacle = "the tolerance needs more digits" + (
                ", since the integral cancels" * (magnitude > 10 * total)
            )
        # The first check has nothing to compare with, so it asks for one more round.
        ratio = error / allowed if earlier is not None else max(sampled / allowed, 5)
        return Check(self.tol * ratio, suspects, obstacle)

    def _sample(self) -> tuple[float, float, Array]:
        """Return the interpolant's error and ∫|f| by importance sampling, and the worst points."""
        arithmetic = self.arithmetic
        points, log_shares = self._draw()
        values = self.grid(points)
        with arithmetic.context():
            misses = arithmetic.settle(values - self.tensor.scaled_entries(points).unscaled())
        log_values, log_misses = log_sizes(values, arithmetic), log_sizes(misses, arithmetic)
        worst = np.argsort(-log_misses - log_shares)[:2]
        with np.errstate(over="ignore", invalid="ignore"):
            magnitude = np.exp(log_values + log_shares).mean()
            terms = np.exp(log_misses + log_shares) * arithmetic.sign(misses)
            error = abs(terms.mean()) + 3 * terms.std() / math.sqrt(len(terms))
        # A sample that finds less than the whole integral has missed as much of the error.
        missed = max(abs(float(self.total)) / magnitude, 1) if magnitude else 1
        return float(error * missed), float(magnitude), points[worst]

    def _draw(self) -> tuple[Array, Array]:
        """Return random multi-indices, and the logarithm of each one's weight over its chance.

        Each variable is drawn by the root of the marginal of f², which for a product is |f| itself.
        """
        count = CHECKS * (4 if self.arithmetic is FLOAT64 and len(self.grid.calls) > 20 * CHECKS else 1)
        weights = [np.abs(self.arithmetic.to_float(one)) for one in self.weights]
        rough = self.tensor.astype(FLOAT64)
        cores = list(rough.cores)
        for leaf, one in zip(self.tree.leaf, weights, strict=True):
            cores[leaf] = cores[leaf] * np.sqrt(one)[:, None]
        columns, log_shares = [], np.full(count, -self.exponent * math.log(2))
        for one, squares in zip(weights, marginal_squares(rough.with_cores(cores)), strict=True):
            chances = np.sqrt(squares * one)
            # A point has about one coordinate where the interpolant expects nothing.
            chances = chances / (chances.sum() or 1) + (one > 0) / np.count_nonzero(one) / len(weights)
            columns.append(self.rng.choice(len(one), count, p=chances / chances.sum()))
            log_shares += np.log(one[columns[-1]] / chances[columns[-1]] * chances.sum())
        return np.column_stack(columns), log_shares
