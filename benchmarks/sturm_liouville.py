"""Thirty Sturm–Liouville problems, made from solvable ones by changes of variable, and the widths of their bounds.

If −v″ + V(y)·v = λ·v and y = g(x), then u(x) = v(g(x)) has −(u′/g′)′ + g′·V(g)·u = λ·g′·u. Each problem is
solved with default settings for three levels. It is sharp if its bounds hold the known levels and their relative
width is at most 10⁻⁸.
"""

import math
from collections.abc import Iterator
from typing import Any

import sympy
from scipy.optimize import brentq
from scipy.special import ai_zeros, jn_zeros

import exacttensor as et
from benchmarks.harness import Row, at_least
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import from_text, to_text

SHARP = 1e-8
_ROBIN = [
    brentq(lambda k: k * math.cos(k) + math.sin(k), (n + 0.5) * math.pi, (n + 1) * math.pi) for n in range(3)
]
_WAVES = [(n * math.pi) ** 2 for n in range(4)]
# For each: p, q and w in y, the conditions, and the levels.
SOLVABLE: dict[str, tuple[str, str, str, Any, Any]] = {
    "string": ("1", "0", "1", "dirichlet", _WAVES[1:]),
    "free string": ("1", "1", "1", "neumann", [1 + level for level in _WAVES[:3]]),
    "pipe": ("1", "0", "1", [["dirichlet", "neumann"]], [((n + 0.5) * math.pi) ** 2 for n in range(3)]),
    "Robin": ("1", "0", "1", "robin", [k * k for k in _ROBIN]),
    "ring": ("1", "1", "1", "periodic", [1, 2, 2]),
    "oscillator": ("1", "x^2", "1", "dirichlet", [1, 3, 5]),
    "Airy": ("1", "x", "1", "dirichlet", -ai_zeros(3)[0]),
    "Coulomb": ("1", "-2/x", "1", "dirichlet", [-1, -1 / 4, -1 / 9]),
    "radial oscillator": ("1", "x^2 + 2/x^2", "1", "dirichlet", [5, 9, 13]),
    "Bessel 0": ("x", "0", "x", "dirichlet", jn_zeros(0, 3) ** 2),
    "Bessel 2": ("x", "4/x", "x", "dirichlet", jn_zeros(2, 3) ** 2),
    "critical Bessel": ("1", "-1/(4*x^2)", "1", "dirichlet", jn_zeros(0, 3) ** 2),
    "Legendre": ("1 - x^2", "1", "1", "dirichlet", [1, 3, 7]),
    "sphere": ("x^2", "0", "x^2", "dirichlet", _WAVES[1:]),
    "Pöschl–Teller": ("1", "-20/cosh(x)^2", "1", "dirichlet", [-16, -9, -4]),
}
CHANGES: tuple[tuple[str, str, Any], ...] = (  # a solvable problem, y in x, and the domain of x
    ("string", "log(x)", (1, "E")),
    ("string", "(x + x^2)/2", (0, 1)),
    ("string", "tan(x)", (0, "pi/4")),
    ("string", "2 - 2/x", (1, 2)),
    ("string", "sqrt(x) - 1", (1, 4)),
    ("string", "x^2", (0, 1)),
    ("string", "sqrt(x)", (0, 1)),
    ("free string", "exp(x) - 1", (0, "log(2)")),
    ("free string", "(3*x + x^3)/4", (0, 1)),
    ("pipe", "2*sin(x)", (0, "pi/6")),
    ("pipe", "2*x/(1 + x)", (0, 1)),
    ("Robin", "(2*x + x^2)/3", (0, 1)),
    ("Robin", "log(x)", (1, "E")),
    ("ring", "x + sin(x)/3", (0, "2*pi")),
    ("oscillator", "x + x^3/10", "line"),
    ("oscillator", "sinh(x)", "line"),
    ("oscillator", "2*x + tanh(x)", "line"),
    ("oscillator", "log(x)", "half-line"),
    ("Airy", "x + x^2/4", "half-line"),
    ("Airy", "exp(x) - 1", "half-line"),
    ("Coulomb", "x + x^2/10", "half-line"),
    ("radial oscillator", "sinh(x)", "half-line"),
    ("Bessel 0", "(x + x^2)/2", (0, 1)),
    ("Bessel 0", "sqrt(x)", (0, 1)),
    ("Bessel 2", "2*sin(x)", (0, "pi/6")),
    ("critical Bessel", "(x + x^2)/2", (0, 1)),
    ("Legendre", "-cos(x)", (0, "pi")),
    ("Legendre", "(3*x + x^3)/4", (-1, 1)),
    ("sphere", "log(x)", (1, "E")),
    ("Pöschl–Teller", "x + x^3/20", "line"),
)


def transformed(name: str, change: str, domain: Any) -> tuple[et.Problem, list[float]]:
    """Return a solvable problem in the variable x, where y is `change`, and its three lowest levels."""
    *coefficients, boundary, levels = SOLVABLE[name]
    y = from_text(change)
    slope = y.diff(X)
    p, q, w = (from_text(text).subs(X, y) for text in coefficients)
    if boundary == "robin":  # v′ + v = 0 at y = 1
        boundary = [["dirichlet", f"robin({to_text(slope.subs(X, from_text(str(domain[1]))))})"]]
    p, q, w = (to_text(sympy.factor(sympy.trigsimp(f))) for f in (p / slope, q * slope, w * slope))
    return et.Problem(1, domain, boundary, operator=f"-D[0]*({p})*D[0]", potential=q, weight=w), list(levels)


def width(problem: et.Problem, levels: list[float]) -> float:
    """Return the largest relative width; infinite if a lower bound is missing or the result is not verified."""
    result = et.solve(problem, states=len(levels), progress=False)
    for low, level, high in zip(result.lower_bounds, levels, result.upper_bounds, strict=True):
        if not (-math.inf if low is None else low) - 1e-11 * abs(level) <= level <= high + 1e-11 * abs(level):
            raise AssertionError(f"the bounds {low} and {high} exclude the level {level} of {problem}")
    widths = [math.inf if width is None else width for width in result.certificate.widths]
    return max(widths) if et.verify(result) else math.inf


def rows() -> Iterator[Row]:
    widths = []
    for name, change, domain in CHANGES:
        try:
            widths.append(width(*transformed(name, change, domain)))
        except et.errors.ExactTensorError:
            widths.append(math.inf)
        if widths[-1] > SHARP:
            yield Row(f"Not sharp: {name} with y = {change}: relative width", "", figure=f"{widths[-1]:.2g}")
    yield at_least(
        "Sturm–Liouville problems with a sharp lower bound, of 30", sum(w <= SHARP for w in widths), 27
    )
