"""Fitting a CP tensor to a dense or tree tensor."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import Scalar
from exacttensor.checks import Tolerance
from exacttensor.errors import ToleranceWarning
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.cp_least_squares import fitted
from exacttensor.tensors.operations import LowRankTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor


@dataclass(frozen=True)
class CPFit:
    """A CP tensor, its distance from the target over the target's norm, and the sweeps made in all.

    `converged` says that the tolerance was met or, without one, that the fit had stopped improving.
    """

    tensor: CPTensor
    relative_error: Scalar
    sweeps: int
    converged: bool


def fit_cp(
    target: LowRankTensor | ArrayLike,
    rank: int,
    tol: Tolerance = None,
    *,
    max_sweeps: int = 1000,
    starts: int = 3,
    seed: int | np.random.Generator = 0,
) -> CPFit:
    """Return the best CP tensor of `rank` terms found for a tensor, with any outputs, or a dense array.

    The first start is greedy and the others are random. The result is a local minimum, and a best one need
    not exist. A sweep takes time linear in d.
    """
    if not isinstance(target, TreeTensor):
        target = target.to_tree() if isinstance(target, LowRankTensor) else TreeTensor.from_dense(target)
    fit = fitted(_with_output_variable(target), rank, tol, max_sweeps, starts, seed)
    converged = fit.reached or (fit.stalled and not tol)
    if not converged:
        cause = "a higher rank or more starts may help" if fit.stalled else "it needs more sweeps"
        message = f"the CP fit stopped at a relative error of {float(fit.error):.2g}; {cause}"
        warnings.warn(message, ToleranceWarning, stacklevel=2)
    weights = fit.factors[-1] if target.outputs > 1 else None
    tensor = CPTensor(fit.factors[: target.dimension], target.arithmetic, fit.exponent, weights=weights)
    return CPFit(tensor, target.arithmetic.export(fit.error), fit.sweeps, converged)


def _with_output_variable(tensor: TreeTensor) -> TreeTensor:
    """Return a tensor of several outputs as one that has a last variable in their place."""
    if tensor.outputs == 1:
        return tensor
    old, eye = tensor.tree, tensor.arithmetic.eye(tensor.outputs)
    tree = DimensionTree((*old.children, (), (old.root, len(old))), (*old.variable, old.dimension, None))
    return tensor.with_cores([*tensor.arrays, eye, eye[..., None]], tree=tree)
