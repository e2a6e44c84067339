"""Matrices of operators between the states of a solve, with estimates of their errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.text import decimal, to_decimal
from exacttensor.errors import InputError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators import application
from exacttensor.operators.operator import Operator
from exacttensor.operators.parameters import reading
from exacttensor.operators.problem.problem import Problem
from exacttensor.tabulation import Printable, Table

ROUGH = 1e-2
"""The relative error of the states from which the spread of an observable is estimated."""


@dataclass(frozen=True, eq=False, repr=False)
class Observable(Printable):
    """`matrix[i, j]` is ⟨uᵢ, A uⱼ⟩ under the problem's weight, and `errors[i, j]` estimates its absolute error.

    Each state has an arbitrary sign. If `is_degenerate`, some states share a level, and they are then one of many
    orthonormal choices.
    """

    formula: str
    matrix: Array
    errors: Array
    digits: int | None = None
    is_degenerate: bool = False

    def _parts(self) -> list[Table | str]:
        count, scale = len(self.matrix), float(np.abs(self.matrix).max())
        is_mirrored = bool((abs(abs(self.matrix) - abs(self.matrix.T)) <= self.errors).all())
        rows = [
            (i, j, self._rounded(i, j), f"{to_decimal(self.errors[i, j], 1, 'up'):.0e}" if scale else "0")
            for i, j in product(range(count), repeat=2)
            if i == j or ((i < j or not is_mirrored) and abs(self.matrix[i, j]) > self.errors[i, j])
        ]
        notes = ["Entries that are smaller than their errors are left out."] * (
            len(rows) < count * (count + 1) / 2
        )
        notes += ["States that share a level are one of many orthonormal choices."] * self.is_degenerate
        title = self.formula if len(self.formula) <= 80 else self.formula[:77] + "..."
        return [Table(("i", "j", "⟨i|A|j⟩", "error (estimate)"), rows, f"A = {title}"), "\n".join(notes)]

    def _rounded(self, i: int, j: int) -> str:
        """Return an entry up to the first digit of its error."""
        value, error = self.matrix[i, j], self.errors[i, j]
        if abs(value) <= error:
            return "0"
        places = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 1
        return str(to_decimal(value, places, "nearest"))

    def to_json(self) -> dict[str, Any]:
        """Return JSON data, with the entries as text so that they keep their digits."""
        entries = [[decimal(value, self.digits) for value in row] for row in self.matrix]
        return {"formula": self.formula, "matrix": entries, "errors": self.errors.tolist()}


def read_observable(problem: Problem, observable: Operator | str) -> Operator:
    """Return an operator given as itself, or as a formula that may use the problem's constants."""
    with reading("the observable"):
        if not isinstance(observable, Operator):
            observable = Operator(observable, problem.dimension, problem.to_record()["constants"])
        if observable.dimension != problem.dimension:
            raise InputError(f"it has {observable.dimension} variables, the problem {problem.dimension}")
        return observable + Operator.from_terms({}, problem.dimension, problem.domains)


def between_states(problem: Problem, operator: Operator, states: TreeFunction) -> Array:
    """Return the (K, K) matrix of an operator between K states that are orthonormal under the weight."""
    values = application.form(operator.on, states, states, weights=problem.weights)
    return np.reshape(np.array(values), (states.outputs,) * 2)


def estimate_errors(
    problem: Problem,
    operator: Operator,
    states: TreeFunction,
    matrix: Array,
    levels: Sequence[Any],
    error: float,
    blur: float,
    spacing: float,
) -> Array:
    """Estimate the error of each entry from `error`, that of the levels, which are known to `blur`.

    A Ritz vector uᵢ leaves the span of the K eigenfunctions by an angle of about δᵢ = √(error / gapᵢ), where gapᵢ
    reaches to level K, which is taken to lie `spacing` or the least gap seen above the last. That changes an entry
    by at most δᵢσⱼ + δⱼσᵢ, with σ the spread of the operator in a state. Two of the K states mix by error / gap.
    """
    entries = np.abs(FLOAT64.array(matrix))
    distances = np.abs([[float(a - b) for a in levels] for b in levels])
    is_apart = distances > 3 * blur
    angles = np.sqrt(np.minimum(error / (distances[-1] + distances[is_apart].min(initial=spacing)), 1))
    rough = [states.output(k).astype(FLOAT64) for k in range(states.outputs)]
    rough = [TreeFunction(state.tensor.truncate(ROUGH).normalised(), state.bases) for state in rough]

    def spreads(one: Operator) -> Array:
        return np.array([application.spread(one.on, state, problem.weights) for state in rough]) @ [1, ROUGH]

    right, adjoint = spreads(operator), operator.T
    left = right if adjoint in (operator, -operator) else spreads(adjoint)
    mixing = np.divide(error, distances, out=np.zeros_like(distances), where=is_apart)
    rounding = problem.dimension * 2.0 ** (1 - states.arithmetic.bits) * (entries.max() + right.max())
    return np.outer(angles, right) + np.outer(left, angles) + mixing @ entries + entries @ mixing + rounding


@dataclass(frozen=True, eq=False, repr=False)
class Observed(Printable):
    """A result with some observables below it, as the command line shows them."""

    result: Any
    observables: Sequence[Observable]

    def _parts(self) -> list[Table | str]:
        return [part for one in (self.result, *self.observables) for part in one._parts()]

    def to_json(self) -> dict[str, Any]:
        return self.result.to_json() | {"observables": [one.to_json() for one in self.observables]}
