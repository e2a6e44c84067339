"""Fit the composition from ROWS samples in a fresh process, and print the peak memory. Usage: ROWS."""

import json
import resource
import sys

from exacttensor.experiments.composition import trial

figures, _ = trial(int(sys.argv[1]), seed=0)
unit = 1 if sys.platform == "darwin" else 1024
print(json.dumps(figures | {"bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}))
