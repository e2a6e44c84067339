"""Fitting CP factors to a tree tensor, by alternating least squares with extrapolation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.checks import generator, whole
from exacttensor.errors import InputError, ToleranceWarning
from exacttensor.tensors.cores.gauge import require_floating
from exacttensor.tensors.cores.ranks import Budget
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.messages import MessagePass, contract_samples
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_STALL = 1e-7
"""A fit has stalled once a sweep lowers its error by less than this share."""
_GREEDY_TERMS = 16
_GREEDY_SWEEPS = 2


@dataclass(frozen=True)
class FittedFactors:
    """The factors of a fit and their power of two, its relative error, and how the sweeps ended."""

    factors: list[Array]
    exponent: int
    error: Scalar
    sweeps: int
    reached: bool
    stalled: bool


def fitted(
    target: TreeTensor, rank: int, tol: Any, max_sweeps: int = 1000, starts: int = 3, seed: Any = 0
) -> FittedFactors:
    """Return the best factors of `rank` terms found for a tensor of one output. The first start is greedy."""
    arithmetic = require_floating(target.arithmetic, "a CP fit")
    if arithmetic.is_complex:
        raise InputError("a CP fit needs a real tensor")
    rank = whole(rank, "the CP rank", 1)
    max_sweeps, starts = whole(max_sweeps, "max_sweeps", 1), whole(starts, "starts", 1)
    check_entries(rank * (sum(target.shape) + 2 * rank * len(target.tree)), arithmetic, "the CP fit")
    norm = target.scaled_norm()
    if arithmetic.sign(norm.working) == 0:
        zeros = [arithmetic.zeros((size, rank)) for size in target.shape]
        return FittedFactors(zeros, 0, norm.working, 0, True, True)

    rng = generator(seed)
    with arithmetic.context():
        budget = Budget(arithmetic, tol, len(target.tree))
        goal = arithmetic.scalar(tol) if tol else budget.noise
        fitter = _Fitter(target / norm, arithmetic)
        runs = []
        for start in range(starts):
            factors = [arithmetic.array(rng.standard_normal((size, rank))) for size in target.shape]
            runs.append(fitter.run(factors if start else fitter.greedy(factors, goal), goal, max_sweeps))
            if runs[-1][0] <= goal:
                break
        error, factors, stalled = min(runs, key=lambda run: run[0])
        factors = [arithmetic.settle(factors[0] * norm.working), *factors[1:]]
        return FittedFactors(factors, int(norm.exponent), error, fitter.sweeps, bool(error <= goal), stalled)


def fewest_terms(target: TreeTensor, tol: Any, rank: int | None, known: int) -> FittedFactors | None:
    """Return a fit within `tol` of as few terms as are found, and at most `rank`; None if `known` terms are best.

    No fit within `tol` has fewer terms than a rank that truncation needs, so the search starts near there.
    """
    limit = known if rank is None else min(whole(rank, "the CP rank", 1), known)
    terms = min(max(target.truncate(tol and min(1, float(tol) * len(target.tree) ** 0.5)).ranks), limit)
    while terms < known:
        fit = fitted(target, terms, tol)
        if fit.reached or terms == limit:
            if tol and not fit.reached:
                message = (
                    f"tolerance {tol} was not met: {terms} terms leave an error of {float(fit.error):.2g}"
                )
                warnings.warn(message, ToleranceWarning, stacklevel=3)
            return fit
        terms = min(terms + 1 + terms // 4, limit)
    return None


@dataclass(eq=False)
class _Terms(MessagePass):
    """A message holds each term of `factors` contracted with one side of an edge, and their Gram matrix there."""

    tree: DimensionTree
    arithmetic: Floating
    factors: list[Array]

    def leaf(self, variable: int) -> Array:
        return self.factors[variable]

    def top(self) -> tuple[Array, Array]:
        terms = self.factors[0].shape[1]
        return self.arithmetic.ones((terms, 1)), self.arithmetic.ones((terms, terms))

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Any]) -> tuple[Array, Array]:
        if not self.tree.children[node]:
            factor = environments[0]
            return self.arithmetic.matmul(factor.T, core), self.arithmetic.matmul(factor.T, factor)
        rows, grams = zip(*environments[:leg], *environments[leg + 1 :], strict=True)
        return contract_samples(np.moveaxis(core, leg, -1), rows, self.arithmetic), np.multiply.reduce(grams)


class _Fitter:
    """Sweeps on a target of norm 1. Its cores are isometries and columns are unit, so nothing overflows."""

    def __init__(self, target: TreeTensor, arithmetic: Floating) -> None:
        centred = target.orthogonalised()
        root = arithmetic.ldexp(centred.arrays[-1], centred.exponent)
        self.target = centred.with_cores([*centred.arrays[:-1], root], -centred.exponent)
        self.arithmetic, self.tree, self.sweeps = arithmetic, target.tree, 0
        self.last = self.tree.variables(self.tree.root)[-1]
        """The variable that a sweep ends on, whose factor carries the weights."""

    def greedy(self, factors: list[Array], goal: Any) -> list[Array]:
        """Replace leading columns of `factors`, each by the rank-one truncation of what the earlier leave."""
        residual = self.target
        for count in range(1, min(factors[0].shape[1], _GREEDY_TERMS) + 1):
            leading = residual.truncate(ranks=1)
            for factor, node in zip(factors, self.tree.leaf, strict=True):
                factor[:, count - 1] = leading.arrays[node][:, 0]
            error, fitted, _ = self.run([factor[:, :count] for factor in factors], goal, _GREEDY_SWEEPS)
            for factor, columns in zip(factors, fitted, strict=True):
                factor[:, :count] = columns
            if error <= goal:
                break
            residual = self._residual(fitted)
        return factors

    def run(self, factors: list[Array], goal: Any, max_sweeps: int) -> tuple[Any, list[Array], bool]:
        """Return the error, the factors, and whether the sweeps had stopped gaining."""
        factors, error = self._sweep(factors)
        before, momentum = factors, 0.0
        for _ in range(max_sweeps - 1):
            if error <= goal:
                break
            trial, trial_error = self._sweep(
                [now + (now - old) * momentum for now, old in zip(factors, before, strict=True)]
            )
            gained = trial_error < error * (1 - _STALL)
            if trial_error < error:
                before, factors, error = factors, trial, trial_error
            if not gained and momentum == 0:
                return self._distance(factors), factors, True
            momentum = (3 * momentum + 1) / 4 if gained else 0.0
        return self._distance(factors), factors, False

    def _residual(self, factors: list[Array]) -> TreeTensor:
        return self.target - TreeTensor.from_factors(factors, None, self.tree, self.arithmetic)

    def _distance(self, factors: list[Array]) -> Any:
        norm = self._residual(factors).scaled_norm()
        return self.arithmetic.settle(norm.unscaled())

    def _unit(self, factor: Array, fallback: Array) -> Array:
        """Return unit columns; one that vanishes gives way to that of `fallback`."""
        arithmetic = self.arithmetic
        factor = arithmetic.split(arithmetic.settle(factor), axis=0)[0]
        factor = np.where(arithmetic.sign(factor).any(axis=0), factor, fallback)
        return arithmetic.settle(factor / arithmetic.sqrt((factor * factor).sum(axis=0)))

    def _sweep(self, start: list[Array]) -> tuple[list[Array], Any]:
        """Solve for each factor in turn, from left to right; return the factors and their error."""
        self.sweeps += 1
        arithmetic, tree, cores = self.arithmetic, self.tree, self.target.arrays
        factors = [self._unit(factor, arithmetic.ones(factor.shape)) for factor in start]
        rule, terms = _Terms(tree, arithmetic, factors), factors[0].shape[1]
        ridge = arithmetic.eye(terms) * (16 * terms * arithmetic.epsilon)
        for variable, (rows, gram) in rule.at_leaves(cores, rule.upward(cores[:-1], rescale=False)[0]):
            overlaps = arithmetic.matmul(rows, cores[tree.leaf[variable]].T)
            solved = arithmetic.solve(gram + ridge, overlaps)
            solved = solved + arithmetic.solve(gram + ridge, overlaps - arithmetic.matmul(gram, solved))
            factors[variable] = self._unit(solved.T, factors[variable])
        factors[self.last] = arithmetic.settle(solved.T)
        square = arithmetic.settle(1 - (solved * (2 * overlaps - arithmetic.matmul(gram, solved))).sum())
        # The difference above loses half the digits of a small error, and more where terms cancel.
        reliable = square * _STALL > 64 * arithmetic.epsilon * (solved * solved).sum()
        return factors, arithmetic.sqrt(square) if reliable else self._distance(factors)
