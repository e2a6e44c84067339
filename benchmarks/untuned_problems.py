"""Eigenproblems of kinds that the examples do not hold, solved with default settings and proved bounds.

Each is judged by its largest error against an independent oracle, relative to max(|λ|, energy scale). The target
is the tolerance that the result claims, or the oracle's own accuracy if that is worse; a result that is not
converged, or whose bounds exclude the oracle, misses it. The oracles are closed forms, normal modes, roots of
matching conditions in mpmath, and sine or Fourier collocation in float64. Times are processor seconds.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import mpmath
import numpy as np
from mpmath import mpf, pi, sqrt
from scipy.sparse.linalg import LinearOperator, eigsh

import exacttensor as et
from benchmarks.harness import Row, at_most, duration, summary

ORACLE_DIGITS = 120
COLLOCATION_ERROR = 1e-12
CIRCLE = (0, "2*pi")
CHAIN = "sum(x[i]^2 for i in range(d)) + sum((x[i] - x[i+1])^2 for i in range(d-1))/10"
RING = "sum(x[i]^2 + (x[i] - x[(i+1) % d])^2/5 for i in range(d))"
MORSE = "100*(1 - exp(-x[0]))^2"


class Case(NamedTuple):
    """A problem, its lowest levels, the options of `solve` other than `states`, and the oracle's accuracy."""

    name: str
    problem: et.Problem
    levels: Sequence[Any]
    options: dict[str, Any] = {}  # noqa: RUF012
    accuracy: float = 0.0


def oscillator_levels(stiffness: Any, count: int = 1) -> list[Any]:
    """Return the lowest levels of −Δ + Σ stiffness[k]·qₖ², with their multiplicities."""
    frequencies = [sqrt(value) for value in stiffness]
    levels = [sum(frequencies)]
    for frequency in frequencies:
        levels = sorted(level + 2 * frequency * n for level in levels for n in range(count))[:count]
    return levels


def springs(d: int, strength: str, turn: Any) -> list[Any]:
    """Return the stiffnesses of the normal modes of a chain (turn π/2) or a ring (turn π)."""
    return [1 + 4 * mpf(strength) * mpmath.sin(turn * k / d) ** 2 for k in range(d)]


def square_well(depth: Any, half_width: Any) -> list[Any]:
    """Return the ground level, from z·tan z = √(z₀² − z²)."""
    top = half_width * sqrt(depth)

    def mismatch(z: Any) -> Any:
        return z * mpmath.sin(z) - sqrt(top**2 - z**2) * mpmath.cos(z)

    root = mpmath.findroot(mismatch, (0, min(top, pi / 2)), solver="bisect", maxsteps=450, verify=False)
    return [(root / half_width) ** 2 - depth]


def kronig_penney(wells: int, n: int) -> Any:
    """Return level n, from 1, of a box of whole periods, each a barrier of height 50 and width 1/5 and a well.

    It is where half the trace of a period's transfer matrix is cos(πn/wells).
    """

    def mismatch(level: Any) -> Any:
        k, q = sqrt(level), sqrt(50 - level)
        wave, growth = mpmath.cos_sin(4 * k / 5), (mpmath.cosh(q / 5), mpmath.sinh(q / 5))
        trace = wave[0] * growth[0] + (q / k - k / q) / 2 * wave[1] * growth[1]
        return trace - mpmath.cos(pi * n / wells)

    return mpmath.findroot(mismatch, 6)


def axis(start: float, end: float, count: int, periodic: bool = False) -> tuple[Any, Any]:
    """Return collocation points and the matrix of −d²/dx², for sines or for an odd number of Fourier modes."""
    length, steps = end - start, np.arange(1, count + 1)
    if periodic:
        points, numbers = start + length * steps / count, 2 * np.pi * np.fft.fftfreq(count, length / count)
        modes = np.exp(1j * np.outer(points, numbers)) / math.sqrt(count)
    else:
        points, numbers = start + length * steps / (count + 1), np.pi * steps / length
        modes = np.sin(np.outer(points - start, numbers)) * math.sqrt(2 / (count + 1))
    return points, ((modes * numbers**2) @ modes.conj().T).real


def collocation(
    axes: Sequence[tuple[Any, Any]], potential: Callable[..., Any], count: int = 1
) -> list[float]:
    """Return the lowest levels on a product grid, by Lanczos's method."""
    heights = potential(*np.meshgrid(*(points for points, _ in axes), indexing="ij"))

    def apply(vector: Any) -> Any:
        u = vector.reshape(heights.shape)
        moved = (np.moveaxis(np.tensordot(matrix, u, (1, j)), 0, j) for j, (_, matrix) in enumerate(axes))
        return sum(moved, heights * u).ravel()

    operator = LinearOperator((heights.size, heights.size), apply, dtype=float)
    start = np.random.default_rng(0).normal(size=heights.size)
    vectors = eigsh(operator, count + 2, which="SA", ncv=40, tol=1e-11, v0=start)[1]
    return sorted(float(u @ apply(u) / (u @ u)) for u in vectors.T)[:count]


def one_variable() -> Iterator[Case]:
    def case(name: str, domain: Any, potential: str, levels: Sequence[Any], **keys: Any) -> Case:
        return Case(name, et.Problem(1, domain, potential=potential, **keys), levels)

    yield case("Well at 10⁶", "line", "(x[0] - 1e6)^2", [1, 3, 5])
    yield case("Well of width 10⁻³ in a box", (0, 1), "1e12*(x[0] - 0.3)^2", [10**6, 3 * 10**6])
    yield case("Well in a box of length 2·10⁶", (-1e6, 1e6), "(x[0] - 777)^2", [1, 3])
    electron = [mpf("6.1e-39") * (pi * n * 10**9) ** 2 for n in (1, 2, 3)]
    yield case("Box of 1 nm in SI units", (0, 1e-9), "0", electron, kinetic=6.1e-39)
    yield case("Lowest level zero", "line", "x[0]^2 - 1", [0, 2])
    yield case("Free rotor, 5 levels", CIRCLE, "0", [0, 1, 1, 4, 4], boundary="periodic")
    hydrogen = [-1 / mpf(2 * n * n) for n in range(1, 11)]
    yield case("Hydrogen, 10 s levels", "half-line", "-1/x[0]", hydrogen, kinetic=0.5)
    yield case("Hydrogen, l = 49", "half-line", "-1/x[0] + 1225/x[0]^2", [-1 / mpf(5000)], kinetic=0.5)
    fifty = case("Hydrogen, 50 digits", "half-line", "-1/x[0]", hydrogen[:2], kinetic=0.5)
    yield fifty._replace(options={"digits": 50})
    kratzer = [-1 / (n + 0.5 + sqrt(1.25)) ** 2 for n in range(2)]
    yield case("Kratzer, an irrational power at 0", "half-line", "-2/x[0] + 1/x[0]^2", kratzer)
    yield case("Disc, m = 1", (0, 1), "0.75/x[0]^2", [mpmath.besseljzero(1, n) ** 2 for n in (1, 2)])
    yield case("Hulthén", "half-line", "-0.2/(exp(0.2*x[0]) - 1)", [-mpf("0.405")], kinetic=0.5)
    yield case("Morse, all 10 levels", "line", MORSE, [100 - (9.5 - n) ** 2 for n in range(10)])
    yield case("Morse wall far from the end", "half-line", "100*(1 - exp(30 - x[0]))^2", [9.75])
    yield Case(
        "Lennard-Jones",
        et.Problem(1, "half-line", potential="400/x[0]^12 - 800/x[0]^6"),
        collocation([axis(0.58, 4, 300)], lambda x: 400 / x**12 - 800 / x**6, 2),
        accuracy=COLLOCATION_ERROR,
    )
    airy = [-mpmath.airyaizero(n, 1) for n in (1, 2, 3)]
    yield case("Airy, Neumann on a left half-line", ("-inf", 3), "3 - x[0]", airy, boundary="neumann")
    yield case("Square well of depth 10⁸", "line", "-1e8 if abs(x[0]) < 1 else 0", square_well(10**8, 1))
    sliver = square_well(10**4, mpf("1e-4"))
    yield case("Square well of width 2·10⁻⁴", "line", "-1e4 if 5 < x[0] < 5.0002 else 0", sliver)
    yield case("Pöschl–Teller, hardly bound", "line", "-0.11*sech(x[0])^2", [-mpf("0.01")])
    yield case("Pöschl–Teller, narrow", (-50, 50), "-6e6*sech(1000*(x[0] - 17.123))^2", [-4e6, -1e6])
    yield case("Two unlike wells, a double level", "line", "min(100*x[0]^2 - 5, (x[0] - 60)^2)", [1, 3, 5, 5])

    def morse(depth: str, rate: str, kinetic: str, count: int) -> list[Any]:
        quantum = mpf(rate) * sqrt(mpf(kinetic))
        return [quantum * (n + 0.5) * (2 * sqrt(mpf(depth)) - quantum * (n + 0.5)) for n in range(count)]

    bond, levels = (
        "7.39e-19*(1 - exp(-1.87e10*(x[0] - 1.275e-10)))^2",
        morse("7.39e-19", "1.87e10", "3.42e-42", 8),
    )
    yield case("Morse bond in SI units, 8 levels", "half-line", bond, levels, kinetic="3.42e-42")
    yield case("Morse, 50 digits", "line", MORSE, morse("100", "1", "1", 3))._replace(options={"digits": 50})
    thirty = case("Pöschl–Teller, 30 digits", "line", "-6*sech(x[0])^2", [-4, -1])
    yield thirty._replace(options={"digits": 30})
    yield case("Walls of tan²", ("-pi/2", "pi/2"), "6*tan(x[0])^2", [(n + 3) ** 2 - 6 for n in range(4)])
    yield Case(
        "Two lattices in a weak trap",
        et.Problem(1, "line", potential="x^2/2000 + 20*cos(x) - 20*cos(1.07*x)"),
        collocation([axis(-60, 60, 800)], lambda x: x * x / 2000 + 20 * np.cos(x) - 20 * np.cos(1.07 * x)),
        accuracy=COLLOCATION_ERROR,
    )
    barriers = "50 if x[0] - floor(x[0]) < 0.2 else 0"
    yield case("Kronig–Penney, 20 wells", (0, 20), barriers, [kronig_penney(20, n) for n in (1, 2, 3)])


def several_variables() -> Iterator[Case]:
    def case(name: str, d: int, potential: str, levels: Sequence[Any], domain: Any = "line") -> Case:
        return Case(name, et.Problem(d, domain, potential=potential), levels)

    yield case("Cube, 11 levels", 3, "0", [3, 6, 6, 6, 9, 9, 9, 11, 11, 11, 12], (0, "pi"))
    boundaries = ["dirichlet", "neumann", "periodic", "neumann"]
    mixed = et.Problem(4, [(0, 1), (0, 2), CIRCLE, "half-line"], boundaries, potential="x[3]^2")
    yield Case("Mixed boundaries", mixed, [pi**2 + 1, pi**2 + 2, pi**2 + 2, 1.25 * pi**2 + 1])
    squares = "sum(x[i]^2 for i in range(d))"
    yield case("Strong coupling", 2, f"{squares} + 100*(x[0] - x[1])^2", oscillator_levels([1, 201]))
    split = oscillator_levels([1, 1 + mpf("5e-10"), 1 - mpf("5e-10")], 4)
    yield case("Levels 10⁻⁹ apart", 3, f"{squares} + 1e-9*x[0]*x[1]", split)
    yield case(
        "Only the ends coupled", 8, f"{squares} + x[0]*x[7]/2", oscillator_levels([0.75, 1.25, *[1] * 6])
    )
    narrow = "1e8*((x[0] - 0.3)^2 + (x[1] - 0.6)^2 + (x[0] - 0.3)*(x[1] - 0.6))"
    yield case("Coupled narrow wells in a box", 2, narrow, oscillator_levels([0.5e8, 1.5e8], 2), (0, 1))
    yield case("Ring of 4, 6 levels", 4, RING, oscillator_levels(springs(4, "0.2", pi), 6))
    yield case("Chain of 300", 300, CHAIN, oscillator_levels(springs(300, "0.1", pi / 2)))
    three = case("Chain of 3", 3, CHAIN, oscillator_levels(springs(3, "0.1", pi / 2)))
    yield three._replace(name="Chain of 3, 50 digits", options={"digits": 50})
    for method in ("adam", "lbfgs"):
        yield three._replace(name=f"Chain of 3, {method}", options={"method": method})

    hundred = case("Chain of 2, 100 digits", 2, CHAIN, oscillator_levels(springs(2, "0.1", pi / 2)))
    yield hundred._replace(options={"digits": 100})
    stiff = case("A spring of 10⁶", 2, f"{squares} + 1e6*(x[0] - x[1])^2", oscillator_levels([1, 2000001]))
    yield stiff._replace(options={"tol": 1e-3})
    modes = mpmath.eigsy(mpmath.matrix([[1, -mpf("1e-3")], [-mpf("1e-3"), mpf("2e-6")]]))[0]
    heavy = et.Problem(2, "line", kinetic="10^(-6*i)", potential="(x[0] - x[1])^2 + x[1]^2")
    yield Case("Masses 1 and 10⁶", heavy, oscillator_levels(modes, 4))

    rough, turn, cos = partial(Case, accuracy=COLLOCATION_ERROR), axis(0, 2 * np.pi, 21, True), np.cos
    yield rough(
        "Frustrated ring of rotors",
        et.Problem(3, CIRCLE, "periodic", potential="3*sum(cos(x[i] - x[(i+1) % d]) for i in range(d))"),
        collocation([turn] * 3, lambda x, y, z: 3 * (cos(x - y) + cos(y - z) + cos(z - x))),
    )
    yield rough(
        "Rotor and oscillator",
        et.Problem(2, [CIRCLE, "line"], ["periodic", "dirichlet"], potential="x[1]^2 + 2*x[1]*cos(x[0])"),
        collocation([turn, axis(-9, 9, 50)], lambda x, y: y * y + 2 * y * cos(x), 3),
    )
    yield rough(
        "Four wells, the mean field in a wrong one",
        et.Problem(2, "line", potential="(x[0]^2 - 9)^2 + (x[1]^2 - 9)^2 + 0.31*x[0] + 0.3*x[1] + x[0]*x[1]"),
        collocation(
            [axis(-5.5, 5.5, 80)] * 2,
            lambda x, y: (x * x - 9) ** 2 + (y * y - 9) ** 2 + 0.31 * x + 0.3 * y + x * y,
        ),
    )

    def six_wells(x: Any, y: Any) -> Any:
        return 5 * (x * x + y * y) ** 4 / 32 - 40 * (x * x + y * y) + 7 * ((x + 1j * y) ** 6).real / 32

    ring = "5*(x^2 + y^2)^4/32 - 40*(x^2 + y^2) + 7*(x^6 - 15*x^4*y^2 + 15*x^2*y^4 - y^6)/32"
    yield rough(
        "Six wells on a ring, 6 levels",
        et.Problem(2, "line", kinetic=0.05, potential=ring),
        6 * [collocation([axis(-1.2, 1.2, 64), axis(1, 3, 72)], lambda x, y: 20 * six_wells(x, y))[0] / 20],
    )
    yield rough(
        "Curved valley",
        et.Problem(2, "line", potential="x[0]^2 + (2*x[1] - x[0]^2)^2"),
        collocation([axis(-6, 6, 70), axis(-5, 17, 110)], lambda x, y: x * x + (2 * y - x * x) ** 2),
    )
    yield rough(
        "Gaussian well in the plane",
        et.Problem(2, "line", potential="-20*exp(-x[0]^2 - x[1]^2)"),
        collocation([axis(-8, 8, 80)] * 2, lambda x, y: -20 * np.exp(-x * x - y * y)),
    )
    yield rough(
        "A far well that only the coupling digs",
        et.Problem(2, "line", potential=f"{squares} - 90*exp(-(x[0] - 5)^2 - (x[1] - 5)^2)"),
        collocation(
            [axis(0, 10, 70)] * 2, lambda x, y: x * x + y * y - 90 * np.exp(-((x - 5) ** 2) - (y - 5) ** 2)
        ),
    )
    yield rough(
        "Toda chain of 3",
        et.Problem(3, "line", potential="exp(-x[0]) + exp(x[0] - x[1]) + exp(x[1] - x[2]) + exp(x[2])"),
        collocation(
            [axis(-6, 7, 40), axis(-7, 7, 44), axis(-7, 6, 40)],
            lambda x, y, z: np.minimum(np.exp(-x) + np.exp(x - y) + np.exp(y - z) + np.exp(z), 1500),
        ),
    )
    yield rough(
        "Two transmons, 6 levels",
        et.Problem(
            2, CIRCLE, "periodic", potential="-15*cos(x[0]) - 14*cos(x[1]) - 2*cos(x[0] - x[1] + 0.7)"
        ),
        collocation(
            [axis(0, 2 * np.pi, 41, True)] * 2,
            lambda x, y: -15 * cos(x) - 14 * cos(y) - 2 * cos(x - y + 0.7),
            6,
        ),
    )


def measured(case: Case, times: dict[str, float]) -> Row:
    began = time.process_time()
    result = et.solve(case.problem, states=len(case.levels), progress=False, **case.options)
    seconds = times[case.name] = time.process_time() - began
    errors, is_sound = [], result.converged
    with mpmath.workdps(ORACLE_DIGITS):
        for level, upper, lower in zip(case.levels, result.upper_bounds, result.lower_bounds, strict=True):
            unit = max(abs(level), result.energy_scale)
            slack = unit * max(case.accuracy, 1e-110)
            errors.append(float(abs(mpf(upper) - level) / unit))
            is_sound &= level - slack <= mpf(upper) and (lower is None or mpf(lower) <= level + slack)
    ours = f"{duration(seconds)}, size {max(result.sizes)}, rank {result.rank}"
    limit = max(result.tolerance, case.accuracy)
    return at_most(case.name, max(errors) if is_sound else math.inf, limit, ours=ours)


def rows() -> Iterator[Row]:
    with mpmath.workdps(ORACLE_DIGITS):
        cases = [*one_variable(), *several_variables()]
    et.solve(et.Problem(1, (0, 1), potential="cos(x[0])"), progress=False)  # loads the modules
    times: dict[str, float] = {}
    yield from summary("Problems that converge to their tolerance", (measured(case, times) for case in cases))
    yield Row("Median time", duration(median(times.values())))
    for name in sorted(times, key=times.__getitem__)[:-4:-1]:
        yield Row(f"Among the slowest: {name}", duration(times[name]))
