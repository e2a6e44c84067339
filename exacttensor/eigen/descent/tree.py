"""The sum of K Rayleigh–Ritz values of a tree tensor with its analytic gradient, and descent on all cores."""

import math
from collections.abc import Sequence

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating, Scalar
from exacttensor.bases.basis import Basis
from exacttensor.eigen.descent.scaled_coordinates import descent_optimiser, in_scaled_coordinates
from exacttensor.eigen.settings import SolveSettings
from exacttensor.eigen.start.product_states import lowest_excitations, product_cores
from exacttensor.eigen.start.states import orthonormal_states, resumed
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.optimize import Minimum
from exacttensor.optimize.driver import run
from exacttensor.tensors.tree_tensor import TreeTensor


class TreeQuotient:
    """cores ↦ tr(S⁻¹H) for the pencil (S, H) of the outputs: with one output, the Rayleigh quotient.

    A value and its gradient cost one message up and one down each edge, and one product at each core.
    """

    def __init__(self, contraction: Contraction) -> None:
        self.contraction = contraction

    def __call__(self, cores: Sequence[Array]) -> tuple[Scalar, list[Array]]:
        contraction, arithmetic = self.contraction, self.contraction.arithmetic
        up, exponents = contraction.upward(cores)
        overlap, energy = up[-1]
        inverse = arithmetic.solve(overlap, arithmetic.eye(len(overlap)))
        quotient = arithmetic.matmul(inverse, energy)
        down = contraction.downward(
            cores, up, exponents, np.stack([-arithmetic.matmul(quotient, inverse), inverse])
        )
        gradients = [contraction.gradient(node, core, up, down) for node, core in enumerate(cores)]
        return arithmetic.settle(quotient.trace()), gradients


def minimise_tree(
    problem: Problem, bases: Sequence[Basis], rank: int, steps: int, settings: SolveSettings
) -> tuple[TreeFunction, Array, Minimum]:
    """Return orthonormal Ritz states, their values, and the optimiser's record.

    As for CP, leaves are coordinates along each variable's own levels, scaled to like curvature.
    """
    arithmetic, tree = settings.arithmetic, settings.tree_for(problem.dimension)
    plain = Contraction(discretise(problem.operator(tree), bases, arithmetic))
    matrices, frames, gaps = in_scaled_coordinates(problem, bases, plain.operator.matrices, arithmetic)
    method, resumes = settings.method, settings.start is not None
    optimiser = descent_optimiser(
        method, steps, settings.learning_rate, gaps, resumes, min(gaps), 0.1 / sum(gaps)
    )
    with arithmetic.context():
        if settings.start is None:
            first = _disturbed_products(problem, bases, gaps, rank, settings)
        else:
            first = resumed(settings.start, tree, arithmetic).truncate(0, rank).output(slice(settings.states))
            first = first.apply(
                {j: arithmetic.solve(f, arithmetic.eye(len(f))) for j, f in enumerate(frames)}
            )
        quotient = TreeQuotient(plain.with_matrices(matrices))
        cores = orthonormal_states(tree, first.arrays, arithmetic)
        label = method if settings.progress else None
        minimum = run(quotient, cores, optimiser, steps, arithmetic, interruptible=True, label=label)
        tensor = first.with_cores(minimum.parameters).apply(dict(enumerate(frames)))
        cores = orthonormal_states(tree, tensor.arrays, arithmetic)
        values, rotation = arithmetic.eigh(plain.upward(cores, rescale=False)[0][-1][1])
        cores[-1] = arithmetic.matmul(cores[-1], rotation)
    return TreeFunction(TreeTensor(tree, cores, arithmetic), bases), values, minimum


def _disturbed_products(
    problem: Problem, bases: Sequence[Basis], gaps: Sequence[float], rank: int, settings: SolveSettings
) -> TreeTensor:
    """Return products of low levels plus noise at full rank, since a direction of zero weight has no gradient."""
    arithmetic: Floating = settings.arithmetic
    tree, sizes = settings.tree_for(problem.dimension), [basis.size for basis in bases]
    levels = [(gap * np.arange(size)).tolist() for gap, size in zip(gaps, sizes, strict=True)]
    excitations = lowest_excitations(levels, settings.states)
    products = product_cores(tree, list(map(np.eye, sizes)), excitations, FLOAT64)
    noise = TreeTensor.random(sizes, rank, tree, seed=settings.seed, outputs=settings.states)
    cores = []
    for product, random, children in zip(products, noise.arrays, tree.children, strict=True):
        fading = 0.5 ** np.indices(random.shape)[:-1].sum(axis=0)  # spare directions start at low energy
        core = random * fading * (0.3 / math.sqrt(problem.dimension))
        if not children:
            core = core + np.eye(*core.shape)
        common = tuple(slice(length) for length in np.minimum(product.shape, core.shape))
        core[common] += product[common] - (0 if children else np.eye(*core.shape)[common])
        cores.append(core)
    return TreeTensor(tree, cores, arithmetic)
