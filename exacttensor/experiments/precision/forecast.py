"""How many digits keep the minimised loss within a wanted accuracy. This is an estimate, not a bound.

At unit roundoff ε a matrix is off by about ε σᵢⱼ, where σ is measured once, at the precision at hand. Take
these errors as independent. With the ground state a, the level μ and p = diag((H − (μ − gap) G)⁻¹):

- the lowest level moves by ε √(Σ σᵢⱼ² aᵢ² aⱼ²) at first order, and by ε² Σ σᵢⱼ² pᵢ aⱼ² at second;
- a spurious level can dive below it once ε √(Σ σᵢⱼ² pᵢ pⱼ) reaches 1. This is what ends monomial assembly.

The contraction adds its typical error. All sums are kept as base-2 logarithms, since σ² can overflow.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb, fmpq
from mpmath.libmp import dps_to_prec

from exacttensor.arithmetic import FLOAT64, Array, Balls
from exacttensor.arithmetic.choice import MAX_DIGITS
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.interface import elementwise
from exacttensor.arithmetic.pencils import definite_eigh
from exacttensor.bases.basis import Basis
from exacttensor.eigen.descent.scaled_coordinates import level_spacing
from exacttensor.eigen.settings import read_positive
from exacttensor.errors import LimitError
from exacttensor.experiments.assemblies import Matrices
from exacttensor.experiments.precision.minimisers import ground_vector
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.problem.problem import Problem

SAFETY = 10
"""Standard deviations allowed for the errors of the matrices."""

_ZERO_BITS = 80
"""An energy this many bits below the kinetic constant counts as zero."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """`contraction` is the typical error of the loss per unit roundoff, and `energy` the least loss."""

    problem: Problem
    bases: Sequence[Basis]
    matrices: Matrices | None
    contraction: arb
    energy: fmpq

    def digits(self, accuracy: Any, absolute: bool = False) -> int:
        """Return the least decimal digits at which the estimated error is within the accuracy.

        It is relative to the energy, unless `absolute` is set or the energy is zero.
        """
        allowed = math.log2(read_positive(accuracy, "accuracy") or 1)
        energy = _log2(arb(self.energy))
        if not absolute and energy > _log2(Balls(15).scalar(self.problem.kinetics[0])) - _ZERO_BITS:
            allowed += energy
        linear, quadratic, instability = [_log2(self.contraction)], [-math.inf], -math.inf
        if self.matrices is not None:
            vector_digits = math.ceil(max(0, linear[0] - allowed) * math.log10(2) / 2) + 4
            keys = [
                (self.matrices.kind(j), self.problem.one_dimensional(j), basis)
                for j, basis in enumerate(self.bases)
            ]
            variable_of = {key: variable for variable, key in enumerate(keys)}
            for key, times in Counter(keys).items():
                first, second, spurious = _growth(self.matrices, variable_of[key], *key[1:], vector_digits)
                linear.append(first + math.log2(times))
                quadratic.append(second + math.log2(times))
                instability = max(instability, spurious)
        first, second = _total(linear), _total(quadratic)
        for digits in range(1, MAX_DIGITS + 1):
            bits = dps_to_prec(digits)
            if instability <= bits and np.logaddexp2(first - bits, second - 2 * bits) <= allowed:
                return digits
        raise LimitError(f"that accuracy needs more than {MAX_DIGITS} digits")


def _log2(value: arb) -> float:
    mantissa, exponent = value.mid().man_exp()
    return math.log2(abs(int(mantissa))) + int(exponent) if mantissa else -math.inf


def _total(logarithms: Any) -> float:
    return float(np.logaddexp2.reduce(np.ravel(logarithms)))


def _growth(
    matrices: Matrices, variable: int, local: LocalOperator, basis: Basis, vector_digits: int
) -> tuple[float, float, float]:
    """Return log₂ of the first-order, second-order and spurious-level factors of one variable."""
    level, ground, resolvent, inverse_gram = _ground(local, basis, vector_digits)
    balls = Balls(matrices.bits // 3 + 10)
    with balls.context():
        energy, gram = (
            2 * (elementwise(_log2, matrices.deviation(variable, one, basis, balls), float) + matrices.bits)
            + 2 * math.log2(SAFETY)
            for one in (local, IDENTITY)
        )
    variance = np.logaddexp2(energy, gram + 2 * level)

    def form(weights: Array, left: Array, right: Array) -> float:
        return _total(weights + left[:, None] + right)

    spurious = max(form(variance, resolvent, resolvent), form(gram, inverse_gram, inverse_gram))
    return form(variance, ground, ground) / 2, form(variance, resolvent, ground), spurious / 2


@lru_cache(maxsize=64)
def _ground(local: LocalOperator, basis: Basis, digits: int) -> tuple[float, Array, Array, Array]:
    """Return log₂ of |μ|, of a², of p and of the diagonal of G⁻¹."""
    energy, gram = local.matrix(basis), basis.gram()
    fine = FastDigits(2 * digits + 10)
    levels, vectors = definite_eigh(energy.rounded(FLOAT64), gram.rounded(FLOAT64), FLOAT64)
    ground = ground_vector(energy.rounded_in(fine), gram.rounded_in(fine), digits)
    return (
        _log2(arb(levels[0])),
        2 * elementwise(lambda entry: _log2(arb(entry)), ground, float),
        np.log2(vectors**2 @ (1 / (levels - levels[0] + level_spacing(levels)))),
        np.log2((vectors**2).sum(axis=1)),
    )
