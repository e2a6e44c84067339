"""tensap's tree regression with rank and tree adaptation. Usage: FILE.npz SEED SECONDS.

The file holds training and test rows on [−1, 1] and their values. The settings are those of tensap's
tutorial on tree-based learning: Legendre degree 8, a permuted linear tree, five sweeps a step. It stops at
the first step that ends after SECONDS, and prints each step's time and test error.
"""

import contextlib
import json
import sys
import time

import numpy as np
import tensap

data, seed, limit = dict(np.load(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3])
np.random.seed(seed)
dimension = data["rows"].shape[1]
polynomials = tensap.UniformRandomVariable(-1, 1).orthonormal_polynomials()
bases = tensap.FunctionalBases([tensap.PolynomialFunctionalBasis(polynomials, range(9))] * dimension)
steps = []


def record(_, fitted, *__):
    """Note a step, off the clock; tensap calls this after each step's fit."""
    global start
    now = time.process_time()
    misfit = np.ravel(tensap.FunctionalTensor(fitted.tensor, bases)(data["tests"])) - data["truth"]
    steps.append({"seconds": now - start, "error": np.linalg.norm(misfit) / np.linalg.norm(data["truth"])})
    if now - start > limit:
        raise TimeoutError
    start += time.process_time() - now


tensap.TreeBasedTensorLearning.adaptation_display = record
start = time.process_time()
learner = tensap.TreeBasedTensorLearning.tensor_train_tucker(dimension, tensap.SquareLossFunction())
learner.tree.dim2ind = np.random.permutation(learner.tree.dim2ind)
learner.tree = learner.tree.update_dims_from_leaves()
learner.bases, learner.bases_eval = bases, bases.eval(data["rows"])
learner.training_data = [None, data["values"]]
learner.initialization_type = "canonical"
learner.tolerance |= {"on_error": 1e-14, "on_stagnation": 1e-14}
learner.rank_adaptation = learner.tree_adaptation = learner.display = True
learner.linear_model_learning.regularization = False
learner.linear_model_learning.basis_adaptation = learner.linear_model_learning.error_estimation = True
learner.rank_adaptation_options |= {"max_iterations": 100, "theta": 0.8}
learner.alternating_minimization_parameters |= {"max_iterations": 5, "stagnation": 1e-10}
with contextlib.suppress(TimeoutError):
    learner.solve()
print("\n" + json.dumps(steps))
