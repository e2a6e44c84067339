"""tensap's L² density estimator with rank and tree adaptation. Usage: FILE.npz SEED STEPS.

The file holds the samples, further ones to choose the model by, the half-widths of the box, and the points,
weights and true densities that measure the error. The settings are those of tensap's own example for this
density (degree 20), but with five sweeps a step in place of up to fifty, which is faster.
"""

import json
import sys
import time

import numpy as np
import tensap

data, seed, steps = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
np.random.seed(seed)
finished = []
# tensap calls this once after each step's fit.
tensap.TreeBasedTensorLearning.adaptation_display = lambda *_: finished.append(time.perf_counter())

start, began = time.perf_counter(), time.process_time()
variables = [tensap.UniformRandomVariable(-half, half) for half in data["half_widths"]]
learner = tensap.TreeBasedTensorLearning.tensor_train_tucker(len(variables), tensap.DensityL2LossFunction())
learner.tree.dim2ind = np.random.permutation(learner.tree.dim2ind)
learner.tree = learner.tree.update_dims_from_leaves()
learner.bases = tensap.FunctionalBases(
    [tensap.PolynomialFunctionalBasis(one.orthonormal_polynomials(), range(21)) for one in variables]
)
learner.training_data, learner.test_data = data["samples"], data["further"]
learner.bases_eval = learner.bases.eval(learner.training_data)
learner.initialization_type = "random"
learner.tolerance["on_error"] = -np.inf
learner.test_error = learner.rank_adaptation = learner.tree_adaptation = learner.display = True
learner.linear_model_learning.regularization = False
learner.linear_model_learning.basis_adaptation = learner.linear_model_learning.error_estimation = True
learner.rank_adaptation_options |= {"max_iterations": steps, "theta": 0.8}
learner.tree_adaptation_options["tolerance"] = 1e-6
learner.alternating_minimization_parameters["max_iterations"] = 5
_, output = learner.solve()
total, used = time.perf_counter() - start, time.process_time() - began

chosen = int(np.argmin(output["test_error_iterations"]))
values = np.ravel(output["iterates"][chosen](data["points"])) / np.prod(2 * data["half_widths"])
error = np.sqrt(data["weights"] @ (values - data["true"]) ** 2 / (data["weights"] @ data["true"] ** 2))
print(
    "\n"
    + json.dumps({"error": error, "seconds": finished[chosen] - start, "total": total, "processor": used})
)
