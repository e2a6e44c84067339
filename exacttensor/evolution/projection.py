"""Projecting a function on the bases of a run, and measuring what they miss of it."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import sympy

from exacttensor.adapt.basis.potential_1d import simple
from exacttensor.arithmetic import COMPLEX128, Array, Floating, chosen
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.custom import CustomBasis
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.indicator import Indicator
from exacttensor.errors import InputError
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.messages import Overlap


def overlaps(new: Basis, old: Basis, weight: sympy.Expr, arithmetic: Floating) -> Array:
    """Return the matrix that projects coefficients on `old` to `new`, which is orthonormal under the weight."""
    if type(new) is type(old) and type(new.raw) is type(old.raw) and new.resized(old.size) == old:
        return arithmetic.eye(new.size, old.size)
    if isinstance(new, Hermite) and isinstance(old, Hermite):
        return _between_hermite(new, old, arithmetic)
    if isinstance(old, CustomBasis):
        return arithmetic.array(_kept(new, old, weight, _doubled(arithmetic)))
    return new.matrix(weight, other=old).rounded_in(arithmetic)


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


def _kept(new: Basis, old: Basis, weight: sympy.Expr, arithmetic: Floating) -> Array:
    """Return `overlaps` from those of a basis that is larger still, since a quadrature serves several sizes."""
    if isinstance(new, Hermite) and isinstance(old, Hermite):
        return overlaps(new, old, weight, arithmetic)
    ample = new if new.size > 32 or isinstance(new.raw, Indicator) else new.resized(32)
    return _integrals(ample, old, weight, arithmetic)[: new.size]


@lru_cache(maxsize=256)
def _integrals(new: Basis, old: Basis, weight: sympy.Expr, arithmetic: Floating) -> Array:
    return new.matrix(weight, other=old).rounded_in(arithmetic)


def _doubled(arithmetic: Floating) -> Floating:
    return chosen(digits=2 * arithmetic.significant_digits)


def projected(function: TreeFunction, bases: Sequence[Basis], weights: Sequence[sympy.Expr]) -> TreeFunction:
    """Return the orthogonal projection of a function on bases that are orthonormal under the weights."""
    matrix = cache(partial(overlaps, arithmetic=function.arithmetic.real))
    triples = enumerate(zip(bases, function.bases, weights, strict=True))
    changes = {variable: matrix(*key) for variable, key in triples if key[0] != key[1]}
    return TreeFunction(function.tensor.apply(changes), bases)


class StartSurvey:
    """The `norm` of a function under a problem's weight, and each variable's reduced density in float64."""

    def __init__(self, function: TreeFunction, weights: Sequence[sympy.Expr]) -> None:
        self.function, self.weights = function, weights
        arithmetic: Any = function.arithmetic
        self._fine = _doubled(arithmetic.real)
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

    def loss(self, variable: int, basis: Basis) -> float:
        """Return the share of the norm that is lost by projecting one variable on an orthonormal basis."""
        missed = self._missed(basis, self.function.bases[variable], self.weights[variable])
        return float(np.sqrt(abs((missed * self.densities[variable]).sum())))

    def _missed_gram(self, new: Basis, old: Basis, weight: sympy.Expr) -> Array:
        """Return the Gram matrix of what the projection leaves, a difference that needs twice the digits."""
        fine = self._fine
        kept = _kept(new, old, weight, fine)
        with fine.context():
            return fine.to_float(old.matrix(weight).rounded_in(fine) - fine.matmul(kept.T, kept))
