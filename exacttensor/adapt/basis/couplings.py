"""The coupling terms of a potential in float64, averaged over independent densities of the variables."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from exacttensor.adapt.basis.potential_1d import fraction, sampler
from exacttensor.arithmetic import Array
from exacttensor.operators.problem.problem import Problem


class Couplings:
    """The terms in several variables, as arrays over a numbering of their distinct factors."""

    def __init__(self, problem: Problem) -> None:
        numbers: dict[tuple[int, Any], int] = {}
        by_length: dict[int, tuple[list[float], list[list[int]]]] = {}
        self.own: list[dict[Any, Fraction]] = [{} for _ in range(problem.dimension)]
        for coefficient, factors in problem.terms:
            if len(factors) == 1:
                self.own[factors[0][0]][factors[0][1]] = fraction(coefficient)
            elif factors:
                coefficients, rows = by_length.setdefault(len(factors), ([], []))
                coefficients.append(float(fraction(coefficient)))
                rows.append([numbers.setdefault(factor, len(numbers)) for factor in factors])
        self.groups = [(np.array(coefficients), np.array(rows)) for coefficients, rows in by_length.values()]
        self.factors: list[list[tuple[int, Any]]] = [[] for _ in range(problem.dimension)]
        for (variable, factor), number in numbers.items():
            self.factors[variable].append((number, factor))
        self.means = np.zeros(len(numbers))

    def place(self, variable: int, points: Array, weights: Array) -> None:
        """Record the means of a variable's factors under a density."""
        kept = weights > 1e-12
        for number, factor in self.factors[variable]:
            values = sampler(factor)(points[kept])
            mean, size = weights[kept] @ values, weights[kept] @ np.abs(values)
            self.means[number] = mean if 1e-3 * size < abs(mean) < math.inf else 0  # keep symmetries exact

    def field(self) -> Array:
        """Return the mean of what multiplies each factor."""
        return self.fields(self.means[None])[0]

    def fields(self, values: Array) -> Array:
        """Return what multiplies each factor, for each row of values of the factors."""
        field, offsets = np.zeros(values.size), values.shape[1] * np.arange(len(values))[:, None, None]
        for coefficients, rows in self.groups:
            means, ones = values[:, rows], np.ones((len(values), len(rows), 1))
            before = np.cumprod(np.dstack([ones, means[..., :-1]]), axis=2)
            after = np.cumprod(np.dstack([ones, means[..., :0:-1]]), axis=2)[..., ::-1]
            field += np.bincount(
                (rows + offsets).ravel(), (coefficients[:, None] * before * after).ravel(), len(field)
            )
        return np.where(np.isfinite(field), field, 0).reshape(values.shape)

    def energy(self) -> float:
        """Return the mean of the coupling terms."""
        return float(self.energies(self.means[None])[0])

    def energies(self, values: Array) -> Array:
        """Return the sum of the coupling terms, for each row of values of the factors.

        It is rounded upwards, so that the noise where large terms cancel never looks like a minimum.
        """
        total = np.zeros(len(values))
        for coefficients, rows in self.groups:
            products = values[:, rows].prod(axis=-1)
            total += products @ coefficients + 1e-14 * (np.abs(products) @ np.abs(coefficients))
        return total
