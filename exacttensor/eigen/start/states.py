"""Where a tree solve begins: Hartree product states, or an earlier result."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.eigen.start.product_states import lowest_excitations, product_cores
from exacttensor.eigen.start.soft_modes import Quanta
from exacttensor.eigen.sweeps import mean_field_gauge as mean_field
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.cores.gauge import orthogonalise
from exacttensor.tensors.cores.modes import with_rows
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

NEW = 0.3
"""The share of a starting state that must lie outside the span of those before it."""

CLUSTER = 32
"""The spare states that a cluster of mean-field levels may add."""

_NEAR = np.array([1.08, 1.01])
"""Mean-field excitation energies, over the last one wanted, that correlation may and is likely to reorder."""

FILLED = 4
"""The lowest mean fields, which start with excited states too."""


def first_functions(contraction: Contraction) -> list[Array]:
    """Return float64 cores of the product of every basis's first function."""
    vectors = [np.eye(stack.shape[1], 1) for stack in contraction.operator.matrices]
    return product_cores(contraction.tree, vectors, [()], FLOAT64)


def hartree_states(
    contraction: Contraction,
    bases: Sequence[Basis],
    wells: Sequence[Well],
    count: int,
    rank: int | None,
    problem: Problem,
) -> tuple[list[Array], bool]:
    """Return float64 cores of the lowest `count` product states, of a few spare ones, and of some in each minimum.

    A mean field can merge minima, so each also gets a Gaussian of its own. The spare states include a quantum in
    each soft mode. Where variables may keep their own parities, they include all near the last one wanted, and the
    second value says whether those were too many.
    There are no more than `rank` states, unless `count` is more.
    """
    tree, room = contraction.tree, max(count, rank) if rank else math.inf
    guess, parts, is_crowded = cache(_gaussian), [], False
    quanta = Quanta(problem, wells) if count > 1 else None
    whole_cluster = quanta and quanta.are_apart and not rank
    for place, here in enumerate(_distinct_fields(wells)[: FILLED if count > 1 else 1]):
        vectors = [guess(basis, well.mean, well.width) for basis, well in zip(bases, here, strict=True)]
        spectra = _spectra(contraction, vectors)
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
        if taken := taken[: int(min(len(taken), room))]:
            parts.append(TreeTensor(tree, product_cores(tree, [f for _, f in spectra], taken, FLOAT64)))
            room -= len(taken)
    for place in range(int(min(len(wells[0].seats), room))):
        vectors = [guess(basis, *well.seats[place]) for basis, well in zip(bases, wells, strict=True)]
        parts.append(TreeTensor(tree, _settled(contraction, vectors)))
    if len(parts) == 1:
        return list(parts[0].cores), is_crowded
    *cores, root = orthogonalise(tree, TreeTensor.sum_of(parts, stack=True).cores, FLOAT64)[0]
    # What is left of a state that is there already is noise, which would cost high ranks.
    columns = root.reshape(-1, root.shape[-1])
    kept: list[Array] = []
    for column in (columns / np.linalg.norm(columns, axis=0)).T:
        rest = column - sum(one * (one @ column) for one in kept)
        if (length := np.linalg.norm(rest)) > NEW:
            kept.append(rest / length)
    return [*cores, np.transpose(kept).reshape(*root.shape[:-1], -1)], is_crowded


def _distinct_fields(wells: Sequence[Well]) -> list[Sequence[Well]]:
    """Return the wells of all variables for each minimum, leaving out those that settled in an earlier one's."""
    fields: list[Sequence[Well]] = []
    for here in zip(*((well, *well.rivals) for well in wells), strict=True):
        if not any(all(map(Well.is_like, here, other)) for other in fields):
            fields.append(here)
    return fields


def seats_fit(basis: Basis, well: Well) -> bool:
    """Tell whether a basis holds the Gaussian state of each minimum that lies clear of the ends."""
    start, end = well.profile.ends
    clear = [(mean, width) for mean, width in well.seats if start + 4 * width < mean < end - 4 * width]
    return all(np.linalg.norm(_projected(basis, *seat)) ** 2 > 0.98 for seat in clear)


def _projected(basis: Basis, mean: float, width: float) -> Array:
    """Return about the coefficients of a Gaussian state of unit norm."""
    offsets, step = np.linspace(-6, 6, 4 * basis.size + 41, retstep=True)
    points = mean + width * offsets
    inside = (points >= float(basis.domain.start)) & (points <= float(basis.domain.end))
    heights = np.exp(-(offsets[inside] ** 2) / 4) * step * math.sqrt(width / math.sqrt(2 * math.pi))
    return heights @ basis.evaluate(points[inside])


def _gaussian(basis: Basis, mean: float, width: float) -> Array:
    """Return the same as a unit column."""
    length = np.linalg.norm(column := _projected(basis, mean, width))
    return column[:, None] / length if length else np.eye(basis.size, 1)


def _spectra(contraction: Contraction, vectors: Sequence[Array]) -> list[tuple[Array, Array]]:
    """Return each variable's levels and eigenvectors in the mean field of the product of `vectors`."""
    cores = product_cores(contraction.tree, vectors, [()], FLOAT64)
    weights = mean_field.field_weights(contraction, cores, contraction.upward(cores, rescale=False)[0])
    return [
        mean_field.eigenbasis(stack, weights[leaf], FLOAT64)
        for stack, leaf in zip(contraction.operator.matrices, contraction.tree.leaf, strict=True)
    ]


def _settled(contraction: Contraction, vectors: Sequence[Array]) -> list[Array]:
    """Return cores of the product of `vectors`, each cut to the mean-field levels that make up most of it."""
    cut = []
    for vector, (_, frame) in zip(vectors, _spectra(contraction, vectors), strict=True):
        shares = frame.T @ vector
        shares[np.abs(shares) < 0.3 * np.abs(shares).max()] = 0
        cut.append(frame @ shares / np.linalg.norm(shares))
    return product_cores(contraction.tree, cut, [()], FLOAT64)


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


def resumed(function: Any, tree: DimensionTree, bases: Sequence[Basis], arithmetic: Floating) -> TreeTensor:
    """Return the coefficients of an earlier state on `tree`, in its own bases resized as `bases` are."""
    if not isinstance(function, TreeFunction):
        function = function.to_tree(tree)
    tensor = function.orthonormal().tensor.astype(arithmetic)
    tensor = tensor if tensor.tree == tree else tensor.to_tree(tree)
    return tensor.with_cores(in_sizes(tree, tensor.cores, [basis.size for basis in bases], arithmetic))


def exceeds_float64(function: Any) -> bool:
    """Say whether a tree state holds digits that float64 would lose."""
    if not isinstance(function, TreeFunction):
        return False
    arithmetic, root = function.arithmetic, function.tensor.cores[-1]
    return bool((arithmetic.array(arithmetic.to_float(root)) != root).any())
