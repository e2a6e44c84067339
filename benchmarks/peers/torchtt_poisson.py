"""torchTT's AMEn solver (C++) on −Δu + cu = 1 in [0, 1]ᵈ. Prints [seconds, ∫u, u at the centre].

    torchtt_poisson.py poisson|coupled DIMENSION SIZE EPS

The coupled problem has c = 1 + Σ xᵢxᵢ₊₁. The basis is Pₖ₊₂ − Pₖ, turned so that the mass matrix is I and the
stiffness diagonal, which suits torchTT's preconditioner best. Only the solve is timed.
"""

import json
import sys
import time

import numpy as np
import torch
import torchtt
from numpy.polynomial.legendre import leggauss, legvander
from scipy.linalg import eigh

torch.set_num_threads(1)
torch.manual_seed(0)
is_coupled, dimension, size, eps = (
    sys.argv[1] == "coupled",
    int(sys.argv[2]),
    int(sys.argv[3]),
    float(sys.argv[4]),
)

nodes, weights = leggauss(size + 3)
unit_stiffness = (np.eye(size + 2, size, -2) - np.eye(size + 2, size)) / np.sqrt(8 * np.arange(size) + 12)
values = legvander(nodes, size + 1) @ unit_stiffness
inverse_levels, modes = eigh(values.T * weights / 2 @ values)
change = unit_stiffness @ modes / np.sqrt(inverse_levels)
values = legvander(nodes, size + 1) @ change

one, zero, stiffness = np.eye(size), np.zeros((size, size)), np.diag(1 / inverse_levels)
position = values.T * weights * (nodes + 1) / 4 @ values
blocks = [[one, position, stiffness + one / dimension], [zero, zero, position], [zero, zero, one]]
core = np.array(blocks if is_coupled else [[one, stiffness], [zero, one]]).transpose(0, 2, 3, 1)
operator = torchtt.TT([torch.tensor(c.copy()) for c in [core[:1], *[core] * (dimension - 2), core[..., -1:]]])


def power(vector):
    return torchtt.TT([torch.tensor(vector.reshape(1, size, 1))] * dimension)


load, centre = weights / 2 @ values, (legvander(0.0, size + 1) @ change)[0]
start = time.process_time()
u = torchtt.solvers.amen_solve(
    operator,
    power(load),
    x0=power(load),
    eps=eps,
    nswp=22,
    kickrank=4,
    max_full=256,
    preconditioner="c",
    use_cpp=True,
)
seconds = time.process_time() - start
print(json.dumps([seconds, float(torchtt.dot(u, power(load))), float(torchtt.dot(u, power(centre)))]))
