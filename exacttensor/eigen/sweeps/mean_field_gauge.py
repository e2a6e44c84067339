"""The gauge in which each edge's mean-field operator is diagonal, and the strength of each channel.

The mean-field operator of an edge is H averaged over the state on the far side. In its eigenbasis on every
leg a local problem is nearly diagonal, so its diagonal is a good preconditioner.
"""

from collections.abc import Sequence

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.operators.tree_contraction import Contraction


def eigenbasis(
    message: Array, weights: Array, arithmetic: Floating, is_outer: bool = False
) -> tuple[Array, Array]:
    """Return the float64 levels of Σ weights[c] · message[c], and columns that diagonalise it to float64.

    `message` is in float64; the columns are orthonormal in `arithmetic`. Channel 0 is left out as the
    identity, unless the message `is_outer`: there it holds the terms that lie wholly outside.
    """
    size, first = message.shape[1], int(not is_outer)
    field = weights[first:] @ message[first:].reshape(-1, size * size)
    levels, vectors = FLOAT64.eigh(field.reshape(size, size))
    return levels, arithmetic.orthonormalised(vectors)


def field_weights(contraction: Contraction, cores: Sequence[Array], up: Sequence[Array]) -> list[Array]:
    """Return, for each node, the mean of what multiplies each of its channels outside its subtree.

    The float64 `cores` are orthogonal towards the root, and the mean is over their orthonormal states.
    """
    states = cores[-1].shape[-1]
    top = np.stack([np.zeros((states, states)), np.eye(states) / states])
    down = contraction.downward(cores, up, [0] * len(cores), top)
    return [message.trace(0, 1, 2) for message in down]


def strengths(contraction: Contraction, leaves: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    """Return the typical size of each node's channels inside its subtree, and of their partners outside.

    `leaves[variable]` holds the row Mφ for each of a leaf's matrices M and a typical φ. Summands add in squares,
    so that a channel whose mean vanishes by symmetry still counts.
    """
    tree, bond = contraction.tree, contraction.operator.bond
    inside: list[Array] = []
    summands: dict[int, tuple[Array, Array, list[Array]]] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for node, variable in enumerate(tree.variable):
            if variable is not None:
                inside.append((leaves[variable] ** 2).sum(axis=1))
                continue
            transfers = contraction.operator.transfers[node]
            squares = contraction.arithmetic.to_float(transfers.coefficients) ** 2
            factors = [
                inside[child][transfers.children[:, leg]] for leg, child in enumerate(tree.children[node])
            ]
            inside.append(np.bincount(transfers.channels, np.prod([squares, *factors], axis=0), bond[node]))
            summands[node] = transfers.channels, squares, factors
        outside = [np.array([0.0, 1.0])] * len(tree)
        for node, (channels, squares, factors) in reversed(summands.items()):
            above = outside[node][channels] * squares
            for leg, child in enumerate(tree.children[node]):
                others = np.prod([above, *factors[:leg], *factors[leg + 1 :]], axis=0)
                outside[child] = np.bincount(
                    contraction.operator.transfers[node].children[:, leg], others, bond[child]
                )
    return [np.sqrt(np.fmin(squares, 1e300)) for squares in inside], [
        np.sqrt(np.fmin(squares, 1e300)) for squares in outside
    ]
