"""An operator applied to a function or a tensor, and between two of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import repeat
from math import prod
from typing import TypeAlias

import numpy as np
import sympy

from exacttensor.arithmetic import Array, Scalar
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.families.indicator import Indicator
from exacttensor.errors import InputError, MismatchError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.sum_of_products import Expansion
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import DiscreteOperator, with_matrices
from exacttensor.operators.factors import ONE
from exacttensor.operators.images import images, pairing
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.tensors.cores.modes import mode_product
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

Function: TypeAlias = TreeFunction | CPFunction
Operand: TypeAlias = Function | TreeTensor | CPTensor
Weights: TypeAlias = Sequence[sympy.Expr]
OnTree: TypeAlias = Callable[[DimensionTree], TreeOperator]


def as_function(operand: Operand, dimension: int, sizes: Mapping[int, int]) -> Function:
    """Return an operand that fits an operator; a tensor as a function of discrete variables."""
    if not isinstance(operand, Operand):
        raise InputError(
            f"an operator applies to a tree or CP function or tensor, not {type(operand).__name__}"
        )
    if operand.dimension != dimension:
        raise MismatchError(
            f"the operator has {dimension} variables, but its operand has {operand.dimension}"
        )
    if isinstance(operand, TreeTensor):
        operand = TreeFunction(operand, map(cache(Indicator), operand.shape))
    elif isinstance(operand, CPTensor):
        operand = CPFunction(operand, map(cache(Indicator), operand.shape))
    for j, size in sizes.items():
        basis = operand.bases[j].raw
        if not isinstance(basis, Indicator) or len(basis.levels) != size:
            raise MismatchError(
                f"x[{j}] has {size} levels in the operator, but {basis.size} {basis.name} functions here"
            )
    return operand


def form(
    on_tree: OnTree, left: Function, right: Function, weak: bool = False, weights: Weights = ()
) -> Scalar | Array:
    """Return ∫ Π weights · left · A right. An axis of outputs is kept only if it is longer than 1."""
    if left.arithmetic != right.arithmetic:
        raise MismatchError(f"the arithmetics differ, {left.arithmetic} and {right.arithmetic}; use astype")
    trees = [function.tree for function in (left, right) if isinstance(function, TreeFunction)]
    tree, arithmetic = trees[0] if trees else DimensionTree.linear(left.dimension), left.arithmetic
    bra, ket = (
        f.tensor if trees[:1] == [getattr(f, "tree", 0)] else f.to_tree(tree).tensor for f in (left, right)
    )
    operator = _between(on_tree(tree), left, right, weights, LocalOperator.matrix if weak else pairing)
    with arithmetic.context():
        up, exponents = Contraction(operator).against(ket.arrays).upward(bra.arrays)
    value, exponent = up[-1][1], sum(exponents)
    keep = tuple(0 if outputs == 1 else slice(None) for outputs in value.shape)
    return Scaled(value[keep], exponent + bra.exponent + ket.exponent, arithmetic).value()


def spread(on_tree: OnTree, state: TreeFunction, weights: Weights) -> tuple[float, float]:
    """Return about ‖Au − ⟨A⟩u‖ and ‖Au‖, for a float64 unit state on bases orthonormal under the weights.

    The image is projected on those bases.
    """
    operator = _between(on_tree(state.tree), state, state, weights, pairing)
    image = state.tensor.with_cores(*applied_cores(operator, state.tensor.arrays))
    norm, mean = float(image.norm()), float(state.tensor.inner(image))
    return max(norm**2 - mean**2, 0) ** 0.5, norm


def _between(
    operator: TreeOperator,
    left: Function,
    right: Function,
    weights: Weights,
    matrix: Callable[[LocalOperator, Basis, Basis], ExactMatrix],
) -> DiscreteOperator:
    @cache
    def stacked(
        channels: tuple[LocalOperator, ...], weight: sympy.Expr, rows: Basis, columns: Basis
    ) -> Array:
        return np.stack(
            [matrix(one.times(weight), rows, columns).rounded_in(left.arithmetic) for one in channels]
        )

    matrices = map(stacked, operator.leaves, weights or repeat(ONE), left.bases, right.bases)
    return with_matrices(operator, tuple(matrices), left.arithmetic)


def applied(on_tree: OnTree, terms: Expansion, function: Function, tol: float | None) -> Function:
    """Return A applied to a function, on bases that hold the image."""
    arithmetic = function.arithmetic
    image = cache(lambda channels, basis: images(channels, basis, arithmetic, tol))
    if isinstance(function, CPFunction):
        if tol is not None:
            raise InputError("a sum of products cannot be truncated; convert it to a tree to apply with tol")
        return _on_products(terms, function, image)
    operator = on_tree(function.tree)
    # With one variable, the identity is no part of the image.
    leaves = operator.leaves if function.dimension > 1 else (operator.leaves[0][1:] * 2,)
    bases, matrices = zip(*map(image, leaves, function.bases), strict=True)
    with arithmetic.context():
        cores, shift = applied_cores(with_matrices(operator, matrices, arithmetic), function.tensor.arrays)
    result = TreeFunction(function.tensor.with_cores(cores, shift), bases)
    return result if tol is None else result.truncate(tol)


def applied_cores(operator: DiscreteOperator, cores: Sequence[Array]) -> tuple[list[Array], int]:
    """Return the cores of the operator's image of a tree tensor, and the power of two taken out.

    Each rank is multiplied by the bond, but does not pass the product of the ranks below it.
    """
    tree, arithmetic, shift = operator.tree, operator.arithmetic, 0
    result: list[Array] = []
    # Each channel's image in the node's new functions: (channel, new rank, old rank).
    frames: list[Array] = []
    for node, (core, variable) in enumerate(zip(cores, tree.variable, strict=True)):
        if variable is None:
            below = [frames[child] for child in tree.children[node]]
            channels = _combined(operator, node, core, below)
        else:
            channels = np.stack([arithmetic.matmul(matrix, core) for matrix in operator.matrices[variable]])
        channels, exponent = arithmetic.split(channels[1:] if node == tree.root else channels)
        bond, *shape, rank = channels.shape
        columns = np.moveaxis(channels, 0, -2).reshape(prod(shape), bond * rank)
        if node == tree.root or prod(shape) > bond * rank:
            kept, passed = columns, arithmetic.eye(bond * rank)
        else:
            kept, passed = arithmetic.eye(prod(shape)), columns
        result.append(arithmetic.settle(kept.reshape(*shape, -1)))
        frames.append(passed.reshape(-1, bond, rank).swapaxes(0, 1))
        shift += int(exponent)
    return result, shift


def _combined(operator: DiscreteOperator, node: int, core: Array, below: Sequence[Array]) -> Array:
    """Return each channel of an interior node applied to its core, shape (bond, new ranks below…, rank)."""
    arithmetic = operator.arithmetic
    shape = (operator.bond[node], *(frame.shape[1] for frame in below), core.shape[-1])
    check_entries(prod(shape), arithmetic, "the image of the operator")
    channels = arithmetic.zeros(shape)
    for channel, children, coefficient in operator.transfers[node]:
        part = core * coefficient
        for leg, (frame, child) in enumerate(zip(below, children, strict=True)):
            part = mode_product(part, frame[child], leg, arithmetic)
        channels[channel] += part
    return channels


def _on_products(
    terms: Expansion,
    function: CPFunction,
    image: Callable[[tuple[LocalOperator, ...], Basis], tuple[Basis, Array]],
) -> CPFunction:
    """Return the image as a CP function, whose rank is multiplied by the number of terms."""
    products = sums.coefficients(terms) or {(): 0 * ONE}
    tensor, arithmetic = function.tensor, function.arithmetic
    check_entries(tensor.storage * len(products), arithmetic, "the image of the operator")
    chosen, factors, bases = list(map(dict, products)), [], []
    for j, (factor, basis) in enumerate(zip(tensor.arrays, function.bases, strict=True)):
        locals_ = [LocalOperator.of([(one[j], ONE)]) if j in one else IDENTITY for one in chosen]
        distinct = tuple(dict.fromkeys(locals_))
        target, matrices = image(distinct, basis)
        with arithmetic.context():
            columns = {one: arithmetic.matmul(m, factor) for one, m in zip(distinct, matrices, strict=True)}
        factors.append(np.concatenate([columns[local] for local in locals_], axis=1))
        bases.append(target)
    with arithmetic.context():
        factors[0] = factors[0] * np.repeat(arithmetic.array(list(products.values())), tensor.rank)
    weights = np.tile(tensor.weights, len(products))
    return CPFunction(CPTensor(factors, arithmetic, tensor.exponent, weights=weights), bases)
