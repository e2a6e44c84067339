"""The Gauss–Lobatto rule of the oracles. It shares no code with the package."""

import numpy as np
from numpy.polynomial import legendre


def lobatto(degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes and weights on [−1, 1], and the matrix that takes values at the nodes to slopes there."""
    highest = legendre.Legendre.basis(degree)
    nodes = np.r_[-1, highest.deriv().roots().real, 1]
    weights = 2 / (degree * (degree + 1) * highest(nodes) ** 2)
    table = legendre.legval(nodes, legendre.legder(np.eye(degree + 1))).T
    return nodes, weights, table @ np.linalg.inv(legendre.legvander(nodes, degree))
