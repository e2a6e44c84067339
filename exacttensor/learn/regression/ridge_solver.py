"""Penalised least squares for one core, and for all cores at once.

Seen from one core, the function is linear: its value at sample s is Σ core[i, j, …] a[s, i] b[s, j] ⋯,
with one factor a, b, … per axis.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
from scipy.linalg import blas, lapack

from exacttensor.learn.inputs.sampling import row_blocks
from exacttensor.tensors.cores.modes import mode_product
from exacttensor.tensors.messages import contract_samples

HEAVIEST = 1e4
"""A penalty this many times the data's weight silences a coefficient; a larger one only costs digits."""
_ROWS_PER_UNKNOWN = 6
_LARGEST_FACTORISED = 1500


@dataclass(frozen=True)
class CoreProblem:
    """Minimise mean(residual²) + Σ penalty · core² − 2 Σ linear · core over the core at `place`."""

    place: int
    variable: int | None
    """The variable whose basis the core's first axis runs over, if any."""
    factors: Sequence[np.ndarray]
    penalty: np.ndarray
    linear: np.ndarray
    shrinkers: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Further quadratic penalties, each a matrix that acts along one axis of the core."""

    def shrunk(self, core: np.ndarray) -> np.ndarray:
        """Return the sum of the shrinkers applied to a core."""
        terms = (mode_product(core, matrix, axis) for axis, matrix in self.shrinkers.items())
        return sum(terms, np.zeros(core.shape))

    def add_penalties(self, gram: np.ndarray) -> None:
        """Add the matrix of all penalties to a contiguous normal matrix in Fortran order."""
        shape = self.penalty.shape
        np.einsum("ii->i", gram)[...] += np.minimum(self.penalty.ravel(), 1e30)
        for axis, matrix in self.shrinkers.items():
            split = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
            np.einsum("aibajb->abij", gram.T.reshape(*split, *split))[...] += matrix


@dataclass(frozen=True)
class CoreUpdate:
    """A better core, and the fall of the objective."""

    core: np.ndarray
    gain: float
    unpenalised_gains: np.ndarray
    """For each coefficient, by how much the error would fall if it alone were freed of its penalty."""


def improve(problem: CoreProblem, core: np.ndarray, residual: np.ndarray) -> CoreUpdate:
    """Return a better core, and update `residual` in place.

    The step corrects the present core, so repeated sweeps refine away the rounding of the normal
    equations. With n rows and p ≪ n unknowns, the matrix of a few p rows preconditions conjugate
    gradients, and the cost is O(n p + p³) in place of O(n p²).
    """
    factors, penalty, count = problem.factors, problem.penalty, len(residual)
    if core.size > _LARGEST_FACTORISED:
        diagonal = gradient([factor**2 for factor in factors], np.full(count, 1 / count))
        solve, iterations = (1 / (diagonal + penalty + 1e-12)).__mul__, 12
    else:
        rows = _ROWS_PER_UNKNOWN * core.size + 200
        rows, iterations = (count, 1) if count <= 2 * rows else (rows, 3)
        gram = blas.dsyrk(1 / rows, design([factor[:rows] for factor in factors]), trans=True, lower=True)
        diagonal = gram.diagonal().reshape(core.shape).copy()
        problem.add_penalties(gram)
        solve = _solver(gram, 1e-12 * diagonal.max())

    direction, previous, gain = np.zeros(core.shape), np.inf, 0.0
    for _ in range(iterations):
        slope = gradient(factors, residual) / count - penalty * core - problem.shrunk(core) + problem.linear
        step = solve(slope)
        descent = np.vdot(slope, step)
        if not descent > 1e-3 * gain + 1e-200:
            break
        direction = step + descent / previous * direction
        change = values(factors, direction)
        bend = np.vdot(penalty * direction + problem.shrunk(direction), direction)
        length = descent / (change @ change / count + bend)
        core = core + length * direction
        residual -= length * change
        previous, gain = descent, gain + length * descent
    return CoreUpdate(core, gain, (penalty * core - problem.linear) ** 2 / (diagonal + 1e-12))


def _solver(gram: np.ndarray, shift: float) -> Callable[[np.ndarray], np.ndarray]:
    """Return a solver for gram + shift · I, given the lower triangle of `gram`, which is overwritten.

    The shift keeps Cholesky going where rows are too few; it damps a step and biases nothing.
    """
    np.einsum("ii->i", gram)[...] += shift + 1e-30
    factorise, substitute = lapack.get_lapack_funcs(("potrf", "potrs"), (gram,))
    cholesky, failed = factorise(gram, lower=True, overwrite_a=True, clean=False)
    if failed:
        return np.zeros_like

    def solve(slope: np.ndarray) -> np.ndarray:
        scale = np.abs(slope).max() or np.float64(1)
        return scale * substitute(cholesky, slope.ravel() / scale, lower=True)[0].reshape(slope.shape)

    return solve


def joint_steps(problems: Sequence[CoreProblem], residual: np.ndarray, dtype: type) -> list[np.ndarray]:
    """Solve the problems as one, for unknowns that start at zero. Cost O(n p² + p³) for p in all.

    A float32 matrix takes half the time, and its larger shift is the damping that a distant start needs.
    """
    count = len(residual)
    slope = np.concatenate([(gradient(p.factors, residual) / count + p.linear).ravel() for p in problems])
    gram: np.ndarray = np.zeros((len(slope),) * 2, dtype, order="F")
    accumulate = blas.get_blas_funcs("syrk", (gram,))
    for start in range(0, count, 1024):
        parts = [design([f[start : start + 1024].astype(dtype) for f in p.factors]).T for p in problems]
        gram = accumulate(1 / count, np.vstack(parts).T, 1.0, gram, trans=True, lower=True, overwrite_c=True)
    ends = np.cumsum([problem.penalty.size for problem in problems])
    shift = (1e-12 if dtype is np.float64 else 1e-5) * gram.diagonal().max()
    for problem, end in zip(problems, ends, strict=True):
        own = slice(end - problem.penalty.size, end)
        block = gram[own, own].copy(order="F")
        problem.add_penalties(block)
        gram[own, own] = block
    steps = np.split(_solver(gram, shift)(slope), ends[:-1])
    return [step.reshape(problem.penalty.shape) for step, problem in zip(steps, problems, strict=True)]


def leverage_complements(problems: Iterable[CoreProblem]) -> np.ndarray:
    """Return 1 − hᵢ for each row, where h is the leverage when all cores move at once, to first order.

    A row's residual over 1 − hᵢ estimates its leave-one-out residual, and is that residual if there is
    one core. Cost O(n p min(n, p)) for p coefficients in all.
    """
    blocks = []
    for problem in problems:
        matrix = design(problem.factors)
        shift = 1e-10 * np.einsum("sk,sk->k", matrix, matrix).max() / len(matrix) + 1e-100
        penalties = np.eye(matrix.shape[1], order="F") * shift
        problem.add_penalties(penalties)
        root, _ = lapack.dpotrf(penalties, lower=True, overwrite_a=True)
        blocks.append(blas.dtrsm(len(matrix) ** -0.5, root, matrix, side=1, lower=True, trans_a=True).T)
    white = np.vstack(blocks).T
    dual = white.shape[0] <= white.shape[1]
    gram = white @ white.T if dual else white.T @ white
    np.fill_diagonal(gram, gram.diagonal() + 1)
    cholesky, _ = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    if dual:
        return (lapack.dtrtri(cholesky, lower=True)[0] ** 2).sum(axis=0)
    return np.maximum(1 - (blas.dtrsm(1.0, cholesky, white.T, lower=True) ** 2).sum(axis=0), 1e-12)


def design(factors: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (n, core size) matrix whose product with the flattened core is `values`."""
    outer = factors[0].T
    for factor in factors[1:]:
        outer = (outer[:, None] * factor.T).reshape(-1, len(factor))
    return outer.T


def values(factors: Sequence[np.ndarray], core: np.ndarray) -> np.ndarray:
    """Return Σ core[i, j, …] · factors[0][s, i] · factors[1][s, j] ⋯ for each sample s."""
    return np.einsum("sk,sk->s", contract_samples(core, factors[:-1]), factors[-1])


def gradient(factors: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return Σₛ weights[s] · factors[0][s] ⊗ factors[1][s] ⊗ ⋯, the adjoint of `values`."""
    *leading, last = factors
    shape = [factor.shape[1] for factor in factors]
    parts = (
        design([factor[rows] for factor in leading]).T @ (last[rows] * weights[rows, None])
        for rows in row_blocks(len(weights), prod(shape[:-1]))
    )
    return np.reshape(sum(parts), shape)
