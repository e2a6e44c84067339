"""Adam on the CP Rayleigh quotient of the oscillator, rank 10, size 22. Steps are timed on random, distinct
terms with no symmetry shortcut, rounds interleaved, after checking that all reach the same loss. JAX is the
faster of two jitted forms; PyTorch uses its fused Adam. `reproduce` is timed as a whole command, start-up and
proofs included, and PyTorch's four runs without its import.

The steps are about a quarter of the whole `solve`. The rest is spent variable by variable: on the bounds, the
levels and the descent's coordinates.
"""

import subprocess
import sys
import tracemalloc

import numpy as np

import exacttensor as et
from benchmarks.harness import at_most, duration, interleaved, speedup, timed
from benchmarks.peers import cp_steps
from exacttensor.arithmetic import FLOAT64, floating
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.eigen.cp_quotient import CPQuotient, cp_operator
from exacttensor.experiments.hu_jin import RANK, RUNS
from exacttensor.optimize import Adam
from exacttensor.optimize.driver import run

BASIS = DirichletLegendre(22, (-5, 5))


def oscillator(dimension):
    return et.Problem(dimension, (-5, 5), potential="sum(x[i]^2 for i in range(d))")


def matrices(problem, basis, arithmetic=FLOAT64):
    exact = basis.gram(), problem.one_dimensional(0).matrix(basis)
    return [arithmetic.export(matrix.rounded(arithmetic)) for matrix in exact]


def random_terms(dimension):
    """Near unit norm, since the peers' plain product would overflow otherwise."""
    terms = np.random.default_rng(0).standard_normal((dimension, RANK, BASIS.size)) * 0.01
    terms[:, :, 0] += 0.29
    return terms


def ours(dimension, steps, arithmetic=FLOAT64):
    quotient = CPQuotient(
        cp_operator(oscillator(dimension), [BASIS] * dimension, arithmetic), RANK, steps=10**4
    )
    start = quotient.parameters(et.CPTensor(random_terms(dimension).swapaxes(1, 2)))
    return lambda: arithmetic.export(run(quotient, start, Adam(1e-3), steps, arithmetic.working).history[-1])


def agree(works, tolerance):
    first, *others = (work() for work in works)
    if any(abs(first - other) > tolerance * abs(first) for other in others):
        raise AssertionError(f"the losses differ: {first} and {others}")


def float_steps(dimension, steps, jax_target, torch_target):
    given = random_terms(dimension), *matrices(oscillator(1), BASIS), steps
    works = [ours(dimension, steps), cp_steps.torch_adam(*given)]
    works += [cp_steps.jax_adam(*given, scanned) for scanned in (False, True)]
    agree(works, 1e-8)
    mine, torch, *jax = (seconds / steps for seconds in interleaved(*works, rounds=7))
    yield speedup(f"float64 step, d = {dimension}", mine, "JAX", min(jax), jax_target)
    yield speedup(f"float64 step, d = {dimension}", mine, "PyTorch", torch, torch_target)


def digit_steps():
    fifty, steps = floating(50), 3
    peer = cp_steps.mpf_adam(random_terms(10), *matrices(oscillator(1), BASIS, fifty), steps, 50)
    works = ours(10, steps, fifty), peer
    agree(works, 1e-45)
    mine, theirs = interleaved(*works, rounds=3)
    return speedup("50-digit step, d = 10", mine / steps, "arrays of mpf", theirs / steps, 20)


def whole_tables():
    def in_torch():
        for one in RUNS:
            start = one.start()
            terms = np.stack([factor.T for factor in start.tensor.factors])
            cp_steps.torch_adam(terms, *matrices(one.problem(), start.bases[0]), one.steps)()

    def command(*flags):
        line = [sys.executable, "-m", "exacttensor", "reproduce", *flags]
        return lambda: subprocess.run(line, check=True, capture_output=True)

    fifty, double, torch = interleaved(command("--digits", "50"), command(), in_torch, rounds=1)
    yield speedup("`reproduce --digits 50`", fifty, "PyTorch, float64", torch)
    yield speedup("`reproduce`", double, "PyTorch, float64", torch)


def peak_bytes(dimension):
    tracemalloc.start()
    ours(dimension, 2)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def default_solves():
    coupled = et.Problem(2, (-5, 5), potential="x[0]^2 + x[1]^2 + x[0]*x[1]")
    seconds, result = timed(lambda: et.solve(coupled, method="adam"))
    error = abs(result.eigenvalues[0] - (1.5**0.5 + 0.5**0.5))
    yield at_most("`solve` by Adam, x² + y² + xy: error", error, 1e-4, ours=duration(seconds))
    on_line = et.Problem(2, "line", potential="x[0]^2 + x[1]^2 + x[0]*x[1]")
    seconds, result = timed(lambda: et.solve(on_line, method="adam", size=2000, lower=False))
    error = abs(result.eigenvalues[0] - (1.5**0.5 + 0.5**0.5))
    yield at_most(
        "The same on the line, size 2,000, no lower bound: error", error, 1e-6, ours=duration(seconds)
    )
    seconds, result = timed(lambda: et.solve(oscillator(10_000), method="adam"))
    error = abs(result.eigenvalues[0] / 10_000 - 1)
    yield at_most(
        "`solve` by Adam, oscillator, d = 10,000: relative error", error, 1e-5, ours=duration(seconds)
    )


def whole_solve(dimension=512, steps=1000):
    """No two variables are alike, and no run finds the exact matrices or proofs of another."""
    strengths = iter(range(dimension + 1, 2 * dimension))

    def solve(steps, lower):
        problem = et.Problem(
            dimension, (-5, 5), potential=f"sum((1 + i/{next(strengths)})*x[i]^2 for i in range(d))"
        )
        return timed(lambda: et.solve(problem, "adam", size=BASIS.size, rank=RANK, steps=steps, lower=lower))[
            0
        ]

    given = random_terms(dimension), *matrices(oscillator(1), BASIS), steps
    (jax,) = interleaved(cp_steps.jax_adam(*given, scanned=False), rounds=1)
    _, both, upper, longer = (
        solve(100, False),
        solve(steps, True),
        solve(steps, False),
        solve(6 * steps, False),
    )
    case = f"`solve` by Adam, {dimension} distinct variables"
    yield speedup(f"{case}, both bounds", both, "JAX's steps alone", jax)
    yield speedup(f"{case}, upper bound", upper, "JAX's steps alone", jax)
    yield speedup("A step inside it", (longer - upper) / (5 * steps), "JAX", jax / steps, 3)


def rows():
    yield from whole_solve()
    yield from float_steps(512, 50, 2.5, 6)
    yield from float_steps(10, 500, 1, 1)
    yield digit_steps()
    yield from whole_tables()
    small, large = interleaved(ours(64, 100), ours(640, 100))
    yield at_most("time of d = 640 over d = 64", large / small, 12, "×", duration(large / 100))
    small, large = peak_bytes(1000), peak_bytes(10_000)
    yield at_most("memory of d = 10,000 over d = 1,000", large / small, 11, "×", f"{large / 1e6:.0f} MB")
    yield from default_solves()
