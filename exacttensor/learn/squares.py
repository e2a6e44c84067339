"""The squared loss of regression: alternating least squares, for trees and for sums of products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exacttensor.learn.adaptation import Model
from exacttensor.learn.canonical import Products, random_product
from exacttensor.learn.loss import Score
from exacttensor.learn.penalised import PenalisedMessages
from exacttensor.learn.prior import Prior
from exacttensor.learn.ridge import CoreProblem, improve, joint_steps, leverage_complements
from exacttensor.learn.tangent import Tangent
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_SMALLEST_NOISE = 1e-32
_FAINT = 10
"""A channel is shrunk while its coefficients are within this factor of the noise in them, in squares."""
_JOINT_COST, _JOINT_ROWS = 2e11, 10_000


@dataclass(frozen=True)
class Rows:
    """Samples: each variable's basis functions at them, and targets of about unit variance."""

    features: Sequence[np.ndarray]
    targets: np.ndarray


class SquaredLoss:
    """Mean squared error plus the prior's penalty. Without `held_out` rows, scores are leave-one-out.

    Scoring a model renews the prior's estimate of the noise, so on exact data the penalty fades away.
    """

    def __init__(self, rows: Rows, held_out: Rows | None, prior: Prior) -> None:
        self.rows, self.held_out, self.prior = rows, held_out, prior
        self._first_noise, self._lowest_risk, self._overfit = prior.noise, np.inf, 1.0

    def fit(self, tensor: Model, effort: int = 1) -> Model:
        """Sweep until a sweep gains far less than the sampling error; `effort` goes on for longer.

        Where two sweeps are not enough and the joint problem is affordable, a Gauss–Newton step follows.
        """
        count = len(self.rows.targets)
        settled = 0.03 * min(tensor.storage / count, 0.5) / effort
        if isinstance(tensor, CPTensor) or max(count, _JOINT_ROWS) * tensor.storage**2 > _JOINT_COST:
            return alternate(
                tensor,
                self.rows,
                self.prior,
                8 * effort,
                settled,
                0 if isinstance(tensor, CPTensor) else _FAINT,
            )[0]
        error = np.inf
        for _ in range((15 if self._overfit > 2 else 3) * effort):
            tensor, done = alternate(tensor, self.rows, self.prior, 2, settled, _FAINT)
            if done:
                break
            state = PenalisedMessages(tensor, self.rows.features, self.prior)
            residual = self.rows.targets - state.values()
            previous, error = error, np.mean(residual**2)
            if error > (1 - 2 * settled) * previous:
                break
            tensor = self._newton(state, residual)
        return tensor

    def _newton(self, state: PenalisedMessages, residual: np.ndarray) -> TreeTensor:
        """Return the tensor after a damped Gauss–Newton step, shortened if it would do real harm."""
        error = np.mean(residual**2)
        tangent = Tangent(state, _FAINT * error / len(residual))
        steps = joint_steps(tangent.problems, residual, np.float32)
        for length in (1, 0.3):
            trial = tangent.moved([length * step for step in steps]).truncate(0, tangent.tensor.ranks)
            if np.mean(self._residual(trial, self.rows) ** 2) < 2 * error:
                return trial
        return tangent.tensor

    def enrich(self, tensor: Model, rng: np.random.Generator) -> Model:
        """Return the tensor plus a product fitted to its residual."""
        rest = Rows(self.rows.features, self._residual(tensor, self.rows))
        term = random_product(tensor.shape, rng) * (1e-3 * np.std(rest.targets))
        term = alternate(term, rest, replace(self.prior, mean=0.0), 3, 0.0)[0]
        return tensor + (term if isinstance(tensor, CPTensor) else TreeTensor.from_cp(term, tensor.tree))

    def score(self, tensor: Model) -> Score:
        """Return the squared errors, and take note of the noise that they show."""
        residual = self._residual(tensor, self.rows)
        if self.held_out is None:
            state = _state(tensor, self.rows, self.prior)
            problems = state.problems() if isinstance(state, Products) else Tangent(state).problems
            errors = residual / leverage_complements(problems)
        else:
            errors = self._residual(tensor, self.held_out)
        training, risk = float(np.mean(residual**2)), float(np.mean(errors**2))
        # With p of n degrees of freedom spent, the two are σ² (1 − p/n) and σ² / (1 − p/n).
        noise = np.sqrt(training * risk)
        self._overfit = noise / max(training, _SMALLEST_NOISE)
        self._lowest_risk = min(self._lowest_risk, risk)
        self.prior.noise = max(min(noise, self._first_noise), 0.05 * self._lowest_risk, _SMALLEST_NOISE)
        return Score(training, errors**2, noise / len(residual), max(self._lowest_risk - 4 * training, 0))

    def additive(self, tree: DimensionTree, sizes: Sequence[int]) -> TreeTensor:
        """Return a fitted sum of functions of one variable, which has rank two on every tree."""
        count = len(self.rows.targets)
        residual = self.rows.targets - self.prior.mean
        parts = [np.zeros(size) for size in sizes]
        for _ in range(3):
            for variable, size in enumerate(sizes):
                penalty = self.prior.strength(count) * self.prior.weights(variable, size, count)
                factors = [self.rows.features[variable][:, :size]]
                problem = CoreProblem(variable, variable, factors, penalty, np.zeros(size))
                parts[variable] = improve(problem, parts[variable], residual).core
        parts[0][0] += self.prior.mean
        return _sum_on(tree, parts)

    def _residual(self, tensor: Model, rows: Rows) -> np.ndarray:
        return rows.targets - _state(tensor, rows, self.prior).values()


def alternate(
    tensor: Model, rows: Rows, prior: Prior, sweeps: int, settled: float, faint: float = 0.0
) -> tuple[Model, bool]:
    """Fit the cores in turn, until a sweep gains less than `settled` times the error; say if one did."""
    state, count = _state(tensor, rows, prior), len(rows.targets)
    for _ in range(sweeps):
        residual, gain = rows.targets - state.values(), 0.0
        for problem in state.problems(faint * (residual @ residual) / count**2):
            update = improve(problem, state.cores[problem.place], residual)
            state.cores[problem.place], gain = update.core, gain + update.gain
            if problem.variable is not None:
                prior.relax(problem.variable, update.strain, count)
        if gain <= settled * (residual @ residual) / count:
            return state.tensor(), True
    return state.tensor(), False


def _state(tensor: Model, rows: Rows, prior: Prior) -> Any:
    return (Products if isinstance(tensor, CPTensor) else PenalisedMessages)(tensor, rows.features, prior)


def _sum_on(tree: DimensionTree, parts: Sequence[np.ndarray]) -> TreeTensor:
    """Return Σⱼ parts[j](xⱼ). Channel 0 of a node is the constant 1, and channel 1 the sum below it."""
    cores = []
    for children, variable in zip(tree.children, tree.variable, strict=True):
        if variable is None:
            degree = np.indices((2,) * len(children)).sum(axis=0)
            cores.append(np.stack([degree == 0, degree == 1], axis=-1).astype(float))
        else:
            cores.append(np.column_stack([np.eye(1, len(parts[variable]))[0], parts[variable]]))
    return TreeTensor(tree, cores).output(1).truncate(0)
