"""Marginals of, and draws from, the square of a tree function whose cores are centred at the root."""

from collections.abc import Mapping, Sequence

import numpy as np

from exacttensor.learn.density.variables.axes import Axis
from exacttensor.learn.inputs.sampling import BLOCK_ENTRIES, row_blocks
from exacttensor.tensors.messages import contract_samples
from exacttensor.tensors.tree_tensor import TreeTensor


def log_squared(tensor: TreeTensor, features: Mapping[int, np.ndarray]) -> np.ndarray:
    """Return log ∫g² over the variables that have no (size, n) `features`, at the n points.

    At a point where a variable's features are NaN, it is integrated too.
    A subtree sends up, per point, a matrix F of shape (rank, columns): FFᵀ is the integral of the outer
    product of its functions. F is one column if nothing in it is integrated, and the identity if all is.
    """
    count = next(iter(features.values())).shape[1]
    whole = sum(not np.isnan(part[0]).any() for part in features.values()) == tensor.dimension
    width = 1 if whole else 8 * max(core.size for core in tensor.cores)
    blocks = (
        {j: part[:, rows] for j, part in features.items()} for rows in row_blocks(count, width, BLOCK_ENTRIES)
    )
    with np.errstate(divide="ignore"):
        return np.concatenate([_log_squared(tensor, block) for block in blocks])


def _log_squared(tensor: TreeTensor, features: Mapping[int, np.ndarray]) -> np.ndarray:
    tree = tensor.tree
    pending: dict[int, np.ndarray] = {}
    total = np.full(next(iter(features.values())).shape[1], 2 * np.log(2) * tensor.exponent)
    for node, (core, children) in enumerate(zip(tensor.cores, tree.children, strict=True)):
        variable = tree.variable[node]
        if variable is not None and variable in features:
            message = (core.T @ features[variable]).T[:, :, None]
            if (absent := np.isnan(features[variable][0])).any():
                identity = np.eye(core.shape[1])
                message = np.where(absent[:, None, None], identity, message * identity[0])
        elif any(child in pending for child in children):
            message = _joined(core, [pending.pop(child, None) for child in children])
        else:
            continue
        squares = np.einsum("nab,nab->n", message, message)
        total += np.log(squares)
        pending[node] = message / np.sqrt(np.where(squares > 0, squares, 1))[:, None, None]
    return total


def _joined(core: np.ndarray, factors: Sequence[np.ndarray | None]) -> np.ndarray:
    """Return a node's (n, rank, columns) factor from its children's; None is the identity."""
    if all(factor is not None and factor.shape[2] == 1 for factor in factors):
        columns = [factor[:, :, 0] for factor in factors if factor is not None]
        return contract_samples(core, columns)[:, :, None]
    block = core[None]
    for size, factor in zip(core.shape, factors, strict=False):
        # The child's axis leaves the front, and its columns join the back.
        block = block.reshape(len(block), size, -1).swapaxes(1, 2)
        block = block if factor is None else block @ factor
    block = block.reshape(len(block), core.shape[-1], -1)
    if block.shape[2] <= block.shape[1]:
        return block
    if block.shape[1] == 1:
        return np.linalg.norm(block, axis=2, keepdims=True)
    return np.swapaxes(np.linalg.qr(block.swapaxes(1, 2), mode="r"), 1, 2)


def draw_squared(
    tensor: TreeTensor, axes: Sequence[Axis], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (count, d) draws from g²/‖g‖², in O(count · storage) operations.

    The functions of a subtree are orthonormal, so integrating it out of g² is the same as drawing one of its
    channels by their squared weights. Each child is drawn given such channels of its later siblings and the
    points already drawn below its earlier ones; messages therefore stay vectors.
    """
    points = np.empty((count, tensor.dimension), order="F")
    for rows in row_blocks(count, sum(tensor.ranks), BLOCK_ENTRIES):
        _draw_block(tensor, axes, points[rows], rng)
    return points


def _draw_block(
    tensor: TreeTensor, axes: Sequence[Axis], points: np.ndarray, rng: np.random.Generator
) -> None:
    tree = tensor.tree
    down = {tree.root: np.ones((len(points), 1))}
    up: dict[int, np.ndarray] = {}
    stack = [tree.root]
    while stack:
        node = stack[-1]
        core, children, variable = tensor.cores[node], tree.children[node], tree.variable[node]
        known = [up[child] for child in children if child in up]
        if len(known) < len(children):
            stack.append(children[len(known)])
            down[stack[-1]] = _next_state(core, known, down[node], rng)
            continue
        if variable is None:
            message = contract_samples(core, [up.pop(child) for child in children])
        else:
            points[:, variable] = axes[variable].draw(core, down[node], rng)
            message = axes[variable].functions(points[:, variable], len(core))[0].T @ core
        up[node] = _unit_rows(message)
        del down[stack.pop()]


def _next_state(
    core: np.ndarray, known: Sequence[np.ndarray], above: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the (n, rank) state of the first child that is not `known`."""
    rank = core.shape[len(known)]
    arranged = np.moveaxis(core, -1, 0).reshape(core.shape[-1], *core.shape[: len(known)], -1)
    states = np.empty((len(above), rank))
    for rows in row_blocks(len(above), arranged.shape[-1]):
        block = contract_samples(arranged, [part[rows] for part in (above, *known)]).T
        block = block.reshape(rank, -1, block.shape[-1])
        weights = np.einsum("akn,akn->kn", block, block).cumsum(axis=0)
        channels = (weights < rng.random(block.shape[-1]) * weights[-1]).sum(axis=0)
        states[rows] = block[:, channels, np.arange(len(channels))].T
    return _unit_rows(states)


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.sqrt(np.einsum("nr,nr->n", rows, rows)), 1e-300)[:, None]
