"""The least value of a term of the potential."""

from functools import lru_cache, reduce

import numpy as np

from exacttensor.arithmetic.rigorous.intervals import extent, times
from exacttensor.operators.problem.problem import Problem, Term


def infimum(term: Term, problem: Problem) -> float:
    """Return a proved lower bound of a term over the domain, which may be −∞."""
    parts = [(term.coefficient, problem.domains[0]), *((f, problem.domains[j]) for j, f in term.factors)]
    return _least_product(tuple(extent(*part) for part in parts))


@lru_cache(maxsize=4096)
def _least_product(extents: tuple[tuple[float, float], ...]) -> float:
    with np.errstate(all="ignore"):
        return float(reduce(times, (tuple(np.array(pair)[:, None]) for pair in extents))[0][0])
