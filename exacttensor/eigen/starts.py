"""Where a tree solve begins: Hartree product states, or an earlier result."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.eigen import mean_field
from exacttensor.eigen.product_states import lowest_excitations, product_cores
from exacttensor.eigen.wells import Well
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.gauge import orthogonalise
from exacttensor.tensors.modes import with_rows
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor


def first_functions(contraction: Contraction) -> list[Array]:
    """Return float64 cores of the product of every basis's first function."""
    vectors = [np.eye(stack.shape[1], 1) for stack in contraction.operator.matrices]
    return product_cores(contraction.tree, vectors, [()], FLOAT64)


def hartree_states(
    contraction: Contraction, bases: Sequence[Basis], wells: Sequence[Well], count: int, rank: int | None
) -> list[Array]:
    """Return float64 cores of the lowest `count` product states, of a few spare ones, and of some in each rival.

    There are no more than `rank` states, unless `count` is more.
    """
    tree, room = contraction.tree, max(count, rank) if rank else math.inf
    counts = [count + (count > 1) * max(2, count // 3), *[(count + 1) // 2] * len(wells[0].rivals)]
    guess, parts = cache(_gaussian), []
    for place, wanted in enumerate(counts):
        if (taken := int(min(wanted, room))) > 0:
            here = [(well, *well.rivals)[place] for well in wells]
            vectors = [guess(basis, well.mean, well.width) for basis, well in zip(bases, here, strict=True)]
            parts.append(TreeTensor(tree, _mean_field_products(contraction, vectors, taken)))
            room -= taken
    if len(parts) == 1:
        return list(parts[0].cores)
    return orthonormal_states(tree, TreeTensor.sum_of(parts, stack=True).cores, FLOAT64)


def _gaussian(basis: Basis, mean: float, width: float) -> Array:
    """Return a unit column of about the coefficients of a Gaussian state."""
    offsets = np.linspace(-6, 6, 4 * basis.size + 41)
    points = mean + width * offsets
    inside = (points >= float(basis.domain.start)) & (points <= float(basis.domain.end))
    column = np.exp(-(offsets[inside] ** 2) / 4) @ basis.evaluate(points[inside])
    length = np.linalg.norm(column)
    return column[:, None] / length if length else np.eye(basis.size, 1)


def _mean_field_products(contraction: Contraction, vectors: Sequence[Array], count: int) -> list[Array]:
    """Return cores of up to `count` lowest products of the eigenvectors of the mean field of `vectors`."""
    tree = contraction.tree
    cores = product_cores(tree, vectors, [()], FLOAT64)
    weights = mean_field.field_weights(contraction, cores, contraction.upward(cores, rescale=False)[0])
    spectra = [
        mean_field.eigenbasis(stack, weights[leaf], FLOAT64)
        for stack, leaf in zip(contraction.operator.matrices, tree.leaf, strict=True)
    ]
    excitations = lowest_excitations([(levels - levels[0])[:count].tolist() for levels, _ in spectra], count)
    return product_cores(tree, [frame for _, frame in spectra], excitations, FLOAT64)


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
