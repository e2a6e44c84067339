"""More trial functions, so that Lehmann's method reaches past a cluster. Any functions would be valid."""

import math
import warnings
from functools import reduce

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.interface import Floating
from exacttensor.certify.check.forms import States
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.tree_tensor import TreeTensor

MOST_EXTRA = 6
MAX_COEFFICIENTS = 100_000
"""The largest tensor product of the bases in which more functions are sought."""
_STEPS = 60


def orthonormal_tree(states: States) -> TreeFunction:
    """Return the states, to rounding, as a tree function on orthonormal bases in a floating arithmetic."""
    function = states.to_tree() if isinstance(states, CPFunction) else states
    return (function if isinstance(function.arithmetic, Floating) else function.astype(FLOAT64)).orthonormal()


def can_extend(states: States) -> bool:
    """Return whether the bases are small enough to work with full arrays, and large enough to hold more states."""
    size = math.prod(basis.size for basis in states.bases)
    return 5 * (getattr(states, "outputs", 1) + MOST_EXTRA) < size <= MAX_COEFFICIENTS


def next_states(problem: Problem, states: States) -> tuple[Array, Array]:
    """Return the next `MOST_EXTRA` Galerkin eigenvalues in the states' bases, and their vectors, in float64."""
    from scipy.sparse.linalg import lobpcg

    function = orthonormal_tree(states)
    bases, shape = function.bases, function.tensor.shape
    known = function.tensor.astype(FLOAT64).normalised().to_dense().reshape(*shape, -1)
    terms = [
        (float(coefficient), {j: factor.matrix(bases[j]).rounded(FLOAT64) for j, factor in factors})
        for coefficient, factors in problem.couplings
    ]
    own = [problem.one_dimensional(j).matrix(basis).rounded(FLOAT64) for j, basis in enumerate(bases)]

    def product(matrices: dict[int, Array], block: Array) -> Array:
        for j, matrix in matrices.items():
            block = matrix @ block.reshape(math.prod(shape[:j]), shape[j], -1)
        return block.reshape(math.prod(shape), -1)

    # The sum of each variable's own operator preconditions, and gives the start.
    ladders, modes = zip(*map(np.linalg.eigh, own), strict=True)
    energies = reduce(np.add.outer, ladders).ravel()
    scale = np.sort(energies)[known.shape[-1] + MOST_EXTRA] - energies.min()
    damping = scale / (energies[:, None] - energies.min() + scale)
    terms += [(1.0, {j: matrix}) for j, matrix in enumerate(own)]
    back, forth = dict(enumerate(modes)), {j: matrix.T for j, matrix in enumerate(modes)}
    start = np.random.default_rng(0).standard_normal((len(energies), MOST_EXTRA)) * damping**3
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # falling short of the tolerance only widens a bound
        values, vectors = lobpcg(
            lambda block: sum(c / scale * product(matrices, block) for c, matrices in terms),
            product(back, start),
            M=lambda block: product(back, damping * product(forth, block)),
            Y=np.linalg.qr(known.reshape(len(energies), -1))[0],
            tol=1e-7,
            maxiter=_STEPS,
            largest=False,
        )
    return values * scale + float(problem.constant), vectors.reshape(*shape, -1)


def extended(states: States, vectors: Array) -> TreeFunction:
    """Return the states followed by some vectors of `next_states`."""
    function = orthonormal_tree(states)
    more = TreeTensor.from_dense(vectors, function.tree, 1e-9, output_axis=True).astype(function.arithmetic)
    return TreeFunction(TreeTensor.sum_of([function.tensor.normalised(), more], stack=True), function.bases)
