"""The squared loss of regression: alternating least squares, for trees and for sums of products."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exacttensor.learn.growth.loop import Model
from exacttensor.learn.growth.loss import Score
from exacttensor.learn.regression.core_problems import TreeProblems, tree_values
from exacttensor.learn.regression.cp_problems import ProductProblems, random_product
from exacttensor.learn.regression.gauss_newton import Tangent
from exacttensor.learn.regression.prior import Prior, flat_prior
from exacttensor.learn.regression.ridge_solver import improve, joint_steps, leverage_complements
from exacttensor.learn.regression.screening import significant_terms
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree_tensor import TreeTensor

_SHRINKAGE = 10.0
"""How hard new channels are shrunk. It eases round by round, as far as the number of rows allows."""
NEARLY_EXACT = 1e-3
"""Below this squared error, over the variance, data count as nearly free of noise."""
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
        self._lowest_risk, self._shrinkage = np.inf, _SHRINKAGE

    def fit(self, tensor: Model, effort: int = 1) -> Model:
        """Sweep until a sweep gains far less than the sampling error; `effort` goes on for longer.

        Where two sweeps are not enough and the joint problem is affordable, a Gauss–Newton step follows.
        """
        count = len(self.rows.targets)
        settled = 0.03 * min(tensor.storage / count, 0.5) / effort
        if isinstance(tensor, CPTensor) or max(count, _JOINT_ROWS) * tensor.storage**2 > _JOINT_COST:
            return alternate(tensor, self.rows, self.prior, 8 * effort, settled, 1)[0]
        error, rounds = np.inf, 15 if self._lowest_risk < NEARLY_EXACT else 3
        for _ in range(rounds * effort):
            tensor, done = alternate(tensor, self.rows, self.prior, 2, settled, self._shrinkage)
            if done:
                break
            state = TreeProblems(tensor, self.rows.features, self.prior)
            residual = self.rows.targets - state.values()
            previous, error = error, np.mean(residual**2)
            if error > (0.9 if rounds > 3 else 1 - 2 * settled) * previous:
                break
            tensor = self._newton(state, residual)
            self._shrinkage = max(0.7 * self._shrinkage, _SHRINKAGE * min(tensor.storage / count, 1) ** 2)
        return tensor

    def _newton(self, state: TreeProblems, residual: np.ndarray) -> TreeTensor:
        """Return the tensor after a damped Gauss–Newton step, unless that would do real harm."""
        tangent = Tangent(state, _noise_level(residual, self._shrinkage))
        steps = joint_steps(tangent.problems, residual, np.float32)
        trial = tangent.moved(steps).truncate(0, tangent.tensor.ranks)
        return (
            trial if np.mean(residuals(trial, self.rows) ** 2) < 2 * np.mean(residual**2) else tangent.tensor
        )

    def enrich(self, tensor: Model, rng: np.random.Generator) -> Model:
        """Return the tensor plus a product fitted to its residual, from the surest simple term if any."""
        self._shrinkage = _SHRINKAGE
        rest = Rows(self.rows.features, residuals(tensor, self.rows))
        term = random_product(tensor.shape, rng) * (1e-3 * np.std(rest.targets))
        for found in significant_terms(rest.features, tensor.shape, rest.targets)[:1]:
            self.prior.admit(found)
            units = (np.eye(size, 1, -found.degrees.get(j, 0)) for j, size in enumerate(tensor.shape))
            term = CPTensor(units) * found.coefficient
        term = alternate(term, rest, replace(deepcopy(self.prior), mean=0.0), 3, 0.0)[0]
        if isinstance(tensor, CPTensor):
            return tensor + term
        return tensor + TreeTensor.from_cp(term, tensor.tree)

    def score(self, tensor: Model) -> Score:
        """Return the squared errors, and take note of the noise that they show."""
        residual = residuals(tensor, self.rows)
        if self.held_out is None:
            state = _state(tensor, self.rows, self.prior)
            problems = (
                state.problems()
                if isinstance(state, ProductProblems)
                else Tangent(state, _noise_level(residual, self._shrinkage)).problems
            )
            spare = leverage_complements(problems)
            # A model that leaves the rows no freedom has shown nothing, so it scores as their mean does.
            errors = (
                residual / spare
                if spare.sum() >= 1
                else self.prior.centred(self.rows.features, self.rows.targets)
            )
        else:
            errors = residuals(tensor, self.held_out)
        training, risk = float(np.mean(residual**2)), float(np.mean(errors**2))
        # With p of n degrees of freedom spent, the two are σ² (1 − p/n) and σ² / (1 − p/n).
        noise = np.sqrt(training * risk)
        self._lowest_risk = min(self._lowest_risk, risk)
        self.prior.renew(noise, least=0.05 * self._lowest_risk)
        return Score(training, errors**2, noise / len(residual), max(self._lowest_risk - 4 * training, 0))


def residuals(tensor: Model, rows: Rows) -> np.ndarray:
    """Return the targets less the model's values."""
    if isinstance(tensor, CPTensor):
        return rows.targets - ProductProblems(tensor, rows.features, flat_prior(tensor.shape)).values()
    return rows.targets - tree_values(tensor, rows.features)


def alternate(
    tensor: Model, rows: Rows, prior: Prior, sweeps: int, settled: float, shrinkage: float = 0
) -> tuple[Model, bool]:
    """Fit the cores in turn, until a sweep gains less than `settled` times the error; say if one did."""
    state, count = _state(tensor, rows, prior), len(rows.targets)
    for _ in range(sweeps):
        residual, gain = rows.targets - state.values(), 0.0
        for problem in state.problems(_noise_level(residual, shrinkage)):
            update = improve(problem, state.cores[problem.place], residual)
            state.cores[problem.place], gain = update.core, gain + update.gain
            if problem.variable is not None:
                prior.relax(problem.variable, update.unpenalised_gains, residual)
        if gain <= settled * (residual @ residual) / count:
            return state.tensor(), True
    return state.tensor(), False


def _noise_level(residual: np.ndarray, shrinkage: float) -> float:
    """Return the mean square below which a channel is shrunk: `shrinkage` times the noise in a coefficient.

    Past an error of a few percent the prior does this job better, so the shrinking fades out.
    """
    error = float(np.mean(residual**2))
    return shrinkage * error / len(residual) / (1 + error / NEARLY_EXACT)


def _state(tensor: Model, rows: Rows, prior: Prior) -> Any:
    if isinstance(tensor, CPTensor):
        return ProductProblems(tensor, rows.features, prior)
    return TreeProblems(tensor, rows.features, prior)
