"""Our side of a comparison, in a fresh process with an empty cache. Arguments: a problem file, options as JSON."""

import json
import os
import resource
import sys
import tempfile
import time

import exacttensor as et


def resident() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


options = json.loads(sys.argv[2])
with tempfile.TemporaryDirectory() as os.environ["EXACTTENSOR_CACHE"]:
    # A first, tiny problem loads the modules, as the peer's imports are not timed either.
    et.solve(et.Problem(2, (0, 1), potential="x*y"), size=2, tol=0.1)
    before, began = resident(), time.process_time()
    problem = et.Problem.from_file(sys.argv[1], **options.pop("keys", {}))
    read = time.process_time() - began
    if not problem.metastable:  # whose solve chooses another tree
        problem.operator()
    built = time.process_time() - began
    result = et.solve(problem, **{"lower": False} | options)
    whole = time.process_time() - began
proof = (whole - built) * result.seconds["certify"] / sum(result.seconds.values())
figures = {
    "read": read,
    "build": built,
    "seconds": whole - proof,
    "bound": proof,
    "value": float(result.eigenvalues[0]),
    "values": list(map(float, result.eigenvalues)),
    "error": result.error,
    "widths": result.certificate.widths,
    "bytes": resident() - before,
    "resident": resident(),
}
print(json.dumps(figures))
