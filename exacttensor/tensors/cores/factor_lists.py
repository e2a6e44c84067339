"""Trees of cores from the plain lists of other libraries: trains, and the factors of a CP sum."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.wide_range import Scaling
from exacttensor.errors import MismatchError
from exacttensor.tensors.cores.gauge import cores_in_range
from exacttensor.tensors.cores.modes import identity, is_identity, mode_product, product, unfold
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree

_LARGEST_IDENTITY = 1024
"""A longer variable of a train keeps its entries in the leaf, if that is smaller than an identity."""


def train_cores(train: Sequence[Array], arithmetic: Arithmetic) -> list[Array]:
    """Return the cores on the linear tree of a train whose cores are (left rank, size, right rank)."""
    if not train or any(core.ndim != 3 or not core.size for core in train) or len(train[0]) != 1:
        raise MismatchError(
            "a train is a list of (left rank, size, right rank) arrays, the first left rank 1"
        )
    cores = [train[0][0]]
    for before, core in pairwise(train):
        if len(core) != before.shape[2]:
            raise MismatchError(
                f"in a train, a core of shape {core.shape} cannot follow one of {before.shape}"
            )
        left, size, right = core.shape
        if size <= max(_LARGEST_IDENTITY, left * right):
            cores += [identity(size, arithmetic), core]
        else:
            pairs = arithmetic.eye(left * right).reshape(left, right, -1)
            cores += [unfold(np.asarray(core), 1).T.copy(), pairs.transpose(0, 2, 1).copy()]
    return cores


def as_train(cores: Sequence[Array], arithmetic: Arithmetic, scaling: Scaling) -> list[Array]:
    """Invert `train_cores`, for any cores on the linear tree."""
    return [cores[0][None].copy()] + [
        core.copy()
        if is_identity(leaf)
        else scaling.checked(mode_product(core, leaf, 1, arithmetic), core, leaf)
        for leaf, core in zip(cores[1::2], cores[2::2], strict=True)
    ]


def cp_cores(
    tree: DimensionTree, factors: Sequence[Array], weights: Array | None, arithmetic: Arithmetic
) -> tuple[list[Array], int]:
    """Return cores for Σₖ weights[…, k] ⊗ⱼ factors[j][:, k], without rounding where sizes exceed the CP rank.

    A node has a channel per term, or one per entry if that is fewer. Also returns a power of two.
    """
    terms = factors[0].shape[1]
    shapes: list[list[int]] = []
    ranks: list[int] = []
    for children, variable in zip(tree.children, tree.variable, strict=True):
        shapes.append([ranks[child] for child in children] or [len(factors[variable or 0])])
        ranks.append(min(terms, prod(shapes[-1])))
    check_entries(sum(prod(shape) for shape in shapes) * terms, arithmetic, "the CP tensor on this tree")
    outputs = arithmetic.ones((terms, 1)) if weights is None else weights.reshape(-1, terms).T
    eye = arithmetic.eye(min(terms, max(ranks)))

    def build(scaling: Scaling) -> tuple[list[Array], int]:
        cores, exponent = [], 0
        pending: dict[int, Array] = {}  # each term of a subtree, in that subtree's channels
        for node, (children, variable) in enumerate(zip(tree.children, tree.variable, strict=True)):
            columns, *others = [pending.pop(child) for child in children] or [factors[variable or 0]]
            if others:
                scaling.check_product(columns, *others)
            columns = scaling.lift(columns)
            for other in others:
                columns = arithmetic.settle(columns.reshape(-1, 1, terms) * other).reshape(-1, terms)
            rows = columns.shape[0]
            if node == tree.root:
                core = scaling.checked(product(columns, outputs, arithmetic), columns, outputs)
            elif rows < terms:
                core = eye[:rows, :rows].copy()
                pending[node], shift = scaling.rescaled(columns)
                exponent += shift
            else:
                core, pending[node] = columns, eye
            cores.append(core.reshape(*shapes[node], -1))
        return cores, exponent

    return cores_in_range(build, tree, arithmetic)
