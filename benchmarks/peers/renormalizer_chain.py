"""The 16-mode packet by Renormalizer's projector splitting. Arguments: size, rank and step.

Prints the CPU seconds, and the real and imaginary parts of the autocorrelation at t = 1 … 10.
"""

import json
import logging
import math
import sys
import time

import numpy as np
from renormalizer import BasisSHO, Model, Mpo, Mps, Op
from renormalizer.utils import CompressConfig, CompressCriteria, EvolveConfig, EvolveMethod

MODES = 16
size, rank, step = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
logging.disable(logging.WARNING)
np.random.seed(0)

began = time.process_time()
terms = [Op(square, mode, 0.5) for mode in range(MODES) for square in ("p^2", "x^2")]
terms += [Op("x x", [mode, mode + 1], -0.2) for mode in range(MODES - 1)]
model = Model([BasisSHO(mode, 1.0, size) for mode in range(MODES)], terms)
operator = Mpo(model)
coherent = np.array([math.exp(-0.25) / math.sqrt(2**n * math.factorial(n)) for n in range(size)])
start = Mps.hartree_product_state(model, {0: coherent})
state = start.copy()
state.compress_config = CompressConfig(CompressCriteria.fixed, max_bonddim=rank)
state.evolve_config = EvolveConfig(EvolveMethod.tdvp_ps)
state = state.expand_bond_dimension(operator, include_ex=False)
values = []
for _ in range(10):
    for _ in range(round(1 / step)):
        state = state.evolve(operator, step)
    values.append(complex(start.conj().dot(state) * state.coeff))
print(json.dumps([time.process_time() - began, [[value.real, value.imag] for value in values]]))
