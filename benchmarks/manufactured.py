"""Seeded linear problems with known solutions, and ⟨f, u⟩ by mpmath's quadrature at 45 digits."""

from functools import cache
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy

from exacttensor import Problem

T = sympy.Symbol("t")
ENDS = {
    "dirichlet": lambda s: s * (1 - s),
    "neumann": lambda s: s**2 * (1 - s) ** 2,
    "robin(2)": lambda s: s**2 * (1 - s) ** 2,
}
"""For each condition, a factor that makes any function meet it at s = 0 and s = 1."""


class Manufactured(NamedTuple):
    problem: Problem
    source: sympy.Expr
    options: dict[str, Any]
    value: mpmath.mpf


@cache
def _integral(factor: sympy.Expr, start: int, end: int) -> mpmath.mpf:
    return mpmath.quad(sympy.lambdify(T, factor, "mpmath"), [start, end], method="gauss-legendre")


def manufactured(seed: int) -> Manufactured:
    """Return a problem in one to three variables, with a loose or tight tolerance, or cut short."""
    random = np.random.default_rng(seed)

    def pick(*choices: Any) -> Any:
        return choices[random.integers(len(choices))]

    x = sympy.symbols(f"x0:{pick(1, 2, 2, 3)}")
    domains = [pick((0, 1), (-1, 1), (0, 3)) for _ in x]
    boundaries = [pick("dirichlet", "dirichlet", "neumann", "robin(2)") for _ in x]
    is_coupled, is_lifted = pick(1, 1, 0) if len(x) > 1 else 0, pick(1, 0, 0, 0)
    diffusions = [pick(1, 2, 1 + v**2) + is_coupled * pick(0, 0, x[j - 1] ** 2) for j, v in enumerate(x)]
    potential = pick(1, 5, 1 + x[0] ** 2) + is_coupled * pick(x[0] * x[-1] + 9, 3 * x[0] ** 2 * x[-1] ** 2)
    u = sympy.prod(
        ENDS[boundary]((v - start) / sympy.S(end - start))
        * pick(1, 1 + v, v**9, sympy.exp(v), sympy.exp(-3 * v))
        for v, (start, end), boundary in zip(x, domains, boundaries, strict=True)
    )
    lifting = is_lifted * pick(1 + x[0], x[0] ** 2 * x[-1], sympy.exp(x[-1]))
    u += lifting
    f = sympy.expand(potential * u - sum((a * u.diff(v)).diff(v) for a, v in zip(diffusions, x, strict=True)))
    with mpmath.workdps(45):
        value = mpmath.mpf(0)
        for term in sympy.Add.make_args(sympy.expand(f * u)):
            product = mpmath.mpf(1)
            for v, ends in zip(x, domains, strict=True):
                term, factor = term.as_independent(v, as_Add=False)
                product *= _integral(factor.xreplace({v: T}), *ends)
            value += product * term.p / term.q
    text = " ".join(f"- D[{j}]*({a})*D[{j}]" for j, a in enumerate(diffusions))
    for j, v in enumerate(x):
        text = text.replace(str(v), f"x[{j}]")
    problem = Problem(len(x), domains, [[one] * 2 for one in boundaries], operator=text, potential=potential)
    options = pick({"tol": 1e-2}, {"tol": 1e-5}, {}, {"tol": 1e-11}, {"steps": 1}, {"rank": 1, "steps": 3})
    return Manufactured(problem, f, options | ({"boundary_values": lifting} if is_lifted else {}), value)
