"""Reading a problem and compressing its operator; general operators; potentials that are Python functions.

The first times cover the formula reader and the compression on a linear tree. The force field has 10,000 random
cubic and quartic terms in 21 variables, written out term by term.

A solve is timed as a whole, with its fit and its proof. scipy's eigsh is given a box that just suffices, the
smallest grid on it that reaches 10⁻⁸, and a good start; finding those is not timed, and it estimates no error.
The 10-D function is radial, so a one-variable solve gives its level.
"""

import random
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import toeplitz
from scipy.sparse.linalg import LinearOperator, eigsh

import exacttensor as et
from benchmarks.harness import ROOT, Row, at_most, duration, interleaved, speedup, timed


def force_field(dimension: int, count: int) -> str:
    """Return a formula with `count` different terms."""
    generator, terms = random.Random(0), set()
    while len(terms) < count:
        terms.add(tuple(sorted(generator.choices(range(dimension), k=generator.choice([3, 4, 4])))))
    return "\n".join(
        f"{generator.uniform(-1, 1):+.6f}*" + "*".join(f"x[{j}]" for j in term) for term in sorted(terms)
    )


def rows() -> Iterator[Row]:
    def example(name: str, **keys: int) -> object:
        return et.Problem.from_file(ROOT / "examples" / f"{name}.toml", **keys).operator()

    formula = force_field(21, 10_000)
    short, long, pairs, field = interleaved(
        lambda: example("chain-32", dimension=1_000),
        lambda: example("chain-32", dimension=10_000),
        lambda: example("coupled-oscillator-64"),
        lambda: et.Problem(21, "line", potential=formula).operator(),
        rounds=3,
    )
    yield at_most(
        "chain, d = 10,000 against d = 1,000", long / short, 12, "×", duration(long), duration(short)
    )
    yield Row("coupled-oscillator-64, 2,080 terms", duration(pairs))
    yield Row("force field of 10,000 terms", duration(field))
    yield from fitted_rows()
    yield from kinetic_rows()


def surface(x: np.ndarray) -> np.ndarray:
    """A smooth well in three variables that is no sum of products."""
    bend = np.cos(x[:, 0] - 0.7 * x[:, 1] + x[:, 2])
    return x**2 @ [1, 1.5, 2] + 2 / np.sqrt(4 + (x**2).sum(axis=1)) + 0.3 * bend


def on_grid(count: int, reach: float, order: int | None) -> float:
    """Return the level of `surface` by eigsh, on central differences of an order, or else sinc functions."""
    axis, step = np.linspace(-reach, reach, count, retstep=True)
    k = np.arange(1, count)
    beside = 2 * (-1.0) ** k / k**2
    if order:
        beside *= np.cumprod(np.maximum(order // 2 - k + 1, 0) / (order // 2 + k))
    kinetic = toeplitz([-2 * beside.sum() if order else np.pi**2 / 3, *beside]) / step**2
    heights = surface(np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1).reshape(-1, 3))
    if order:
        one = sparse.csr_array(kinetic)
        operator = (sparse.kronsum(sparse.kronsum(one, one), one) + sparse.diags_array(heights)).tocsr()
    else:

        def apply(vector: np.ndarray) -> np.ndarray:
            cube = vector.reshape(count, count, count)
            return (
                (cube @ kinetic + kinetic @ cube).ravel()
                + (kinetic @ cube.reshape(count, -1)).ravel()
                + heights * vector
            )

        operator = LinearOperator((count**3,) * 2, apply, dtype=float)
    return float(eigsh(operator, 1, which="SA", tol=1e-6, v0=np.exp(-heights / 2))[0][0])


def fitted_rows() -> Iterator[Row]:
    def ours() -> float:
        return et.solve(et.Problem(3, "line", potential=surface), tol=1e-8, progress=False).eigenvalues[0]

    level = on_grid(40, 6, None)
    yield at_most("3-D Python function: relative error", abs(ours() / level - 1), 1e-8)
    for name, order in (("differences of order 8", 8), ("a sinc grid, matrix-free", None)):
        count = next(n for n in range(10, 80, 2) if abs(on_grid(n, 4.6, order) / level - 1) < 1e-8)
        mine, theirs = interleaved(ours, partial(on_grid, count, 4.6, order), rounds=3)
        yield speedup(f"The same, against {name}", mine, f"eigsh on {count}³ points", theirs)

    def radial(x: np.ndarray) -> np.ndarray:
        return (x**2).sum(axis=1) / 2 + 4 * np.sqrt(1 + (x**2).sum(axis=1))

    keys = {"operator": "-D[0]*x^9*D[0]", "weight": "x^9", "potential": "x^9*(x^2/2 + 4*sqrt(1 + x^2))"}
    level = et.solve(et.Problem(1, "half-line", **keys), lower=False, progress=False).eigenvalues[0]
    seconds, result = timed(
        lambda: et.solve(et.Problem(10, "line", potential=radial), tol=1e-8, progress=False)
    )
    yield at_most(
        "10-D Python function: relative error",
        abs(result.eigenvalues[0] / level - 1),
        1e-8,
        ours=duration(seconds),
    )


def kinetic_rows() -> Iterator[Row]:
    for dimension, tol in ((3, 1e-13), (10, 1e-10), (30, 1e-5)):
        rng = np.random.default_rng(dimension)
        root, forces = rng.standard_normal((dimension,) * 2), rng.uniform(0.5, 2, dimension).round(2)
        kinetic = (np.eye(dimension) + 0.3 * root @ root.T / dimension).round(3)
        problem = et.Problem(
            dimension,
            "line",
            operator="-sum(K[i][j]*D[i]*D[j] for i in range(d) for j in range(d))",
            potential="sum(a[i]*x[i]^2 for i in range(d))",
            constants={"K": kinetic, "a": forces},
        )
        level = np.sqrt(np.linalg.eigvals(kinetic * forces).real).sum()
        seconds, result = timed(partial(et.solve, problem, tol=tol, progress=False))
        low, high = result.lower_bounds[0], result.upper_bounds[0]
        width = (high - low) / level if low - 1e-13 <= level <= high + 1e-13 else np.inf
        case = f"dense random kinetic matrix, d = {dimension}: relative width about the normal modes"
        yield at_most(case, width, tol, ours=f"{duration(seconds)}, rank {result.rank}")
