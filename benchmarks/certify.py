"""Widths of the proved enclosures, and how the upper bound's ball and cost behave at d = 10,000.

Each enclosure comes from `solve` with only `digits` given. Its width is taken between the printed bounds, and it
must overlap an independent value: a closed form, a root found by mpmath, or published digits.

The survey solves coupled problems with default settings: the examples, those of the untuned suite, and model
problems of chemistry and lattice physics. A problem counts as bounded if every level asked for has a lower bound,
and as sharp if every relative width is at most 10⁻⁸. Each problem that is not sharp gets a row. The methods were
developed on this survey, so it shows their reach and is no random sample.
"""

import math
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import mpmath
import numpy as np

import exacttensor as et
from benchmarks.harness import ROOT, SHARED, Row, at_least, at_most, duration, skipped
from benchmarks.untuned_problems import CIRCLE, several_variables
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify.prove import certify

SHARP = 1e-8
HALF, ROTORS = {"kinetic": "1/2"}, {"domain": CIRCLE, "boundary": "periodic"}
CHAINS: tuple[
    Any, ...
] = (  # name, dimension, a site's potential in X, a bond's in X and Y, states, other keys
    *(("Anharmonic chain", d, "X^2 + X^4/11", "X*Y/7", 1, {}) for d in (3, 12, 30, 100)),
    ("Anharmonic chain", 6, "X^2 + X^4/11", "X*Y/7", 3, {}),
    *(("φ⁴ lattice", d, "X^2/2 + X^4/4", "(X - Y)^2/2", 1, HALF) for d in (8, 32)),
    ("φ⁴ lattice, negative mass", 6, "X^4 - X^2/2", "(X - Y)^2/2", 1, HALF),
    ("Sextic chain", 40, "X^6", "(X - Y)^2/4", 1, {}),
    ("Disordered chain", 24, "(1 + sin(3*i)/3)*X^2 + X^4/(4 + i % 5)", "X*Y/2", 1, {}),
    ("Pinned FPU chain", 8, "X^2/2", "(X - Y)^2/4 + (X - Y)^4/40", 1, HALF),
    ("Toda chain in a trap", 5, "X^2", "exp((X - Y)/2)", 1, {}),
    ("Frenkel–Kontorova", 16, "X^2/2 + cos(2*X)/2", "(X - Y)^2/4", 1, HALF),
    ("Hénon–Heiles with quartic walls", 6, "X^2/2 + X^4/200", "(X^2*Y - Y^3/3)/12", 1, HALF),
    ("Quartic chain", 4, "X^4", "X^2*Y^2", 1, {}),
    ("Pullen–Edmonds chain", 20, "X^2", "X^2*Y^2/2", 1, {}),
    *(("Double wells", d, "(X^2 - 1)^2", "-X*Y/4", 1, {}) for d in (4, 12)),
    ("Deep double wells", 2, "(X^2 - 2)^2", "-X*Y/2", 1, {}),
    ("Morse, bilinear", 2, "30*(1 - exp(-X))^2", "X*Y", 2, {"domain": (-2, 8)}),
    ("Morse chain", 5, "30*(1 - exp(-X))^2", "4*(1 - exp(-X))*(1 - exp(-Y))", 1, {}),
    ("Free rotors", 4, "0", "-cos(X - Y)/2", 1, ROTORS),
    ("Threefold rotors", 6, "cos(3*X)", "cos(X - Y)/4", 1, ROTORS),
    ("Pinned rotors", 10, "-2*cos(X)", "-cos(X - Y)/2", 1, ROTORS),
    ("Pinned rotors", 20, "-4*cos(X)", "-cos(X - Y)/2", 1, ROTORS),
    ("Particles in boxes", 5, "0", "20*X*Y", 1, {"domain": (0, 1)}),
    ("Particles in boxes", 20, "0", "4*X*Y", 1, {"domain": (-1, 1)}),
)
MODELS: tuple[Any, ...] = (  # name, dimension, potential, states, other keys
    (
        "FPU β chain, fixed ends",
        4,
        "sum(r^2/2 + r^4/10 for r in [x[0], x[1] - x[0], x[2] - x[1], x[3] - x[2], x[3]])",
        1,
        HALF,
    ),
    ("FPU α–β chain, fixed ends", 3, "sum(r^2/2 + r^3/10 + r^4/20 for r in [x, y - x, z - y, -z])", 1, HALF),
    ("Toda chain, fixed ends", 3, "sum(4*exp(-r/2) for r in [x, y - x, z - y, -z])", 1, HALF),
    ("x²y²", 2, "x^2*y^2", 1, {}),
    ("Pullen–Edmonds", 2, "(x^2 + y^2)/2 + x^2*y^2/20", 3, HALF),
    ("Pullen–Edmonds, strong", 2, "x^2 + y^2 + 5*x^2*y^2", 1, {}),
    ("Hénon–Heiles with a wall", 2, "(x^2 + y^2)/2 + (x^2*y - y^3/3)/9 + (x^2 + y^2)^2/1296", 3, HALF),
    ("Barbanis with a wall", 2, "x^2/2 + y^2 + x*y^2/4 + y^4/20", 4, HALF),
    ("Round quartic", 2, "x^2 + y^2 + (x^2 + y^2)^2", 2, {}),
    ("Mexican hat", 2, "(x^2 + y^2 - 4)^2", 2, {}),
    ("Quartic with xyz", 3, "x^4 + y^4 + z^4 + 2*x*y*z", 2, {}),
    ("Double well in a bath", 3, "(x^2 - 2)^2 + (y - x/2)^2 + 2*(z - x/3)^2", 2, {}),
    ("Double well far away", 2, "1e6*((x - 500)^2 - 1)^2 + 1e6*(y - (x - 500)^2/2)^2", 1, {"kinetic": 1e5}),
    ("Morse and oscillator", 2, "30*(1 - exp(-x))^2 + 4*(y - x/5)^2", 1, {}),
    (
        "Radial and oscillator",
        2,
        "6/x^2 - 2/x + x^2/10 + y^2 + y*exp(-x)",
        1,
        {"domain": ["half-line", "line"]},
    ),
    ("Gaussian well", 3, "-15*exp(-x^2 - y^2 - z^2)", 1, {}),
    ("Gaussian bump in a trap", 2, "x^2 + y^2 + 4*exp(-x^2 - y^2)", 1, {}),
    ("Gaussian dimple in a trap", 5, "sum(t^2 for t in x) - 3*exp(-sum(t^2 for t in x)/2)", 1, {}),
    (
        "All pairs coupled",
        8,
        "sum(t^2 + t^4/5 for t in x) + sum(x[i]*x[j] for i in range(d) for j in range(i))/5",
        1,
        {},
    ),
    ("Cube with free walls", 3, "60*x*y*z", 2, {"domain": (0, 1), "boundary": "neumann"}),
)


def _example(name: str, **overrides: Any) -> et.Problem:
    return et.Problem.from_file(ROOT / "examples" / f"{name}.toml", **overrides)


def _box_oscillator() -> Any:
    return 512 * mpmath.findroot(
        lambda level: mpmath.hyp1f1((1 - level) / 4, 0.5, 25), 1 + mpmath.mpf("1.5e-10")
    )


def _weak_chain() -> Any:
    return sum(mpmath.sqrt(1 + mpmath.cos(mpmath.pi * k / 9) / 10) for k in range(1, 9))


def _enclosure(
    case: str, problem: et.Problem, digits: int, limit: float, value: str | Callable[[], Any]
) -> Row:
    result = et.solve(problem, digits=digits)
    with mpmath.workdps(100):
        low, high = (mpmath.mpf(str(bounds[0])) for bounds in (result.lower_bounds, result.upper_bounds))
        if isinstance(value, str):  # published, and good to one unit in its last place
            reference, doubt = mpmath.mpf(value), mpmath.mpf(10) ** -len(value.partition(".")[2])
        else:
            reference, doubt = value(), 0
        agrees = low - doubt <= reference <= high + doubt and bool(et.verify(result))
        width = float((high - low) / high) if agrees else math.inf
    seconds = f"solve {duration(result.seconds['solve'])}, certify {duration(result.seconds['certify'])}"
    return at_most(f"{case}, {digits} digits: relative width", width, limit, ours=seconds)


def _ball(case: str, problem: et.Problem, states: Any) -> Row:
    start = time.perf_counter()
    (value,) = certify(problem, states, lower=False).ritz_values
    seconds = duration(time.perf_counter() - start)
    return at_most(
        f"{case}: relative radius of the upper bound", float(value.rad() / value), 1e-13, ours=seconds
    )


def _coupled_problems() -> Iterator[tuple[str, et.Problem, int]]:
    """Yield names, problems and numbers of states."""
    for name in ("quartic-2d", "weak-chain-8", "chain-32", "coupled-oscillator-64"):
        yield name, _example(name), 1
    for case in several_variables():
        if not case.options and not case.problem.is_separable:
            yield case.name, case.problem, len(case.levels)
    for name, dimension, site, bond, states, keys in CHAINS:
        bonds = f"sum({bond} for i in range(d-1))".replace("X", "x[i]").replace("Y", "x[i+1]")
        potential = f"sum({site} for i in range(d)) + {bonds}".replace("X", "x[i]")
        problem = et.Problem(dimension, **{"domain": "line"} | keys, potential=potential)
        yield f"{name}, d = {dimension}", problem, states
    for name, dimension, potential, states, keys in MODELS:
        yield name, et.Problem(dimension, **{"domain": "line"} | keys, potential=potential), states


def _survey() -> Iterator[Row]:
    widths, ratios, replays = [], [], []
    for name, problem, states in _coupled_problems():
        result = et.solve(problem, states=states, progress=False)
        widths.append(max(math.inf if width is None else width for width in result.certificate.widths))
        ratios.append(result.seconds["certify"] / result.seconds["solve"])
        if result.seconds["certify"] > 0.1:
            start = time.perf_counter()
            widths[-1] = widths[-1] if et.verify(result) else math.inf
            replays.append((time.perf_counter() - start) / result.seconds["certify"])
        if widths[-1] > SHARP:
            yield Row(
                f"Not sharp: {name}, {states} level{'s' * (states > 1)}: relative width",
                "",
                figure=f"{widths[-1]:.2g}",
            )
    for quality, limit, target in (("with a lower bound", 1e300, 95), ("with a sharp one", SHARP, 85)):
        count = sum(width <= limit for width in widths)
        yield at_least(
            f"Coupled problems {quality}", 100 * count / len(widths), target, "%", f"{count} of {len(widths)}"
        )
    yield at_most("Coupled problems: both bounds over the solve, median", median(ratios), 1, "×")
    yield at_most(
        "Those that take over 0.1 s to certify: verify over certify, median", median(replays), 1, "×"
    )


def _sharpness(case: str, result: et.EigenResult, limit: float) -> Row:
    width = result.certificate.widths[0]
    seconds = f"solve {duration(result.seconds['solve'])}, certify {duration(result.seconds['certify'])}"
    return at_most(f"{case}: relative width", math.inf if width is None else width, limit, ours=seconds)


def _many_variables() -> Iterator[Row]:
    bonds = "sum((x[i] - x[i+1])^2/2 + (x[i] - x[i+1])^4 for i in range(d-1))"
    for name, strength in (("equal", "1"), ("unequal", "(1 + sin(i)/3)")):
        potential = f"sum(x[i]^2/2 + {strength}*x[i]^4 for i in range(d)) + {bonds}"
        chain = et.Problem(512, "line", kinetic="1/2", potential=potential)
        case, result = (
            f"Quartic chain of 512 {name} sites, tol 1e-9",
            et.solve(chain, tol=1e-9, progress=False),
        )
        yield _sharpness(case, result, 1e-7)
        start = time.perf_counter()
        seconds = time.perf_counter() - start if et.verify(result) else math.inf
        yield at_most(
            f"{case}: verify over certify", seconds / result.seconds["certify"], 1, "×", duration(seconds)
        )
    wells = et.Problem(10_000, "line", potential="sum(x[i]^2 + (1 + i/d)*x[i]^4 for i in range(d))")
    yield _sharpness("10,000 distinct anharmonic oscillators", et.solve(wells, progress=False), SHARP)


def _force_field() -> Row:
    case, path = (
        "acetonitrile, size 12, default rank: upper bound over the solve",
        SHARED / "problems/acetonitrile.toml",
    )
    if not path.exists():
        return skipped(case, "the force field is not in ../shared")
    seconds = et.solve(path, size=12, progress=False).seconds
    return at_most(case, seconds["certify"] / seconds["solve"], 1, "×", duration(seconds["certify"]))


def rows() -> Iterator[Row]:
    quartic = et.Problem(1, "line", potential="x[0]^4")
    yield _enclosure("Laplacian, d = 512", et.Problem(512, (0, 1)), 55, 1e-50, lambda: 512 * mpmath.pi**2)
    yield _enclosure("oscillator-box-512", _example("oscillator-box-512"), 55, 1e-50, _box_oscillator)
    yield _enclosure("−u″ + x⁴u", quartic, 50, 1e-45, "1.0603620904841828996470460166926635455152087285290")
    yield _enclosure("quartic-2d", _example("quartic-2d"), 32, 1e-25, "2.952050091962874287056570387045522")
    yield _enclosure("weak-chain-8", _example("weak-chain-8"), 25, 1e-20, _weak_chain)

    dimension = 10_000
    factors = np.random.default_rng(0).standard_normal((dimension, 22, 10))
    terms = et.CPFunction(et.CPTensor(factors), DirichletLegendre(22, (-5, 5)))
    yield _ball(
        "Random CP, d = 10,000, rank 10, size 22", _example("oscillator-box-512", dimension=dimension), terms
    )
    train = et.TreeFunction(et.TreeTensor.random([6] * dimension, 5).orthogonalised(), Hermite(6))
    yield _ball("Random train, d = 10,000, rank 5, size 6", _example("chain-32", dimension=dimension), train)

    yield _force_field()
    yield from _many_variables()
    yield from _survey()
