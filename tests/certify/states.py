"""States and oracles that the certification tests share. None of them uses the solver."""

import math
from functools import reduce
from itertools import product

import mpmath
import numpy as np
import sympy
from scipy.sparse.linalg import LinearOperator, eigsh

from exacttensor import Problem, TreeFunction, TreeTensor
from exacttensor.arithmetic import FLOAT64, RATIONALS
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.search.one_variable import proved
from exacttensor.formulas.symbols import X


def part(domain, potential, boundary="dirichlet", kinetic=1):
    """Return an operator in one variable, from a formula in X."""
    return Hamiltonian.of(Problem(1, domain, boundary, kinetic, potential.replace("X", "x[0]"))).parts[0]


def floors(witness, problem, count):
    """Return the lower bounds that the checker makes of a witness."""
    return proved(witness, Hamiltonian.of(problem), count).lower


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


def collocation_levels(problem, count, points, reach=6.0):
    """Return the lowest levels by sine or Fourier collocation, with the line cut off at ±reach."""
    axes, matrices = [], []
    for domain, boundary, kinetic in zip(problem.domains, problem.boundaries, problem.kinetics, strict=True):
        start, end = max(float(domain.start), -reach), float(domain.end) if domain.end.is_finite else reach
        if boundary == "periodic":
            nodes = (end - start) * np.arange(17) / 17
            numbers = 2 * np.pi * np.fft.fftfreq(17, (end - start) / 17)
            modes = np.exp(1j * np.outer(nodes, numbers))
        else:
            nodes, numbers = (
                np.arange(1, points + 1) * step
                for step in ((end - start) / (points + 1), np.pi / (end - start))
            )
            modes = np.sin(np.outer(nodes, numbers))
        modes /= np.linalg.norm(modes, axis=0)
        axes.append(start + nodes)
        matrices.append(float(kinetic) * (modes * numbers**2 @ modes.conj().T).real)
    heights = potential_at(problem, np.meshgrid(*axes, indexing="ij"))

    def apply(vector):
        u = vector.reshape(heights.shape)
        return sum(
            (np.moveaxis(np.tensordot(m, u, (1, j)), 0, j) for j, m in enumerate(matrices)), heights * u
        )

    operator = LinearOperator((heights.size,) * 2, lambda vector: apply(vector).ravel(), dtype=float)
    start = np.random.default_rng(0).normal(size=heights.size)
    return np.sort(eigsh(operator, count + 1, which="SA", ncv=30, tol=1e-8, v0=start)[0])[:count]


def potential_at(problem, points):
    """Return V at points, which have one array for each variable."""
    terms = (
        float(c) * math.prod(sympy.lambdify(X, f)(points[j]) for j, f in factors)
        for c, factors in problem.terms
    )
    return sum(terms, np.zeros_like(points[0]))
