"""Singular values, HOSVD truncation and the lossless reduction to exact ranks, on core lists."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.digits.fixed_point import CancellationError, FixedPoint
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.lapack import SMALL
from exacttensor.arithmetic.wide_range import UNBOUNDED, Scaling, rescaled
from exacttensor.tensors.cores import gram_shortcuts as gram
from exacttensor.tensors.cores.gauge import (
    factorise,
    in_safe_gauge,
    orthogonalise,
    require_floating,
    triangle,
)
from exacttensor.tensors.cores.modes import fold, is_identity, mode_product, product, unfold
from exacttensor.tensors.cores.ranks import Budget
from exacttensor.tensors.tree import DimensionTree

_ROUNDED_IN_LIMBS = 600
"""The entries of a core from which factorisations gain by limbs, although its square factors are smaller."""


def _environments(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> list[Array]:
    """Return, for cores centred at the root, a matrix per node with the row space of its unfolding."""
    factors = [arithmetic.eye(cores[-1].shape[-1])] * len(cores)
    for node in reversed(range(len(cores))):
        if tree.children[node]:
            weighted = mode_product(cores[node], factors[node], -1, arithmetic)
            for axis, child in enumerate(tree.children[node]):
                factors[child] = triangle(unfold(weighted, axis), arithmetic)
    return factors


def singular_values(
    tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic = FLOAT64
) -> list[Array]:
    """Return the singular values at every node, for cores centred at the root.

    Those of the root separate the output axis from the variables; a scalar tensor has one, its norm.
    """
    floating = require_floating(arithmetic, "a singular value")
    with arithmetic.context():
        factors = _environments(tree, cores, arithmetic)
        factors[tree.root] = unfold(cores[tree.root], -1)
        return [floating.svd(factor)[1] for factor in factors]


def reduce_exactly(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> list[Array]:
    """Return rational cores of the same tensor whose every rank is the exact α-rank (1 if that is 0)."""
    result, _ = orthogonalise(tree, cores, arithmetic)
    shed(tree, result, arithmetic, always=True)
    return result


def shed(tree: DimensionTree, cores: list[Array], arithmetic: Arithmetic, *, always: bool = False) -> None:
    """From the root down, drop the channels that a parent cannot reach; the root stays the centre.

    Unless `always`, only where shapes show them: a rank above the product of the parent's others.
    """
    for node, children in reversed(tree.joints):
        for axis, child in enumerate(children):
            shape = cores[node].shape
            if always or shape[axis] ** 2 > cores[node].size:
                basis, weights = factorise(unfold(cores[node], axis).T, arithmetic)
                cores[node] = fold(weights.T, shape, axis)
                cores[child] = mode_product(cores[child], basis.T, -1, arithmetic)


def truncate(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
    tolerance: object,
    max_ranks: Sequence[int | None],
) -> tuple[list[Array], int, Budget]:
    """Return truncated cores centred at the root, the power of two taken out, and the error made.

    Nodes are projected on their leading singular vectors, children first. Such projections are nested,
    so the squared error is exactly the sum of the squares left out, and at most 2d − 2 times that of the
    best tensor with these ranks (Hackbusch, Tensor Spaces and Numerical Tensor Calculus, §11.4.2).
    """

    def sweep(
        start: Sequence[Array], exponent: int, scaling: Scaling, work: Arithmetic = arithmetic
    ) -> tuple[list[Array], int, Budget]:
        budget = Budget(work, tolerance, len(cores) - 1)
        result, shift = _Projection(tree, start, budget, max_ranks, scaling).run()
        shed(tree, result, work)
        return result, exponent + shift, budget

    digits: Any = require_floating(arithmetic, "truncation").digits
    if any(type(core) is LimbArray and core.size >= _ROUNDED_IN_LIMBS for core in cores):
        with arithmetic.context(), suppress(CancellationError):
            result, exponent, budget = sweep(cores, 0, UNBOUNDED, FixedPoint(digits))
            kept = [arithmetic.held(core) if type(core) is LimbArray else core for core in result]
            return kept, exponent, budget
    return in_safe_gauge(sweep, tree, list(map(np.asarray, cores)), arithmetic)


@lru_cache(maxsize=16)
def _plan(tree: DimensionTree) -> tuple[list[list[tuple[int, int]]], list[int]]:
    """Return each node's (axis, child) pairs, the largest subtree first, and the nodes off the first descent."""
    order: list[list[tuple[int, int]]] = [[]] * len(tree)
    first = tree.first
    for node, children in tree.joints:
        order[node] = sorted(enumerate(children), key=lambda pair: (first[pair[1]] - pair[1], -pair[0]))
    descent = [tree.root]
    while order[descent[-1]]:
        descent.append(order[descent[-1]][0][1])
    return order, sorted(set(range(len(tree))).difference(descent))


class _Projection:
    """Truncates depth first without orthogonalising: short factors stand for the rest of the tree.

    `below[node]` gives a subtree's channels in an orthonormal basis, and `above[node]` does the same
    for everything else. The subtree entered first needs no `below` until it has been truncated, so a
    train costs one factor and one SVD a core.
    """

    def __init__(
        self,
        tree: DimensionTree,
        cores: Sequence[Array],
        budget: Budget,
        limits: Sequence[int | None],
        scaling: Scaling,
    ) -> None:
        self.tree, self.cores, self.budget, self.limits, self.scaling = tree, cores, budget, limits, scaling
        self.arithmetic, self.floats = budget.arithmetic, budget.arithmetic == FLOAT64
        self.below: list[Array | None] = [None] * len(cores)
        self.above: list[Array | None] = [None] * len(cores)
        self.result, self.exponent = list(cores), 0
        self.bare = {node for node in tree.leaf if is_identity(cores[node])}
        """Leaves that are identities, which need no work unless they are truncated."""

    def run(self) -> tuple[list[Array], int]:
        """Return the truncated cores and the power of two taken out."""
        tree, below, arithmetic = self.tree, self.below, self.arithmetic
        order, beside = _plan(tree)
        for node in beside:
            if node not in self.bare:
                below[node] = self._factor(unfold(self._gathered(node), -1), node)

        # An entry is a node, the number of its children entered, and if that is all of them, the node's core
        # without the last, and that core times `above`.
        stack: list[tuple[int, int, Any, Any]] = [(tree.root, 0, None, None)]
        while stack:
            node, entered, core, weighted = stack.pop()
            children = order[node]
            if entered < len(children):
                axis, child = children[entered]
                below[child] = None
                core = self._gathered(node)
                weighted = self._weighted(core, node)
                last = entered + 1 == len(children)
                if child in self.bare and self._keeps_leaf(child, weighted, axis):
                    if last:
                        self._finish(node, core, weighted)
                    else:
                        stack.append((node, entered + 1, None, None))
                else:
                    self.above[child] = self._factor(unfold(weighted, axis), node)
                    stack.append(
                        (node, entered + 1, core, weighted) if last else (node, entered + 1, None, None)
                    )
                    stack.append((child, 0, None, None))
            elif children:
                axis, child = children[-1]
                if (factor := below[child]) is not None:
                    core, weighted = (mode_product(one, factor, axis, arithmetic) for one in (core, weighted))
                self._finish(node, core, weighted)
            else:
                self._finish(node, self.cores[node], self._weighted(self.cores[node], node))
        return self.result, self.exponent

    def _gathered(self, node: int) -> Array:
        core = self.cores[node]
        for axis, child in enumerate(self.tree.children[node]):
            if (factor := self.below[child]) is not None:
                core = mode_product(core, factor, axis, self.arithmetic)
        return core

    def _weighted(self, core: Array, node: int) -> Array:
        outside = self.above[node]
        return core if outside is None else mode_product(core, outside, -1, self.arithmetic)

    def _keeps_leaf(self, leaf: int, weighted: Array, axis: int) -> bool:
        """Say whether the Gram matrix of its parent's core shows that an identity leaf stays whole."""
        return not self.arithmetic.is_complex and self.budget.keeps_all(
            gram.of_columns(unfold(self.budget.floated(weighted), axis)), self.limits[leaf]
        )

    def _factor(self, matrix: Array, node: int) -> Array:
        """Return a short matrix that gives each vector the length that a node's `matrix` does, up to one scale."""
        quick = None
        if self.floats and matrix.size >= SMALL and len(matrix) > matrix.shape[1]:
            quick = gram.metric(matrix)
        factor = triangle(matrix, self.arithmetic) if quick is None else quick
        return self._rescaled(factor, node)[0]

    def _rescaled(self, factor: Array, node: int) -> tuple[Array, int]:
        below = map(self.below.__getitem__, self.tree.children[node])
        return self.scaling.rescaled_columns(factor, self.cores[node], self.above[node], *below)

    def _finish(self, node: int, core: Array, weighted: Array) -> None:
        self.scaling.bounded(weighted)
        if type(self.arithmetic) is FixedPoint:
            below = map(self.below.__getitem__, self.tree.children[node])
            self.arithmetic.check_product(weighted, self.cores[node], self.above[node], *below)
        if node == self.tree.root:
            self.result[node], shift = rescaled(core, self.arithmetic)
        else:
            basis = self.budget.range(weighted.reshape(-1, weighted.shape[-1]), self.limits[node])
            if node in self.bare and basis.shape == core.shape:
                return
            self.result[node] = basis.reshape((*core.shape[:-1], -1))
            kept = product(self.arithmetic.adjoint(basis), core.reshape(len(basis), -1), self.arithmetic)
            self.below[node], shift = self._rescaled(kept, node)
        self.exponent += shift
