"""How much an error at each listed multi-index matters for the whole tensor, in the weighted Frobenius norm.

The interpolant spreads the value at a pivot over all indices, by a function that is 1 there and 0 at the other
pivots. The norm of that function is the pivot's weight. It is large where the interpolant extrapolates, so the
search for pivots moves there, and small where the tensor has no mass. All of this is in float64.
"""

import math
from collections.abc import Sequence

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.tensors.cores.modes import mode_product
from exacttensor.tensors.cross.skeleton import Leg, Node


def norms(functions: Array, legs: Sequence[Leg]) -> tuple[Array, Array]:
    """Return the logarithms of the norms of some functions, and the cosines of the angles between them.

    `functions` has an axis for the pivots of each leg, or for all indices of a variable, and a last one.
    """
    log_scale = 0.0
    for axis, leg in enumerate(legs):
        weights = leg.log_weights if leg.variable is not None else leg.log_weights[list(leg.pivots)]
        functions = functions * np.exp(weights - weights.max()).reshape(-1, *[1] * (len(legs) - axis))
        log_scale += weights.max()
    largest = np.abs(functions).reshape(-1, functions.shape[-1]).max(axis=0).clip(np.finfo(float).tiny)
    functions = images = functions / largest
    for axis, leg in enumerate(legs):
        images = images if leg.variable is not None else mode_product(images, leg.cosines, axis, FLOAT64)
    gram = functions.reshape(-1, len(largest)).T @ images.reshape(-1, len(largest))
    lengths = np.sqrt(gram.diagonal().clip(np.finfo(float).eps))  # what cancels further is not known
    return np.log(lengths) + np.log(largest) + log_scale, (gram / lengths / lengths[:, None]).clip(-1, 1)


def weigh_spares(node: Node, axis: int, log_sizes: Array) -> None:
    """Weigh each multi-index of a leg that is no pivot as if it held as much as the largest one.

    `log_sizes` are those of the node's entries.
    """
    leg = node.legs[axis]
    for other, one in enumerate(node.legs):
        if other != axis:
            counted = range(len(one)) if one.variable is not None else one.pivots
            weights = np.full(len(one), -np.inf)
            weights[list(counted)] = one.log_weights[list(counted)]
            log_sizes = log_sizes + weights.reshape(-1, *[1] * (len(node.legs) - other - 1))
    slices = np.moveaxis(log_sizes, axis, 0).reshape(len(leg), -1).max(axis=1)
    pivots = list(leg.pivots)
    largest, plain = (slices + leg.log_weights)[pivots].max(), leg.log_weights[pivots].max()
    for spare in set(range(len(leg))) - set(pivots):
        leg.log_weights[spare] = largest - slices[spare] if slices[spare] > -math.inf else plain
