"""An operator on a binary tree, flattened into a circuit of sums of products.

The circuit acts on a table with one row for each channel of each node, and one column for each pair of CP
terms. Subtrees with equal inputs and equal entries become one node, so d equal variables cost O(log d).
"""

from collections.abc import Sequence

import numpy as np

from exacttensor.errors import MismatchError
from exacttensor.kernels.cp_layout import Circuit
from exacttensor.operators.discrete import DiscreteOperator


def flatten(operator: DiscreteOperator, inputs: Sequence[int]) -> Circuit:
    """Return the circuit in which variable j reads input `inputs[j]`; the inputs are numbered from 0."""
    tree = operator.tree
    count = max(inputs) + 1
    bonds, heights = [0] * count, [0] * count
    pairs = [(0, 0)] * count
    transfers = [operator.transfers[tree.leaf[0]]] * count
    known: dict[tuple[object, ...], int] = {}
    merged: list[int] = []
    for node, variable in enumerate(tree.variable):
        if variable is not None:
            merged.append(inputs[variable])
            bonds[inputs[variable]] = operator.bond[node]
            continue
        if len(tree.children[node]) != 2:
            raise MismatchError("CP contraction needs the operator on a binary tree")
        left, right = (merged[child] for child in tree.children[node])
        here = operator.transfers[node]
        # Object arrays compare here by identity, which holds: equal coefficients are rounded only once.
        key = left, right, here.channels.tobytes(), here.children.tobytes(), here.coefficients.tobytes()
        merged.append(known.setdefault(key, len(bonds)))
        if merged[-1] == len(bonds):
            bonds.append(operator.bond[node])
            heights.append(1 + max(heights[left], heights[right]))
            pairs.append((left, right))
            transfers.append(here)
    order = np.argsort(heights, kind="stable")
    children = np.argsort(order)[np.array(pairs)[order]]
    rows = np.concatenate([[0], np.cumsum(np.array(bonds)[order])])
    transfers = [transfers[node] for node in order]
    owner = np.repeat(np.arange(len(order)), [len(here) for here in transfers])
    operands = np.concatenate([here.children.reshape(-1, 2) for here in transfers]) + rows[children[owner]]
    return Circuit(
        levels=np.searchsorted(np.sort(heights), np.arange(max(heights) + 2)),
        rows=rows,
        entries=np.searchsorted(owner, np.arange(len(order) + 1)),
        children=children,
        target=np.concatenate([here.channels for here in transfers]) + rows[owner],
        left=operands[:, 0].copy(),
        right=operands[:, 1].copy(),
        coefficients=np.concatenate([here.coefficients for here in transfers]),
    )
