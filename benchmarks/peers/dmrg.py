"""Renormalizer's one-site DMRG on a polynomial potential in Hermite functions of scale 1.

Arguments: a JSON file of terms, size, rank, passes, and the algorithm that builds the operator.
"""

import json
import logging
import sys
import time
from pathlib import Path

import numpy as np
from renormalizer import Model, Mpo, Mps, Op, optimize_mps
from renormalizer.model.basis import BasisSHO

logging.disable(logging.WARNING)
problem = json.loads(Path(sys.argv[1]).read_text())
size, rank, passes = map(int, sys.argv[2:5])
np.random.seed(0)

began = time.process_time()
model = Model(
    [BasisSHO(j, 1.0, size) for j in range(problem["dimension"])], [Op(*t) for t in problem["terms"]]
)
operator = Mpo(model, algo=sys.argv[5])
state = Mps.random(model, 0, rank, percent=1.0)
state.optimize_config.method = "1site"
state.optimize_config.procedure = [[rank, 0]] * passes
state.optimize_config.e_rtol = state.optimize_config.e_atol = 0
energies, _ = optimize_mps(state, operator)
print(json.dumps({"seconds": time.process_time() - began, "energies": list(map(float, energies))}))
