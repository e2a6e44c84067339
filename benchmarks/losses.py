"""Adam on losses of a user's own, for a CP function of rank 10 and size 22 in 64 variables, on one thread.

Ours is the whole `Loss.minimise`. JAX runs all steps in one jitted `scan`, in the fastest of the forms in
peers/cp_losses.py, and its compilation is not timed. Rounds are interleaved, after checking that all reach the
same loss. Four tenths of a Poisson step is Python between the compiled kernels.
"""

import numpy as np
from numpy.polynomial.legendre import leggauss

import exacttensor as et
from benchmarks.adam import agree
from benchmarks.harness import at_most, duration, interleaved, speedup
from benchmarks.peers import cp_losses
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases import DirichletLegendre
from exacttensor.eigen.cp_descent import descend
from exacttensor.eigen.cp_quotient import cp_operator
from exacttensor.optimize import Adam

DIMENSION, RANK = 64, 10
BASIS = DirichletLegendre(22, (0, 1))
ADAM = Adam(cp_losses.RATE)
KINETIC = et.Operator("-sum(D[i]^2 for i in range(d))", DIMENSION)


def start():
    terms = np.random.default_rng(0).standard_normal((DIMENSION, RANK, BASIS.size)) * 0.003
    terms[:, :, 0] += BASIS.gram().rounded()[0, 0] ** -0.5
    return terms, et.CPFunction(et.CPTensor(terms.swapaxes(1, 2)), BASIS)


def ours(formula, steps):
    loss = et.Loss(formula, start()[1])
    return lambda: loss.minimise(ADAM, steps, progress=False).history[-2]


def compared(case, formula, peers, steps):
    works = [ours(formula, steps), *(cp_losses.jax_adam(peer, start()[0], steps) for peer in peers)]
    agree(works, 1e-7)
    mine, *theirs = interleaved(*works, rounds=3)
    return speedup(f"{case}, float64 step, d = {DIMENSION}", mine / steps, "JAX", min(theirs) / steps, 2)


def rows():
    gram, stiffness = BASIS.gram().rounded(), BASIS.stiffness().rounded()
    yield compared(
        "Poisson's Ritz energy",
        lambda u: KINETIC.form(u, u) / 2 - u.integral(),
        [cp_losses.poisson(gram, stiffness, BASIS.integrals().rounded()[:, 0])],
        2000,
    )
    nodes, weights = leggauss(2 * BASIS.size + 3)
    rule = BASIS.evaluate((nodes + 1) / 2), weights / 2
    yield compared(
        "Gross–Pitaevskii energy",
        lambda u: KINETIC.form(u, u) / u.inner(u) + 1e-9 * (u**4).integral() / u.inner(u) ** 2,
        [cp_losses.gross_pitaevskii(gram, stiffness, *rule, 1e-9, by_logs) for by_logs in (False, True)],
        200,
    )
    operator = cp_operator(et.Problem(DIMENSION, (0, 1)), [BASIS] * DIMENSION, FLOAT64)
    works = (
        ours(lambda u: KINETIC.form(u, u) / u.inner(u), 2000),
        lambda: descend(operator, start()[1], ADAM, 2000).history[-2],
    )
    agree(works, 1e-7)
    mine, built_in = interleaved(*works, rounds=3)
    yield at_most(
        "Rayleigh quotient as a `Loss`, over the built-in one",
        mine / built_in,
        1.25,
        "×",
        duration(mine / 2000),
    )
