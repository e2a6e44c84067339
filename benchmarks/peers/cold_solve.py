"""Our side of a comparison, in a fresh process with an empty cache. Arguments: a problem file, options as JSON."""

import json
import os
import resource
import sys
import tempfile
import time
import tracemalloc

from exacttensor.eigen import on_bases
from exacttensor.eigen.solve import solve
from exacttensor.operators.problem.problem import Problem

on_bases.perf_counter = time.process_time  # the clock that the peer is read on
options = json.loads(sys.argv[2])
with tempfile.TemporaryDirectory() as os.environ["EXACTTENSOR_CACHE"]:
    if options.pop("memory", False):
        tracemalloc.start()
    began = time.process_time()
    problem = Problem.from_file(sys.argv[1], **options.pop("keys", {}))
    read = time.process_time() - began
    if not problem.metastable:  # whose solve chooses another tree
        problem.operator()
    built = time.process_time() - began
    result = solve(problem, **{"lower": False} | options)
figures = {
    "read": read,
    "build": built,
    "seconds": built + result.seconds["solve"],
    "bound": result.seconds["certify"],
    "value": float(result.eigenvalues[0]),
    "values": list(map(float, result.eigenvalues)),
    "error": result.error,
    "widths": result.certificate.widths,
    "bytes": tracemalloc.get_traced_memory()[1],
    "resident": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    * (1 if sys.platform == "darwin" else 1024),
}
print(json.dumps(figures))
