"""Trial functions for an operator in one variable: Galerkin eigenvectors, to half of the digits wanted."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Array, Balls
from exacttensor.arithmetic.choice import chosen
from exacttensor.arithmetic.graded import graded_eigh
from exacttensor.arithmetic.rigorous.intervals import hull, range_beside
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.piecewise import PiecewiseBasis
from exacttensor.certify.check import pencil
from exacttensor.certify.check.step_potential import StepPotential
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.trial_functions import TrialFunctions, TrialSpace
from exacttensor.certify.check.witness import FAILURES, Best, Witness


@lru_cache(maxsize=256)
def float_spectrum(operator: SturmLiouville, basis: Basis) -> tuple[Array, Array]:
    """Return the Galerkin eigenvalues and eigenvectors in the orthonormalised basis, in float64."""
    return graded_eigh(operator.operator.matrix(basis.orthonormal_under(operator.weight)).rounded(FLOAT64))


def trial_functions(
    operator: SturmLiouville, basis: Basis, count: int, gap: StepPotential, digits: int
) -> Witness[SturmLiouville]:
    """Return `count` trial functions from an orthonormal basis, below a gap."""
    balls, space = Balls(digits), TrialSpace(basis)
    spectrum = float_spectrum(operator, basis)
    vectors = _refined(operator.operator.matrix(basis), *spectrum, count, digits)
    plain = TrialFunctions(space, vectors, digits, gap)
    if plain.levels(operator, 1, balls).lower[0].is_finite() or not (space := _damped(operator, basis)):
        return plain
    with suppress(*FAILURES, np.linalg.LinAlgError):
        vectors = _lowest_vectors(operator, space, 2 * spectrum[0][0] - gap.level, balls)
        return Best((plain, TrialFunctions(space, vectors[:, :count], digits, gap)))
    return plain


def _damped(operator: SturmLiouville, basis: Basis) -> TrialSpace | None:
    """Return the functions times the distance from each end with a barrier such as l(l + 1)/x², if there is one."""
    powers = [sympy.S.Zero] * 2
    for end, point, side in operator.finite_ends():
        if operator.ends[end] == "dirichlet" and operator.is_schrodinger:
            least = 1.2 * hull(operator.kinetic)[1]  # below it, no smooth function has a small residual
            powers[end] = sympy.Integer(range_beside(operator.potential, point, side, 1e-12, 2)[0] > least)
    return TrialSpace(basis, (powers[0], powers[1])) if any(powers) else None


def _lowest_vectors(operator: SturmLiouville, space: TrialSpace, below: float, balls: Balls) -> Array:
    """Return the eigenvectors of the pencil, lowest first. `below` lies under its levels."""
    from scipy.linalg import eigh

    overlap, energy = (matrix.rounded(balls) for matrix in space.pencil(operator))
    if not isinstance(space.basis.raw, PiecewiseBasis):
        return pencil.eigenpairs(energy, overlap, balls.digits)[1]
    # Cells come with a fractional power at the end, which limits the bound long before float64 does.
    overlap, energy = overlap.astype(float), energy.astype(float)
    return eigh(overlap, energy - below * overlap)[1][:, ::-1]


def _refined(exact: ExactMatrix, values: Array, vectors: Array, count: int, digits: int) -> Array:
    """Return the lowest eigenvectors to half of `digits`, by Newton steps with the float64 decomposition."""
    work, first = chosen(digits=digits), np.ascontiguousarray(vectors[:, :count])
    if not values[count] > values[count - 1]:
        return first
    size, wanted = math.inf, math.log2(values[count] - values[count - 1]) - work.bits / 2
    if np.abs(values).max() * 2.0**-50 < 2.0**wanted:
        return first
    trial, others, matrix = work.array(first), vectors[:, count:], exact.rounded(Balls(digits))
    with work.context():
        while True:
            images = work.matmul(matrix, trial)
            small = work.matmul(trial.T, images), work.matmul(trial.T, trial)
            levels, rotation = pencil.eigenpairs(*small, digits)
            trial = work.matmul(trial, rotation)
            residual, exponent = work.split(work.settle(work.matmul(images, rotation) - trial * levels))
            if exponent < wanted or exponent > size - 2:
                return work.settle(trial)
            size = int(exponent)
            weights = others.T @ work.to_float(residual) / (values[count:, None] - values[:count])
            trial = work.settle(trial - work.ldexp(work.array(others @ weights), exponent))
