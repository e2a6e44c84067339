"""Seeded problems with narrow, far and competing wells, in one to three variables, solved cold and warm.

A warm solve starts from the result of a neighbouring problem whose ground state may lie elsewhere. A level is
wrong if it is called converged and lies above the oracle's by more than twice the tolerance. The oracle shares no
code with the package, and is told where the wells are: it takes Gauss–Lobatto elements that shrink towards them,
keeps the low states of sections through each well, and solves in the product of those by LOBPCG.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import lobpcg

import exacttensor as et
from benchmarks.harness import Row, at_least, at_most
from benchmarks.lobatto import lobatto
from exacttensor.errors import ToleranceWarning

PROBLEMS = 200
TOLERANCE = 1e-4
DEGREE = 7
SHAPES: dict[str, Callable[[Any], Any]] = {
    "exp(-{0}^2)": lambda t: np.exp(-t * t),
    "sech({0})^2": lambda t: 1 / np.cosh(np.clip(t, -300, 300)) ** 2,
    "1/(1 + {0}^2)^2": lambda t: 1 / (1 + t * t) ** 2,
    "(tanh(2*{0} + 2) - tanh(2*{0} - 2))/2": lambda t: (np.tanh(2 * t + 2) - np.tanh(2 * t - 2)) / 2,
}


class Factor(NamedTuple):
    variable: int
    text: str
    values: Callable[[Any], Any]


Term = tuple[float, Sequence[Factor]]


class Case(NamedTuple):
    """The terms of a potential and of its neighbour, and the centre and the width of each well."""

    dimension: int
    terms: list[Term]
    neighbour: list[Term]
    wells: list[tuple[Any, float]]


def power(variable: int, exponent: int) -> Factor:
    return Factor(variable, f"x[{variable}]^{exponent}", lambda x: x**exponent)


def bump(shape: str, centre: Any, width: float) -> list[Factor]:
    return [
        Factor(
            j, shape.format(f"((x[{j}] - ({at}))/{width})"), lambda x, at=at: SHAPES[shape]((x - at) / width)
        )
        for j, at in enumerate(centre)
    ]


def short(value: float) -> float:
    return float(f"{value:.3g}")


def draw(seed: int) -> Case:
    """Return a narrow well beside a trap, a far well that competes with a near one, or tilted double wells."""
    rng = np.random.default_rng(seed)
    d, kind = (1, 2, 1, 2, 3)[seed % 5], seed // 5 % 3
    shape = list(SHAPES)[rng.integers(len(SHAPES) - (d > 2))]
    bonds = [(short(rng.uniform(-0.5, 0.5)), [power(j, 1), power(j + 1, 1)]) for j in range(d - 1)]
    if kind == 0:
        trap = [*((1.0, [power(j, 2)]) for j in range(d)), *bonds]
        centre = np.round(rng.uniform(3, 9, d) * rng.choice([-1, 1], d) / d**0.5, 3)
        width = short(10 ** rng.uniform(*((-4, -1), (-2, -0.5), (-1.3, -0.4))[d - 1]))
        binding = np.sqrt(centre @ centre * rng.uniform(0.6, 2)) * width  # about what it takes to win
        depth = short(((0, 1.3, 3.5)[d - 1] + (1.2, 3, 3)[d - 1] * binding + binding**2) / width**2)
        return Case(
            d, [*trap, (-depth, bump(shape, centre, width))], trap, [(np.zeros(d), 1), (centre, width)]
        )
    if kind == 1:
        centre = np.round(10 ** rng.uniform(1, 3) * rng.uniform(0.3, 1, d) * rng.choice([-1, 1], d), 2)
        width, depth = short(rng.uniform(0.7, 1.3)), short(rng.uniform(15, 30))
        near = (-depth, bump("exp(-{0}^2)", np.zeros(d), 1))
        far = (-short(depth * rng.uniform(0.9, 1.3)), bump(shape, centre, width))
        return Case(d, [near, far], [near], [(np.zeros(d), 1), (centre, width)])
    reach = np.round(rng.uniform(2, 4, d), 1)
    quartic = [(1.0, [power(j, 4)]) for j in range(d)]
    quartic += [(-2 * round(a * a, 2), [power(j, 2)]) for j, a in enumerate(reach)]
    bonds = [(short(coefficient / 5), factors) for coefficient, factors in bonds]
    tilts = [(short(rng.uniform(-0.2, 0.2)), [power(j, 1)]) for j in range(d)]
    opposite = [(-coefficient, factors) for coefficient, factors in tilts]
    wells = [(reach * signs, 0.5) for signs in product((-1, 1), repeat=d)]
    return Case(d, quartic + bonds + tilts, quartic + bonds + opposite, wells)


def problem(dimension: int, terms: Sequence[Term]) -> et.Problem:
    texts = ["*".join([f"({c})", *(factor.text for factor in factors)]) for c, factors in terms]
    return et.Problem(dimension, "line", potential=" + ".join(texts))


def elements(wells: Sequence[tuple[float, float]]) -> tuple[Any, Any]:
    """Return Gauss–Lobatto points and the matrix of −d²/dx² in their orthonormal cardinal functions."""
    edges, end = [min(at for at, _ in wells) - 9], max(at for at, _ in wells) + 9
    while edges[-1] < end:
        edges.append(edges[-1] + min(max(abs(edges[-1] - at) / 3, width / 2) for at, width in wells))
    nodes, weights, slopes = lobatto(DEGREE)
    count = DEGREE * (len(edges) - 1) + 1
    points, mass, stiffness = np.zeros(count), np.zeros(count), np.zeros((count, count))
    for cell, (low, high) in enumerate(pairwise(edges)):
        rows, half = slice(cell * DEGREE, (cell + 1) * DEGREE + 1), (high - low) / 2
        points[rows] = low + half * (1 + nodes)
        mass[rows] += half * weights
        stiffness[rows, rows] += slopes.T * weights @ slopes / half
    return points[1:-1], (stiffness / np.sqrt(np.outer(mass, mass)))[1:-1, 1:-1]


def contracted(case: Case, variable: int, points: Any, kinetic: Any) -> Any:
    """Return orthonormal columns that span the low states of sections beside each well, held there by a spring."""
    columns = []
    for (centre, width), offset, spring in product(case.wells, (0, 0.5, 1), (0, 1, 10, 100)):
        at = [points if j == variable else x + offset * width for j, x in enumerate(centre)]
        section = sum(c * math.prod(f.values(at[f.variable]) for f in factors) for c, factors in case.terms)
        spring = spring * np.minimum((points - centre[variable]) ** 2, 100) / max(width, 0.1) ** 2
        columns.append(eigh(kinetic + np.diag(section + spring), subset_by_index=(0, 2))[1] * [1, 0.1, 0.03])
    left, weights, _ = np.linalg.svd(np.hstack(columns), full_matrices=False)
    return left[:, weights > 1e-5][:, :36]


def oracle(case: Case) -> float:
    """Return the ground level."""
    d = case.dimension
    axes = [elements([(centre[j], width) for centre, width in case.wells]) for j in range(d)]
    own = [kinetic.copy() for _, kinetic in axes]
    for c, (first, *others) in case.terms:
        if not others:
            own[first.variable] += c * np.diag(first.values(axes[first.variable][0]))
    if d == 1:
        return float(eigh(own[0], eigvals_only=True, subset_by_index=(0, 0))[0])
    frames = [contracted(case, j, *axis) for j, axis in enumerate(axes)]
    levels, turns = zip(*(eigh(f.T @ h @ f) for f, h in zip(frames, own, strict=True)), strict=True)
    frames = list(map(np.matmul, frames, turns))
    diagonal = reduce(np.add.outer, levels)
    couplings = [
        (c, {j: frames[j].T * values(axes[j][0]) @ frames[j] for j, _, values in factors})
        for c, factors in case.terms
        if len(factors) > 1
    ]

    def apply(block: Any) -> Any:
        u = block.reshape(*diagonal.shape, -1)
        total = diagonal[..., None] * u
        for c, matrices in couplings:
            part = u
            for j, matrix in matrices.items():
                part = np.moveaxis(np.tensordot(matrix, part, (1, j)), 0, j)
            total += c * part
        return total.reshape(block.shape)

    def peak(centre: Any, width: float) -> Any:
        along = (np.exp(-np.abs(axes[j][0] - at) / width) @ frames[j] for j, at in enumerate(centre))
        return reduce(np.kron, along)

    starts = [peak(*well) for well in case.wells]
    damping = 1 / (diagonal.reshape(-1, 1) - diagonal.min() + 10)
    with warnings.catch_warnings(action="ignore"):
        values, _ = lobpcg(
            apply, np.transpose(starts), M=damping.__mul__, tol=1e-3, maxiter=150, largest=False
        )
    return float(values.min())


def attempts(seed: int) -> Iterator[tuple[bool, float]]:
    """Yield, cold and then warm, whether the solve converged, and its excess over the oracle in tolerances."""
    case = draw(seed)
    level, options = oracle(case), {"tol": TOLERANCE, "lower": False, "progress": False}
    with warnings.catch_warnings(action="ignore", category=ToleranceWarning):
        for start in (None, et.solve(problem(case.dimension, case.neighbour), **options)):
            result = et.solve(problem(case.dimension, case.terms), start=start, **options)
            yield (
                result.converged,
                (result.eigenvalues[0] - level) / max(abs(level), result.energy_scale) / TOLERANCE,
            )


def rows() -> Iterator[Row]:
    converged, excess = np.array([list(attempts(seed)) for seed in range(PROBLEMS)]).T
    for name, done, over in zip(("Cold", "Warm"), converged > 0, excess, strict=True):
        yield at_most(f"{name}: wrong levels called converged, of {PROBLEMS}", (over[done] > 2).sum(), 0)
        yield at_least(f"{name}: converged", 100 * done.mean(), 95, "%")
    yield at_least("Least excess over the oracle, in tolerances", excess.min(), -10)
