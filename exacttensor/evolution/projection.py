"""Projecting a function on the bases of a run, and measuring what they miss of it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import sympy

from exacttensor.adapt.basis.choose import LARGEST_SIZE
from exacttensor.adapt.basis.potential_1d import simple
from exacttensor.arithmetic import COMPLEX128, Array, Floating, chosen
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.indicator import Indicator
from exacttensor.errors import InputError
from exacttensor.evolution.axes import AxisFamily, MovingAxis
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.messages import Overlap

SMOOTH_SIZE = 40
"""In imaginary time, a start that this many functions do not hold is left to smooth itself out."""


def overlaps(new: Basis, old: Basis, weight: sympy.Expr, arithmetic: Floating) -> Array:
    """Return the matrix that projects coefficients on `old` to `new`, which is orthonormal under the weight."""
    if type(new) is type(old) and type(new.raw) is type(old.raw) and new.resized(old.size) == old:
        return arithmetic.eye(new.size, old.size)
    if isinstance(new, Hermite) and isinstance(old, Hermite):
        return _between_hermite(new, old, arithmetic)
    # One quadrature serves several sizes.
    ample = new if new.size > SMOOTH_SIZE or isinstance(new.raw, Indicator) else new.resized(SMOOTH_SIZE)
    return _integrals(ample, old, weight, arithmetic)[: new.size]


def _between_hermite(new: Hermite, old: Hermite, arithmetic: Floating) -> Array:
    """Return `overlaps` by the trapezoidal rule, which for products of Hermite functions is right to rounding.

    In position and in wavenumber alike, n such functions have died out √(2n) and a margin from their centre.
    """
    margin = math.sqrt(2 * arithmetic.bits)
    reaches = [(math.sqrt(2 * basis.size) + margin, float(basis.scale), basis) for basis in (new, old)]
    step = simple(spacing := 6 / sum(reach / scale for reach, scale, _ in reaches), spacing)
    reach, scale, narrow = min(reaches, key=lambda one: one[0] * one[1])
    count = math.ceil(reach * scale / spacing)
    with arithmetic.context():
        width = arithmetic.scalar(step)
        points = arithmetic.settle(
            arithmetic.scalar(narrow.centre) + arithmetic.array(np.arange(-count, count + 1)) * width
        )
        return arithmetic.matmul(
            new.evaluate_in(points, arithmetic).T, old.evaluate_in(points, arithmetic) * width
        )


@lru_cache(maxsize=256)
def _integrals(new: Basis, old: Basis, weight: sympy.Expr, arithmetic: Floating) -> Array:
    return new.matrix(weight, other=old).rounded_in(arithmetic)


def projected(function: TreeFunction, bases: Sequence[Basis], weights: Sequence[sympy.Expr]) -> TreeFunction:
    """Return the orthogonal projection of a function on bases that are orthonormal under the weights."""
    matrix = cache(partial(overlaps, arithmetic=function.arithmetic.real))
    triples = enumerate(zip(bases, function.bases, weights, strict=True))
    changes = {variable: matrix(*key) for variable, key in triples if key[0] != key[1]}
    return TreeFunction(function.tensor.apply(changes), bases)


class StartSurvey:
    """The `norm` of a function under a problem's weight, and each variable's reduced density in float64.

    A basis holds a variable if it loses at most the share `allowed` of the norm.
    """

    def __init__(self, function: TreeFunction, weights: Sequence[sympy.Expr], allowed: float = 1.0) -> None:
        self.function, self.weights, self.allowed = function, weights, allowed
        arithmetic: Any = function.arithmetic
        # A loss is the root of a difference of squares, so a small one needs twice the digits.
        is_resolved = allowed**2 > 100 * float(arithmetic.real.epsilon)
        self._fine = arithmetic.real if is_resolved else chosen(digits=2 * arithmetic.significant_digits)
        try:
            gram = cache(lambda basis, weight: basis.matrix(weight).rounded_in(arithmetic.real))
            grams = list(map(gram, function.bases, weights))
        except InputError as error:
            raise InputError(f"the start is not square integrable over the domain: {error}") from None
        tensor = function.tensor.orthogonalised()  # so that no square leaves the range
        cores, tree = tensor.arrays, tensor.tree
        with arithmetic.context():
            overlap = Overlap(tree, arithmetic, matrices=grams)
            up, exponents = overlap.upward(cores)
            down = overlap.downward(cores, up, exponents, overlap.top())
            square = arithmetic.real_part(up[-1][0, 0])
            self.densities = []
            for leaf, own in zip(tree.leaf, grams, strict=True):
                density = arithmetic.in_frame(down[leaf].T, arithmetic.adjoint(cores[leaf]))
                # Terms that cancel to rounding error leave no norm.
                if not square > 64 * arithmetic.real.epsilon * arithmetic.real_part(
                    (abs(density) * abs(own)).sum()
                ):
                    raise InputError("the start has the norm zero")
                self.densities.append(COMPLEX128.array(arithmetic.to_float(density / square)))
            self.norm = Scaled(square, sum(exponents) + 2 * tensor.exponent, arithmetic.real).sqrt()
        self._missed = cache(self._missed_gram)

    def first_axis(self, variable: int, family: AxisFamily, imaginary: bool, tolerance: float) -> MovingAxis:
        """Return the first basis that holds a variable, or in imaginary time enough of a rough one."""
        axis = MovingAxis.first(family, (self.function.bases[variable], self.densities[variable]))
        losses = {axis.basis.size: (loss := self.loss(variable, axis.basis))}
        rough = None
        while loss > self.allowed and axis.can_grow:
            size = axis.basis.size
            if imaginary:
                rough = rough or (axis if loss < 0.5 else None)
                if rough and size >= SMOOTH_SIZE:
                    return rough
            elif size > LARGEST_SIZE / 5 and loss < 0.1:
                before = next(earlier for earlier in losses if 3 * earlier > size)
                power = math.log(losses[before] / loss) / math.log(max(size / before, 1.1))
                if 0.25 < power < 4 and loss * (size / LARGEST_SIZE) ** power > tolerance:
                    return replace(axis, is_hopeless=True)  # the loss falls as too low a power of the size
            axis = axis.grown(size / 3)
            loss = losses[axis.basis.size] = self.loss(variable, axis.basis)
        if loss > 0.5:
            raise InputError(f"no basis of {axis.basis.size} functions holds the start in x[{variable}]")
        return axis

    def loss(self, variable: int, basis: Basis) -> float:
        """Return the share of the norm that is lost by projecting one variable on an orthonormal basis."""
        missed = self._missed(basis, self.function.bases[variable], self.weights[variable])
        return float(np.sqrt(abs((missed * self.densities[variable]).sum())))

    def _missed_gram(self, new: Basis, old: Basis, weight: sympy.Expr) -> Array:
        """Return the Gram matrix of what the projection leaves."""
        fine = self._fine
        kept = overlaps(new, old, weight, fine)
        with fine.context():
            return fine.to_float(old.matrix(weight).rounded_in(fine) - fine.matmul(kept.T, kept))
