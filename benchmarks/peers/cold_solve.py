"""Our side of a comparison, in a fresh process with an empty cache. Arguments: a problem file, options as JSON."""

import json
import os
import sys
import tempfile
import time
import tracemalloc

from exacttensor.eigen import solve
from exacttensor.operators.problem.problem import Problem

solve.perf_counter = time.process_time  # the clock that the peer is read on
options = json.loads(sys.argv[2])
with tempfile.TemporaryDirectory() as os.environ["EXACTTENSOR_CACHE"]:
    if options.pop("memory", False):
        tracemalloc.start()
    began = time.process_time()
    problem = Problem.from_file(sys.argv[1], **options.pop("keys", {}))
    problem.operator()
    built = time.process_time() - began
    result = solve.solve(problem, lower=False, **options)
figures = {"build": built, "seconds": built + result.seconds["solve"], "bound": result.seconds["certify"]}
print(
    json.dumps(
        {**figures, "value": float(result.eigenvalues[0]), "bytes": tracemalloc.get_traced_memory()[1]}
    )
)
