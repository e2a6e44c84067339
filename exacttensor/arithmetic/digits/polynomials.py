"""The values of polynomials at many points, in limbs: a table of powers times a matrix of coefficients."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.interface import Arithmetic, Array
from exacttensor.arithmetic.rigorous.limb_kernels import WIDTH


class PolynomialSpace:
    """Polynomials of fewer than `terms` coefficients on an interval, in powers of t ∈ [−1, 1].

    They are interpolated from `evaluate(points, arithmetic)`, of shape (points, polynomials). Their coefficients
    can exceed their values by (1 + √2)^terms, and further limbs bear that cancellation.
    """

    def __init__(
        self,
        evaluate: Callable[[Array, Arithmetic], Array],
        terms: int,
        ends: Sequence[Any],
        final: FastDigits,
    ) -> None:
        self.final, self.work = final, FastDigits(final.digits + terms + WIDTH)
        with self.work.context():
            start, end = map(self.work.scalar, ends)
            self.middle, self.radius = (start + end) / 2, (end - start) / 2
            nodes = self.work.array(np.polynomial.chebyshev.chebpts1(terms))
            values = evaluate(self.work.settle(self.middle + nodes * self.radius), self.work)
            coefficients = self.work.solve(np.vander(nodes, increasing=True), values)
        self.exponent, top = (int(self.work.split(one)[1]) for one in (values, coefficients))
        self.count = final.limb_count + 1 + math.ceil((top - self.exponent) / WIDTH)
        self.coefficients = LimbArray.of(coefficients.T, self.count)

    def __call__(self, points: Array, exactly: Callable[[], Array]) -> LimbArray | None:
        """Return the (points, polynomials) table, whose source is `exactly`; None if it is off the scale."""
        with self.work.context():
            step = LimbArray.of((points - self.middle) / self.radius, self.count)
        if np.abs(np.ldexp(step.mantissas, min(step.exponent, 2))).max() > 1 + 2.0**-WIDTH:
            return None
        terms = self.coefficients.shape[1]
        powers: Any = LimbArray.of(np.ones((1, len(points))), self.count)
        while len(powers) < terms:
            powers = np.concatenate([powers, powers[: terms - len(powers)] * step])
            step = step * step
        table = self.coefficients @ powers
        if table.exponent < self.exponent - WIDTH // 2 or not table.limbs[0].any():
            return None
        limbs = table.limbs[: self.final.limb_count]
        limbs[-1] += ~limbs.any(axis=0)  # a value below the last limb may not be taken for zero
        return LimbArray(limbs.swapaxes(1, 2), table.exponent, exactly)
