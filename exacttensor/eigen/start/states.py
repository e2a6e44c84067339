"""Where a tree solve begins: Hartree product states, or an earlier result."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from exacttensor.adapt.basis.choose import LARGEST_SIZE
from exacttensor.adapt.basis.discrete import DiscreteWell
from exacttensor.adapt.basis.projection import gaussian_coefficients
from exacttensor.adapt.basis.survey import Well, quanta_of
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.eigen.settings import SolveSettings, States
from exacttensor.eigen.start.product_states import lowest_excitations, product_cores
from exacttensor.eigen.start.soft_modes import Quanta
from exacttensor.eigen.start.warm import Start
from exacttensor.eigen.sweeps import mean_field_gauge as mean_field
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.cores.gauge import orthogonalise
from exacttensor.tensors.cores.modes import with_rows
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

UNCONFINED_SIZE = 200

NEW = 0.3
"""The share of a starting state that must lie outside the span of those before it."""

CLUSTER = 32
"""The spare states that a cluster of mean-field levels may add."""

_NEAR = np.array([1.08, 1.01])
"""Mean-field excitation energies, over the last one wanted, that correlation may and is likely to reorder."""

FILLED = 4
"""The lowest mean fields, which start with excited states too."""


def largest_size(wells: Sequence[Well]) -> int:
    """Return the size at which the growth of the bases ends: early, if a state may lie in the continuum."""
    return LARGEST_SIZE if all(well.confined == math.inf for well in wells) else UNCONFINED_SIZE


def first_states(
    problem: Problem,
    contraction: Contraction,
    wells: Sequence[Well],
    start: Start,
    settings: SolveSettings,
    arithmetic: Floating,
) -> tuple[list[Array], bool]:
    """Return cores of orthonormal states to start from, and whether a cluster of levels was too large for them.

    They are the earlier states and the usual products. At a fixed rank, the lowest combinations that fit are kept.
    """
    tree, count = contraction.tree, settings.states
    parts, is_crowded = [resumed(start.states, tree, arithmetic)] if start.states else [], False
    if start.suffices:
        return orthonormal_states(tree, parts[0].output(slice(count)).cores, arithmetic), False
    if count == 1 and all(well.is_harmonic for well in wells):
        vectors = [np.eye(basis.size, 1) for basis in start.bases]
        products = [TreeTensor(tree, product_cores(tree, vectors, [()], FLOAT64))]
    else:
        products, is_crowded = _hartree_states(contraction, start.bases, wells, settings, problem)
    if not parts and len(products) == 1:
        return list(products[0].cores), is_crowded
    *cores, root = orthogonalise(tree, TreeTensor.sum_of(parts + products, stack=True).cores, FLOAT64)[0]
    # What is left of a state that is there already is noise, which would cost high ranks.
    kept = np.zeros((0, root[..., 0].size))
    for column in root.reshape(-1, root.shape[-1]).T:
        rest = column - kept @ column @ kept
        if (length := np.linalg.norm(rest)) > NEW * np.linalg.norm(column):
            kept = np.vstack([kept, rest / length])
    cores.append(np.transpose(kept).reshape(*root.shape[:-1], -1))
    if settings.rank and len(kept) > (room := max(count, settings.rank)):
        energy = contraction.upward(cores, rescale=False)[0][-1][1]
        cores[-1] = cores[-1] @ np.linalg.eigh(energy)[1][:, :room]
    return cores, is_crowded


def _hartree_states(
    contraction: Contraction,
    bases: Sequence[Basis],
    wells: Sequence[Well],
    settings: SolveSettings,
    problem: Problem,
) -> tuple[list[TreeTensor], bool]:
    """Return the lowest `count` product states, a few spare ones, and some in each minimum.

    A mean field can merge minima, so each also gets a Gaussian of its own. The spare states include a quantum in
    each soft mode. Where variables may keep their own parities, they include all near the last one wanted, and the
    second value says whether those were too many.
    """
    tree, count, rank = contraction.tree, settings.states, settings.rank
    oscillators = quanta_of(wells) * settings.metastable
    gaussian, rng, parts, is_crowded = cache(_gaussian), np.random.default_rng(0), [], False

    def guess(basis: Basis, well: Well, mean: float, width: float) -> Array:
        return well.vector[:, None] if isinstance(well, DiscreteWell) else gaussian(basis, mean, width)

    quanta = Quanta(problem.formula_part, wells) if count > 1 else None
    whole_cluster = quanta and quanta.are_apart and not rank
    for place, here in enumerate(_distinct_fields(wells)[: FILLED if count > 1 else None]):
        vectors = [guess(basis, well, well.mean, well.width) for basis, well in zip(bases, here, strict=True)]
        spectra = leaf_spectra(contraction, product_cores(tree, vectors, [()], FLOAT64), oscillators)
        wanted = math.ceil(count / (1 + place)) + (count > 1 and not place) * max(2, count // 3)
        most = max(wanted, count + CLUSTER) if whole_cluster and not place else wanted
        gaps = [(levels - levels[0])[: most + 1].tolist() for levels, _ in spectra]
        excitations = lowest_excitations(gaps, most + 1)
        if whole_cluster and not place:
            energies = np.array([sum(gaps[j][level] for j, level in state) for state in excitations])
            near, nearest = np.searchsorted(energies, energies[:count][-1] * _NEAR, side="right").tolist()
            wanted, is_crowded = min(max(wanted, near), most), nearest > most
        soft = (
            [((j, 1),) for j in quanta.softest(count - 1) if len(gaps[j]) > 1] if quanta and not place else []
        )
        taken = list(dict.fromkeys([*excitations[:wanted], *soft]))
        frames = [
            well.stirred(frame, rng) if isinstance(well, DiscreteWell) else frame
            for well, (_, frame) in zip(here, spectra, strict=True)
        ]
        parts.append(TreeTensor(tree, product_cores(tree, frames, taken, FLOAT64)))
    for place in range(len(wells[0].packets)):
        vectors = [guess(basis, well, *well.packets[place]) for basis, well in zip(bases, wells, strict=True)]
        parts.append(TreeTensor(tree, product_cores(tree, vectors, [()], FLOAT64)))
    return parts, is_crowded


def _distinct_fields(wells: Sequence[Well]) -> list[Sequence[Well]]:
    """Return the wells of all variables for each minimum, leaving out those that settled in an earlier one's."""
    fields: list[Sequence[Well]] = []
    for here in zip(*((well, *well.others) for well in wells), strict=True):
        if not any(all(map(Well.is_like, here, other)) for other in fields):
            fields.append(here)
    return fields


def _gaussian(basis: Basis, mean: float, width: float) -> Array:
    """Return a Gaussian state as a unit column."""
    length = np.linalg.norm(column := gaussian_coefficients(basis, mean, width))
    return column[:, None] / length if length else np.eye(basis.size, 1)


def leaf_spectra(
    contraction: Contraction, cores: Sequence[Array], quanta: Array
) -> list[tuple[Array, Array]]:
    """Return each variable's levels and eigenvectors in the mean field of some states.

    A variable with a quantum keeps the levels of that oscillator, since its mean field may fall behind a barrier.
    """
    stacks = contraction.operator.matrices
    spectra = [
        (quantum * np.arange(stack.shape[1]), np.eye(stack.shape[1]))
        for quantum, stack in zip(quanta, stacks, strict=True)
    ]
    if not quanta.all():
        weights = mean_field.field_weights(contraction, cores, contraction.upward(cores, rescale=False)[0])
        for j in np.flatnonzero(quanta == 0):
            spectra[j] = mean_field.eigenbasis(stacks[j], weights[contraction.tree.leaf[j]], FLOAT64)
    return spectra


def in_sizes(
    tree: DimensionTree, cores: Sequence[Array], sizes: Sequence[int], arithmetic: Floating
) -> list[Array]:
    """Return the cores in nested orthonormal bases of other sizes: each leaf padded with zeros, or cut."""
    result = list(cores)
    for leaf, size in zip(tree.leaf, sizes, strict=True):
        result[leaf] = with_rows(cores[leaf], size, arithmetic)
    return result


def orthonormal_states(tree: DimensionTree, cores: Sequence[Array], arithmetic: Floating) -> list[Array]:
    """Return cores of the same span, orthogonal towards the root and with orthonormal outputs."""
    result = orthogonalise(tree, cores, arithmetic)[0]
    root = result[-1]
    result[-1] = arithmetic.qr(root.reshape(-1, root.shape[-1]))[0].reshape(*root.shape[:-1], -1)
    return result


def resumed(states: States, tree: DimensionTree, arithmetic: Floating) -> TreeTensor:
    """Return the coefficients of earlier states on `tree`."""
    tensor = (states if isinstance(states, TreeFunction) else states.to_tree(tree)).tensor.astype(arithmetic)
    return tensor if tensor.tree == tree else tensor.to_tree(tree)
