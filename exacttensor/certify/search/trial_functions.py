"""Trial functions for an operator in one variable: Galerkin eigenvectors, with their forms enclosed."""

import math

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.bases.basis import Basis
from exacttensor.bases.piecewise import PiecewiseBasis
from exacttensor.certify.check import pencil
from exacttensor.certify.check.squared_operator import image, image_products
from exacttensor.certify.check.step_potential import Line, inverse_square_range
from exacttensor.errors import DivergenceError, InputError, SingularError
from exacttensor.formulas.symbols import X


def galerkin_bounds(
    line: Line, basis: Basis, spectrum: tuple[Array, Array], count: int, floor: float, balls: Balls
) -> tuple[list[arb], list[arb]]:
    """Return lower bounds (−∞ where there is none) and upper bounds for the `count` lowest levels.

    `basis` is orthonormal, `spectrum` is its float64 eigendecomposition, and `floor` is below level `count`.
    """
    matrix = line.operator.matrix(basis).rounded(balls)
    trial = _refined(matrix, *spectrum, count, balls.digits)
    overlap, energy = balls.matmul(trial.T, trial), balls.in_frame(matrix, trial)
    upper = [value.upper() for value in pencil.eigenvalues(energy, overlap, balls)]
    bounds: list[arb | None] = [None] * count
    if basis.in_operator_domain(line.boundary):
        plain = image(line.operator)
        try:
            square = image_products(plain, plain, basis).in_frame(trial, balls)
            forms: pencil.Forms | None = pencil.Forms(overlap, energy, square)
        except (InputError, DivergenceError):  # Vφ is not square integrable
            forms = _damped_forms(line, basis, count, 2 * spectrum[0][0] - floor, balls)
        if forms is not None:
            bounds = pencil.lehmann_bounds(forms, arb(floor), balls)
    return [arb.neg_inf() if bound is None else bound for bound in bounds], upper


def _damped_forms(line: Line, basis: Basis, count: int, below: float, balls: Balls) -> pencil.Forms | None:
    """Return the forms of functions g·φ, where g vanishes at each end with a barrier such as l(l + 1)/x²."""
    ends = ((line.domain.start, 1), (line.domain.end, -1))
    potential = line.operator.potential
    least = 1.2 * float(line.operator.kinetic)  # below it, no smooth function has a small residual
    barriers = [
        a for a, side in ends if a.is_finite and inverse_square_range(potential, a, side, 1e-12)[0] > least
    ]
    if line.boundary != "dirichlet" or not barriers:
        return None
    envelope = sympy.expand(sympy.Mul(*(X - end for end in barriers)))
    damped, images = {0: envelope}, image(line.operator, envelope)
    pairs = (damped, damped), (damped, images), (images, images)
    try:
        forms = pencil.Forms(*(image_products(*pair, basis).rounded(balls) for pair in pairs))
        vectors = _lowest_vectors(forms, basis, below, balls)
    except (InputError, DivergenceError, SingularError, np.linalg.LinAlgError):
        return None
    return forms.restricted(vectors[:, :count], balls)


def _lowest_vectors(forms: pencil.Forms, basis: Basis, below: float, balls: Balls) -> Array:
    """Return the eigenvectors of the pencil, lowest first. `below` lies under its levels."""
    from scipy.linalg import eigh

    if not isinstance(basis.raw, PiecewiseBasis):
        return pencil.eigenpairs(forms.energy, forms.overlap, balls.digits)[1]
    # Cells come with a fractional power at the end, which limits the bound long before float64 does.
    overlap, energy = forms.overlap.astype(float), forms.energy.astype(float)
    return balls.array(eigh(overlap, energy - below * overlap)[1][:, ::-1])


def _refined(matrix: Array, values: Array, vectors: Array, count: int, digits: int) -> Array:
    """Return the lowest eigenvectors to half of `digits`, by Newton steps with the float64 decomposition."""
    work = FastDigits(digits)
    trial, others = work.array(np.ascontiguousarray(vectors[:, :count])), vectors[:, count:]
    if not values[count] > values[count - 1]:
        return trial
    size, wanted = math.inf, math.log2(values[count] - values[count - 1]) - work.bits / 2
    with work.context():
        while True:
            images = work.matmul(matrix, trial)
            small = work.matmul(trial.T, images), work.matmul(trial.T, trial)
            levels, rotation = pencil.eigenpairs(*small, digits)
            trial = work.matmul(trial, rotation)
            residual, exponent = work.split(work.settle(work.matmul(images, rotation) - trial * levels))
            if exponent < wanted or exponent > size - 2:
                return trial
            size = int(exponent)
            weights = others.T @ work.to_float(residual) / (values[count:, None] - values[:count])
            trial = work.settle(trial - work.ldexp(work.array(others @ weights), exponent))
