"""States and oracles that the certification tests share. None of them uses the solver."""

from functools import reduce
from itertools import product

import mpmath
import numpy as np

from exacttensor import TreeFunction, TreeTensor
from exacttensor.arithmetic import FLOAT64, RATIONALS


def single(basis, *columns):
    """Return functions of one variable with the given leading coefficients, as outputs."""
    core = np.zeros((basis.size, len(columns)))
    for k, column in enumerate(columns):
        core[: len(column), k] = column
    return TreeFunction(TreeTensor.random([basis.size], 1, outputs=len(columns)).with_cores([core]), basis)


def leading(basis, count=1):
    return single(basis, *np.eye(count))


def dense_operator(problem, bases, arithmetic):
    """Return the Gram matrix and H as Kronecker products, term by term."""
    grams = [basis.gram().rounded(arithmetic) for basis in bases]

    def kron(replaced):
        return reduce(np.kron, [replaced.get(j, gram) for j, gram in enumerate(grams)])

    terms = [(k, {j: bases[j].stiffness()}) for j, k in enumerate(problem.kinetics)]
    terms += [(c, {j: bases[j].matrix(f) for j, f in factors}) for c, factors in problem.terms]
    parts = (
        arithmetic.scalar(c) * kron({j: m.rounded(arithmetic) for j, m in ms.items()}) for c, ms in terms
    )
    return kron({}), sum(parts)


def exact_pencil(problem, function):
    """Return (⟨uᵢ, uⱼ⟩, ⟨uᵢ, Huⱼ⟩) in rationals."""
    gram, matrix = dense_operator(problem, function.bases, RATIONALS)
    dense = RATIONALS.array(function.tensor.astype(RATIONALS).to_dense()).reshape(len(gram), -1)
    return tuple(RATIONALS.matmul(dense.T, RATIONALS.matmul(form, dense)) for form in (gram, matrix))


def galerkin_states(problem, bases, count, noise=0.0, seed=0):
    """Return the lowest eigenvectors in orthonormal bases, perturbed and mixed."""
    rng = np.random.default_rng(seed)
    vectors = np.linalg.eigh(dense_operator(problem, bases, FLOAT64)[1])[1][:, :count]
    vectors = (vectors + noise * rng.standard_normal(vectors.shape)) @ rng.standard_normal((count, count))
    tensors = [TreeTensor.from_dense(vector.reshape([basis.size for basis in bases])) for vector in vectors.T]
    return TreeFunction(TreeTensor.sum_of(tensors, stack=True), bases)


def normal_mode_levels(kinetics, matrix, vector, count):
    """Return the lowest levels of −Σ kᵢ∂ᵢ² + xᵀ·matrix·x + vector·x, at mpmath's precision."""
    matrix, vector = mpmath.matrix(matrix), mpmath.matrix(vector)
    roots = mpmath.diag([mpmath.sqrt(k) for k in kinetics])
    halves = [mpmath.sqrt(square) for square in mpmath.eigsy(roots * matrix * roots, eigvals_only=True)]
    bottom = -(vector.T * mpmath.lu_solve(matrix, vector))[0] / 4
    quanta = product(range(count), repeat=len(halves))
    return sorted(bottom + mpmath.fdot([2 * n + 1 for n in ns], halves) for ns in quanta)[:count]
