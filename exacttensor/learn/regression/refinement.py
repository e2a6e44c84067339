"""Refitting a tree function at N digits: residuals at that precision, corrections in float64."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64, Array, Scalar, floating
from exacttensor.checks import whole
from exacttensor.errors import InputError, LimitError, MismatchError
from exacttensor.functions.tree import TreeFunction
from exacttensor.learn.inputs.families import legendre_scales
from exacttensor.learn.regression.core_problems import TreeProblems
from exacttensor.learn.regression.gauss_newton import Tangent
from exacttensor.learn.regression.prior import flat_prior
from exacttensor.learn.regression.ridge_solver import joint_steps

MAX_STORAGE = 10_000


@dataclass(frozen=True)
class RefinedFit:
    """A function in N-digit arithmetic, and its relative error on the samples before and after each step."""

    function: TreeFunction
    errors: tuple[Scalar, ...]

    @property
    def error(self) -> Scalar:
        """The last relative error. It reaches the working precision only if the ranks and degrees allow."""
        return self.errors[-1]


def refine(function: TreeFunction, X: ArrayLike, y: ArrayLike, digits: int) -> RefinedFit:
    """Return the least-squares fit near `function`, which is on Legendre bases; it keeps ranks and degrees.

    Gauss–Newton steps, with no penalty, go on for as long as they halve the error.
    """
    arithmetic = floating(whole(digits, "digits", 1)).working
    points, targets = arithmetic.array(np.asarray(X)), arithmetic.array(np.asarray(y))
    if points.ndim != 2 or points.shape[1] != function.dimension or targets.shape != points.shape[:1]:
        raise MismatchError(
            f"expected (n, {function.dimension}) rows and n values, got {points.shape} and {targets.shape}"
        )
    if function.tensor.storage > MAX_STORAGE:
        raise LimitError(f"refinement takes models of storage up to {MAX_STORAGE:,}")
    norms = [legendre_scales(basis.size) for basis in function.bases]
    columns = zip(function.bases, arithmetic.to_float(points).T, norms, strict=True)
    features = [basis.evaluate(column) * norm for basis, column, norm in columns]
    scales = dict(enumerate(map(np.diag, norms)))

    def misfit(candidate: TreeFunction) -> tuple[Array, Scalar]:
        values = candidate.scaled(points, extrapolate=True)
        residual = arithmetic.settle(targets - arithmetic.ldexp(values.mantissa, values.exponent))
        return residual, arithmetic.export(arithmetic.sqrt((residual * residual).sum() / (total or 1)))

    with arithmetic.context():
        total = arithmetic.settle((targets * targets).sum())
        current = function.astype(arithmetic)
        residual, error = misfit(current)
        errors = [error]
        while errors[-1] > arithmetic.export(100 * arithmetic.epsilon):
            rough = current.tensor.astype(FLOAT64).apply({j: np.linalg.inv(s) for j, s in scales.items()})
            tangent = Tangent(TreeProblems(rough, features, flat_prior(rough.shape)))
            unknowns = sum(problem.penalty.size for problem in tangent.problems)
            if len(targets) <= unknowns:
                raise InputError(
                    f"the model has {unknowns} free coefficients, so it needs more rows than that"
                )
            mantissas, exponent = arithmetic.split(residual)
            steps = joint_steps(tangent.problems, arithmetic.to_float(mantissas), np.float64)
            change = tangent.moved(steps, own_share=0).apply(scales).astype(arithmetic)
            tensor = current.tensor + change.with_cores(change.cores, int(exponent))
            trial = TreeFunction(tensor.truncate(0, function.tensor.ranks), function.bases)
            residual, error = misfit(trial)
            if error < errors[-1]:
                current = trial
                errors.append(error)
            if current is not trial or 2 * error > errors[-2]:
                break
    return RefinedFit(current, tuple(errors))
