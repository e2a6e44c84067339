"""Orthogonal systems on a reference interval, in which every family expands its functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import isqrt
from typing import Any, Self

import numpy as np
import sympy
from flint import acb, acb_mat, arb, arb_mat, fmpq

from exacttensor.arithmetic import Array
from exacttensor.bases.exact.sparse import Rows, Series
from exacttensor.bases.exact.terms import Squares
from exacttensor.bases.parameters import parameters_of
from exacttensor.formulas.symbols import X


class ReferenceFunctions(ABC):
    """Entire functions f₀, f₁, … of t in [lower, upper]. A series maps indices to rational coefficients.

    Numerical work uses the scaled functions f̂ₙ = fₙ · √squares[n], which stay within float range.
    """

    lower: sympy.Expr
    upper: sympy.Expr
    is_polynomial = False
    envelope = (fmpq(0), fmpq(0))
    """(a, b) such that every function carries the factor exp(−a t² − b t)."""

    @property
    def derived(self) -> Self:
        """The system that holds the derivatives."""
        return self

    def squares(self, count: int) -> Squares:
        """Return the squares of the scale factors, or None if they are all 1."""
        return None

    @abstractmethod
    def differentiate(self, series: Series) -> Series:
        """Return the derivative in t, as a series of `derived`."""

    @abstractmethod
    def values(self, t: Array, count: int) -> Array:
        """Return f̂ₙ(t) with shape (count, points), for an array of floats, balls or rationals."""


class System(ReferenceFunctions):
    """Reference functions that are orthogonal in dt, with all that their integrals need."""

    unity: "System"
    """A system that pairs with this one and whose first function is 1."""
    multiplies = False
    """Whether this is one of the systems whose pointwise products `cells.products` expands."""
    is_classical = False
    """Whether the functions are polynomials on [−1, 1], or polynomials times exp(−t/2) on [0, ∞)."""

    @abstractmethod
    def function(self, series: Series, origin: sympy.Expr, scale: sympy.Expr) -> sympy.Expr:
        """Return a series as a sympy expression in X = origin + scale·t."""

    @abstractmethod
    def end_value(self, n: int, side: int) -> Any:
        """Return the rational value of fₙ at the lower (side 0) or upper (side 1) end."""

    def product_formula(self, other: "System") -> Callable[[int, int], Series] | None:
        """Return the function that gives a new series of fₘ · gₙ, with gₙ in `other`, if there is a short one."""
        return None

    @abstractmethod
    def pairing(
        self, left: Rows, other: "System", right: Rows, weight: list[fmpq]
    ) -> list[tuple[sympy.Expr, Rows]] | None:
        """Return ∫ weight · leftᵢ · rightⱼ dt as a sum of constants times rational matrices.

        `weight` holds a polynomial's coefficients and `right` is in `other`. None if there is no short way.
        """

    @abstractmethod
    def majorant(self, count: int, low: arb, high: arb, height: arb) -> arb:
        """Return a bound on |f̂ₙ(z)| for n < count, low ≤ Re z ≤ high and |Im z| ≤ height."""

    def decay(self, count: int, start: arb) -> tuple[arb, arb]:
        """Return (B, κ) with |f̂ₙ(t)| ≤ B · exp(−κ (|t| − start)) for n < count and real |t| ≥ start > 0."""
        return arb(1), arb(0)

    def lost_bits(self, count: int) -> int:
        """Return an estimate of the bits lost between `moments` and `products`."""
        return 0

    @abstractmethod
    def moments(self, nodes: list[arb], weights: list[arb], other: "System", shape: tuple[int, int]) -> Array:
        """Return the moments of a discrete measure that `products` needs."""

    @abstractmethod
    def closed_moments(self, integral: Any, other: "System", shape: tuple[int, int]) -> list[sympy.Expr]:
        """Return the same moments from integral(frequency, count): ∫ tᵏ exp(i · frequency · t) for k < count."""

    @abstractmethod
    def products(self, moments: Array, other: "System", shape: tuple[int, int]) -> Array:
        """Return the integrals of fᵢ · gⱼ, with gⱼ in `other`, from balls or rational moments."""


def reference_variable(origin: sympy.Expr, scale: sympy.Expr) -> sympy.Expr:
    """Return t = (X − origin)/scale; with parameters, over one denominator."""
    t = (X - origin) / scale
    return sympy.together(t) if parameters_of(t) else t


def power_sums(points: list[Any], weights: list[arb], count: int) -> list[Any]:
    """Return Σ weights · pointsᵏ for k < count, as one matrix product of baby and giant steps."""
    matrix = acb_mat if isinstance(points[0], acb) else arb_mat
    step = isqrt(count) + 1
    base = np.array(points, dtype=object)
    babies = [np.full(len(points), arb(1), dtype=object)]
    for _ in range(step):
        babies.append(babies[-1] * base)
    stride, giants = babies.pop(), [np.array(weights, dtype=object)]
    while len(giants) * step < count:
        giants.append(giants[-1] * stride)
    table = matrix(np.array(giants).tolist()) * matrix(np.array(babies).T.tolist())
    return list(table.entries()[:count])
