"""Trial functions for an operator in one variable: Galerkin eigenvectors, to half of the digits wanted."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array, Balls
from exacttensor.arithmetic.choice import chosen
from exacttensor.arithmetic.graded import graded_eigh
from exacttensor.arithmetic.pencils import definite_eigh
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.certify.check.step_potential import StepPotential
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.trial_functions import TrialFunctions, TrialSpace
from exacttensor.certify.check.witness import FAILURES, Witness
from exacttensor.certify.search.frobenius import frobenius_space

_SPARE_DIGITS = 7  # of the working precision, which only guard against rounding


@lru_cache(maxsize=256)
def float_spectrum(operator: SturmLiouville, basis: Basis) -> tuple[Array, Array]:
    """Return the Galerkin eigenvalues and eigenvectors in the orthonormalised basis, in float64."""
    return graded_eigh(operator.operator.matrix(basis.orthonormal_under(operator.weight)).rounded(FLOAT64))


def trial_functions(
    operator: SturmLiouville, basis: Basis, count: int, gap: StepPotential, digits: int
) -> Witness[SturmLiouville]:
    """Return `count` trial functions below a gap, from a basis that is orthonormal under the weight.

    Where its functions cannot have the shape of a solution at a singular end, a family that can takes its place.
    """
    with suppress(*FAILURES, np.linalg.LinAlgError):
        if (space := frobenius_space(operator, basis)) is not None:
            energy = space.pencil(operator)[1]
            vectors = refined(energy, *graded_eigh(energy.rounded(FLOAT64)), count, digits)
            witness = TrialFunctions(space, vectors, digits, gap)
            witness.levels(operator, 1, Balls(digits))
            return witness
    vectors = refined(operator.operator.matrix(basis), *float_spectrum(operator, basis), count, digits)
    return TrialFunctions(TrialSpace(basis), vectors, digits, gap)


def refined(exact: ExactMatrix, values: Array, vectors: Array, count: int, digits: int) -> Array:
    """Return the lowest eigenvectors to half of `digits`, by Newton steps with the float64 decomposition."""
    work, first = chosen(digits=digits), np.ascontiguousarray(vectors[:, :count])
    if not values[count] > values[count - 1]:
        return first
    size, wanted = (
        math.inf,
        math.log2(values[count] - values[count - 1]) - (digits - _SPARE_DIGITS) * math.log2(10) / 2,
    )
    if np.abs(values).max() * 2.0**-50 < 2.0**wanted:
        return first
    trial, others, matrix = work.array(first), vectors[:, count:], exact.rounded(Balls(digits))
    with work.context():
        while True:
            images = work.matmul(matrix, trial)
            small = work.matmul(trial.T, images), work.matmul(trial.T, trial)
            levels, rotation = definite_eigh(*small, work)
            trial = work.matmul(trial, rotation)
            residual, exponent = work.split(work.settle(work.matmul(images, rotation) - trial * levels))
            if exponent < wanted or exponent > size - 2:
                return work.settle(trial)
            size = int(exponent)
            weights = others.T @ work.to_float(residual) / (values[count:, None] - values[:count])
            trial = work.settle(trial - work.ldexp(work.array(others @ weights), exponent))
