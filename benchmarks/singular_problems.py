"""Sturm–Liouville problems with singular or infinite ends, solved with default settings against their known levels.

The numbers are those of Pryce's test set. The other problems are solvable ones under a change of variable. An error
is relative to the level, or absolute for a level of 0. The lower bounds are timed elsewhere, and skipped here.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import jn_zeros

import exacttensor as et
from benchmarks.harness import Row, at_least, at_most, duration, timed
from benchmarks.sturm_liouville import CHANGES, transformed

TARGET = 1e-10
_K = np.arange(1, 106)
# For each: p, q, w, the domain, and the levels.
NAMED: dict[str, tuple[str, str, str, Any, Any]] = {
    "Bessel, 18": ("x", "0", "x", (0, 1), jn_zeros(0, 20) ** 2),
    "Legendre, 20": ("1 - x^2", "0", "1", (-1, 1), (_K * (_K - 1))[:20]),
    "Legendre in normal form, 22": ("1", "-sec(x)^2/4", "1", ("-pi/2", "pi/2"), (_K[:3] - 0.5) ** 2),
    "Hypergeometric, 23": ("1", "(241 - 242*cosh(x))/(4*sinh(x)^2)", "1", "half-line", -(_K[4::-1] ** 2)),
    "Coulomb, 30": ("1", "-1/x", "1", "half-line", -1 / (2 * _K[:65]) ** 2),
    "Laguerre, 32": ("1", "x^2 + 0.75/x^2", "1", "half-line", 4 * _K),
    "Bessel in normal form, 43": ("1", "-1/(4*x^2)", "1", (0, 1), jn_zeros(0, 3) ** 2),
}
HARDER: tuple[
    tuple[str, str, Any], ...
] = (  # changes that are singular, or that make an end infinite or finite
    ("string", "2*atan(x)/pi", "half-line"),
    ("string", "(1 + tanh(x))/2", "line"),
    ("string", "1 - exp(-x^2)", "half-line"),
    ("string", "x^0.3", (0, 1)),
    ("string", "(x + sqrt(x))/2", (0, 1)),
    ("pipe", "x^1.7", (0, 1)),
    ("Robin", "exp(x)", ("-oo", 0)),
    ("Robin", "x^3", (0, 1)),
    ("oscillator", "tan(x)", ("-pi/2", "pi/2")),
    ("oscillator", "atanh(x)", (-1, 1)),
    ("oscillator", "x - 1/x", "half-line"),
    ("Airy", "x/(1 - x)", (0, 1)),
    ("Coulomb", "x^2", "half-line"),
    ("Coulomb", "-log(1 - x)", (0, 1)),
    ("radial oscillator", "exp(x)", "line"),
    ("Bessel 0", "x/(1 + x)", "half-line"),
    ("Bessel 2", "x^(2/3)", (0, 1)),
    ("critical Bessel", "tanh(x)", "half-line"),
    ("Legendre", "tanh(x)", "line"),
    ("Pöschl–Teller", "log(x)", "half-line"),
)


def error(problem: et.Problem, levels: Any) -> float:
    """Return the largest error of the levels; infinite if the solve is refused or does not converge."""
    try:
        result = et.solve(problem, states=len(levels), lower=False, progress=False)
    except et.errors.ExactTensorError:
        return math.inf
    errors = np.abs(np.array(result.eigenvalues, float) - levels) / np.where(levels, np.abs(levels), 1)
    return float(errors.max()) if result.converged else math.inf


def rows() -> Iterator[Row]:
    for name, (p, q, w, domain, levels) in NAMED.items():
        problem = et.Problem(1, domain, operator=f"-D[0]*({p})*D[0]", potential=q, weight=w)
        seconds, found = timed(lambda problem=problem, levels=levels: error(problem, levels))
        yield at_most(f"{name}, {len(levels)} levels: error", found, TARGET, ours=duration(seconds))
    for title, changes in (("Changes of variable", CHANGES), ("Harder changes", HARDER)):
        errors = [error(*transformed(*change)) for change in changes]
        for (name, change, _), found in zip(changes, errors, strict=True):
            if found > TARGET:
                yield Row(f"Missed: {name} with y = {change}: error", "", figure=f"{found:.2g}")
        yield at_least(f"{title} that are right to 1e-10", sum(e <= TARGET for e in errors), len(changes))
