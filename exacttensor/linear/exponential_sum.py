"""A separable operator inverted by a sum of exponentials: u = ∫₀^∞ exp(−tH) f dt, by the trapezoidal rule.

Each exp(−tH) is a product over the variables, so a source of m products gives a solution of K·m, with no
iteration. Every term is accurate at every point. A sweep works in L², where the centre of a cube in many
dimensions has no weight.
"""

import math
from collections import Counter
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from flint import arb

from exacttensor.adapt.budget import Contribution
from exacttensor.adapt.loop import Estimate
from exacttensor.arithmetic import Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.linear.galerkin import Galerkin, eigenframe
from exacttensor.operators.local import ZERO, LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.cp import CPTensor

_STRIP = 1.3
"""The half-width of the strip in which the integrand of the rule is analytic and small."""


def exponential_sum(error: float, span: float, dimension: int, arithmetic: Floating) -> tuple[Array, Array]:
    """Return times t and weights w with |x Σ w exp(−t x) − 1| ≤ about `error` for 1 ≤ x ≤ `span`.

    With t = exp φ(s), the nodes are equally spaced in s. They thin out double exponentially below 1/span. Above
    1 they crowd: at a point, a product of d heat kernels switches off about 1 + log d times faster than one does.
    """
    accuracy, crowding = 2 - math.log(error), 1 + math.log(dimension)
    step, start = 2 * math.pi * _STRIP / accuracy, -math.log(span)
    ends = start - math.log(accuracy), crowding * math.log(accuracy + 3 + dimension / 4)
    s = arithmetic.array(
        np.arange(math.floor(ends[0] / step), math.ceil(ends[1] / step) + 1)
    ) * arithmetic.scalar(step)
    slow, fall, thinning = arithmetic.scalar(1 / crowding), arithmetic.exp(-s), arithmetic.exp(start - s)
    times = arithmetic.exp(arithmetic.settle(s * slow - (1 - slow) * arithmetic.log(1 + fall) - thinning))
    slopes = slow + (1 - slow) * fall / (1 + fall) + thinning
    return times, arithmetic.settle(times * slopes * arithmetic.scalar(step))


class _Spectrum(NamedTuple):
    """One variable in its eigenframe. `loads` are those of the source's functions."""

    levels: Array
    frame: Array
    loads: Array
    diagonals: tuple[Array, Array]  # of the mass, and of the operator less its lowest level, in the raw basis


@lru_cache(maxsize=64)
def _spectrum(
    local: LocalOperator, mass: LocalOperator, basis: Basis, sources: Basis, arithmetic: Floating
) -> _Spectrum:
    matrices = mass.matrix(basis).rounded_in(arithmetic), local.matrix(basis).rounded_in(arithmetic)
    levels, frame = eigenframe(*matrices, arithmetic)
    loads = arithmetic.matmul(frame.T, basis.matrix(other=sources).rounded_in(arithmetic))
    masses, energies = (matrix.diagonal() for matrix in matrices)
    return _Spectrum(levels, frame, loads, (masses, energies - levels[0] * masses))


_Pair = tuple[Array, Array]
"""The overlaps of the terms over some variables, and their energies above the lowest level of those."""


def _joined(left: _Pair, right: _Pair) -> _Pair:
    return left[0] * right[0], left[0] * right[1] + left[1] * right[0]


def _power(pair: _Pair, count: int) -> _Pair:
    return (
        (pair[0] ** count, count * pair[0] ** (count - 1) * pair[1]) if count else (pair[0] ** 0, 0 * pair[1])
    )


class ExponentialSum(Galerkin):
    """The solver for a separable operator and the source Σₗ weights[l] Πⱼ (column l of factors[j])."""

    def __init__(
        self,
        problem: Problem,
        source: TreeFunction,
        products: tuple[list[Array], Array],
        arithmetic: Floating,
    ) -> None:
        super().__init__(problem, source, arithmetic)
        factors, self.weights = products
        firsts: dict[tuple[int, int], int] = {}
        self.twins = [firsts.setdefault((self.kinds[j], id(factor)), j) for j, factor in enumerate(factors)]
        self.factors = {j: arithmetic.array(factors[j]) for j in firsts.values()}

    def _spectrum(self, j: int) -> _Spectrum:
        local, mass = self.problem.one_dimensional(j), LocalOperator(ZERO, self.problem.weights[j])
        return _spectrum(local, mass, self.meshes[self.kinds[j]].basis, self.source.bases[j], self.arithmetic)

    def improve(self, target: float) -> Estimate:
        arithmetic, balls, counts = self.arithmetic, self.source.arithmetic, Counter(self.twins)
        with arithmetic.context():
            spectra = {j: self._spectrum(j) for j in counts}
            constant = arithmetic.scalar(self.problem.constant)
            lowest = arithmetic.settle(constant + sum(n * spectra[j].levels[0] for j, n in counts.items()))
            scale = sum(n * float(abs(spectra[j].levels[:2]).sum()) for j, n in counts.items())
            self.require_positive(float(lowest), scale)

            # With unit loads, no product over the variables leaves the range of the arithmetic.
            loads, sizes = {}, self.weights
            for j, n in counts.items():
                load = arithmetic.matmul(spectra[j].loads, self.factors[j])
                norms = arithmetic.sqrt(arithmetic.settle((load * load).sum(axis=0)))
                loads[j] = load / np.where(arithmetic.sign(norms), norms, arithmetic.scalar(1))
                sizes = sizes * balls.array(norms) ** n
            mantissas, exponent = balls.split(sizes)
            sizes = arithmetic.array(mantissas)

            error = max(math.sqrt(target) / 30, float(arithmetic.epsilon))
            span = 1 + sum(n * float(np.ptp(spectra[j].levels) / lowest) for j, n in counts.items())
            times, weights = exponential_sum(error, span, self.problem.dimension, arithmetic)
            weights = np.outer(weights * arithmetic.exp(-times) / lowest, sizes).ravel()
            terms, pairs, overlaps = {}, [], 1
            for j, n in counts.items():
                heights = spectra[j].levels - spectra[j].levels[0]
                decays = arithmetic.exp(arithmetic.settle(-np.outer(heights, times / lowest)))
                terms[j] = own = (decays[:, :, None] * loads[j][:, None, :]).reshape(len(heights), -1)
                pairs.append((arithmetic.matmul(own.T, own), arithmetic.matmul(own.T * heights, own)))
                overlaps = overlaps * arithmetic.matmul(own.T, loads[j]) ** n
            powers = list(map(_power, pairs, counts.values()))
            before = list(accumulate(powers, _joined, initial=_power(pairs[0], 0)))
            after = list(accumulate(reversed(powers), _joined, initial=before[0]))[::-1]
            square, excess = (
                weights @ arithmetic.matmul(form, weights[:, None])[:, 0] for form in before[-1]
            )
            energy, load = arithmetic.settle(lowest * square + excess), weights @ overlaps @ sizes
            self.require_load(float(energy))
            weights = arithmetic.settle(weights * load / energy)  # the best multiple
            value = arithmetic.settle(load * load / energy)

            energies, factors = self.no_energies(), {}
            for place, (j, n) in enumerate(counts.items()):
                factors[j] = arithmetic.matmul(spectra[j].frame, terms[j])
                rest = _joined(_joined(before[place], after[place + 1]), _power(pairs[place], n - 1))
                rows = factors[j] * weights
                plain, raised = ((arithmetic.matmul(rows, form) * rows).sum(axis=1) for form in rest)
                masses, own = spectra[j].diagonals
                held = (own + lowest * masses) * plain + masses * raised
                energies[self.kinds[j]] += n * np.abs(arithmetic.to_float(held / value))
            tensor = CPTensor(
                [factors[j] for j in self.twins], arithmetic, int(exponent), weights=weights[None]
            )
            self._function, self.energies = CPFunction(tensor, self.bases), energies
            self.value, self.quotient = (
                balls.scalar(value) * arb((1, 2 * int(exponent))),
                float(energy / square),
            )
        work = sum(factor.size * (tensor.rank + len(factor)) for factor in factors.values())
        return self.estimate(tensor.rank, Contribution(error**2, False), 0.0, work)

    def function(self) -> CPFunction:
        return self._function
