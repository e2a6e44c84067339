"""The order of the variables along the default tree: coupled ones near each other, which keeps ranks low."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from exacttensor.adapt.basis.potential_1d import fraction, sampler
from exacttensor.adapt.basis.survey import Well
from exacttensor.operators.factors import ONE
from exacttensor.operators.problem.problem import Problem, Term
from exacttensor.tensors.tree import DimensionTree

LARGEST_DIMENSION = 2000
"""Beyond it no d × d matrix of couplings is diagonalised, for an order or for soft modes."""

WORTHWHILE = 0.5
"""The given order stays unless another shortens the couplings to this share."""


def coupling_tree(problem: Problem, wells: Sequence[Well]) -> DimensionTree:
    """Return a linear tree, in the order of the Fiedler vector of the couplings if that is clearly better."""
    dimension = problem.dimension
    groups = [[variable for variable, _ in factors] for _, factors in _terms(problem)]
    if dimension > LARGEST_DIMENSION or all(group[-1] - group[0] < len(group) for group in groups if group):
        return DimensionTree.linear(dimension)
    weights = _weights(problem, wells)
    order = [variable for component in _components(weights) for variable in _spectral(weights, component)]
    is_better = _length(weights, order) < WORTHWHILE * _length(weights, range(dimension))
    return DimensionTree.linear(dimension, order if is_better else None)


def two_chains(problem: Problem, wells: Sequence[Well]) -> DimensionTree:
    """Return two chains that meet where the low excitations are, as a tree whose nodes are [chain, leaf].

    The variables go from stiff to soft, since a stiff one adds little rank, unless that stretches the couplings.
    """
    tree, energies = coupling_tree(problem, wells), np.array([well.energy for well in wells])
    order = [variable for variable in tree.variable if variable is not None]
    if len(order) <= LARGEST_DIMENSION:
        weights, by_stiffness = _weights(problem, wells), np.argsort(-energies, kind="stable").tolist()
        if WORTHWHILE * _length(weights, by_stiffness) <= _length(weights, order):
            order = by_stiffness
    shares = np.cumsum(np.exp(-energies[order] / energies.min()))
    cut = int(np.clip(np.searchsorted(shares, shares[-1] / 2), 1, len(order) - 1))
    sides = order[:cut], order[: cut - 1 : -1]
    chains: list[object] = [side[0] for side in sides]
    for k, side in enumerate(sides):
        for leaf in side[1:]:
            chains[k] = [chains[k], leaf]
    return DimensionTree.from_nested(chains)


def _length(weights: np.ndarray, order: Sequence[int]) -> float:
    """Return the weighted sum of the distances between coupled variables in an order."""
    places = np.argsort(order)
    return float(np.vdot(weights, np.abs(np.subtract.outer(places, places))))


def _terms(problem: Problem) -> Sequence[Term]:
    """Return the terms of H, with each derivative or matrix in a coupling as the function 1."""
    if problem.is_schrodinger:
        return problem.terms
    return [
        Term(coefficient, tuple((j, local.potential if local.is_function else ONE) for j, local in factors))
        for coefficient, factors in problem.couplings
    ]


def _weights(problem: Problem, wells: Sequence[Well]) -> np.ndarray:
    """Return for each pair about the amplitude that their terms mix in: a term's size over the excitation."""
    sizes: dict[tuple[int, object], float] = {}
    squares: dict[tuple[int, int], float] = defaultdict(float)
    energies = [well.energy for well in wells]
    for coefficient, factors in _terms(problem):
        amplitude = float(fraction(coefficient)) / (sum(energies[j] for j, _ in factors) or 1)
        for j, factor in factors:
            if (j, factor) not in sizes:
                points = np.clip(
                    wells[j].mean + wells[j].width * np.array([-0.9, 1.1]), *wells[j].profile.ends
                )
                with np.errstate(all="ignore"):
                    sizes[j, factor] = float(np.abs(sampler(factor)(points)).max())
            amplitude *= sizes[j, factor]
        variables = [j for j, _ in factors]
        for pair in combinations(variables, 2) if len(variables) <= 6 else pairwise(variables):
            squares[pair] += min(1e6, amplitude * amplitude)
    weights = np.zeros((problem.dimension, problem.dimension))
    for pair, square in squares.items():
        weights[pair] = square**0.5
    return weights + weights.T


def _components(weights: np.ndarray) -> list[list[int]]:
    """Return the connected components. Importing scipy's graphs would take longer than most solves."""
    labels, before = np.arange(len(weights)), np.arange(0)
    while not np.array_equal(labels, before):
        before, labels = labels, np.minimum(labels, np.where(weights > 0, labels, len(labels)).min(axis=1))
        labels = labels[labels]
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def _spectral(weights: np.ndarray, component: list[int]) -> list[int]:
    if len(component) < 3:
        return component
    block = weights[np.ix_(component, component)]
    fiedler = np.linalg.eigh(np.diag(block.sum(axis=1)) - block)[1][:, 1]
    return [component[place] for place in np.argsort(fiedler, kind="stable")]
