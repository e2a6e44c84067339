"""The potential along one variable in float64, for choosing a basis. Nothing here enters a matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy

from exacttensor.adapt.basis.features import Feature, about_centres, features
from exacttensor.arithmetic import Array
from exacttensor.bases.interval import Interval
from exacttensor.errors import LimitError
from exacttensor.formulas.symbols import X, power_of
from exacttensor.operators.problem.ends import Ends

WINDOW_DEPTH = 40
"""A potential with no end to its kinks has cells between them until the states have fallen by exp(−this)."""

MAX_ROOTS = 30
"""The degree up to which the turning points of a polynomial are computed."""


@lru_cache(maxsize=4096)
def sampler(factor: sympy.Expr) -> Callable[[Array], Array]:
    """Return the factor as a function of float64 points. It is NaN where the factor is undefined."""
    if (power := power_of(factor)) is not None:
        return lambda points: points**power
    factor = about_centres(factor)
    # numpy holds a whole number past 2⁶³ as an object, and refuses it in a function or a choice.
    factor = factor.xreplace({n: sympy.Float(n, 17) for n in factor.atoms(sympy.Integer) if abs(n) > 2**62})
    function = sympy.lambdify(X, factor, ["scipy", "numpy"] if factor.has(sympy.erf, sympy.erfc) else "numpy")
    return lambda points: np.broadcast_to(function(points), points.shape).astype(float)


@lru_cache(maxsize=4096)
def fraction(constant: sympy.Expr) -> Fraction:
    """Return an exact constant as a fraction, to 40 digits if it is irrational."""
    rational = constant if constant.is_Rational else sympy.Rational(constant.n(40))
    return Fraction(rational.p, rational.q)


def simple(value: float, unit: float) -> sympy.Rational:
    """Return a short decimal within about `unit`/200 of `value`."""
    places = 2 - math.floor(math.log10(unit))
    short = round(Fraction(value), places)
    return sympy.Rational(short.numerator, short.denominator)


@dataclass(frozen=True)
class Profile:
    """−kinetic d²/dx² + Σ coefficient · factor(x) on a domain, up to a constant.

    The coefficients of the `averaged` factors hold means over other variables. `marks` are points at which a
    survey must look. `boundary` is a pair where the two ends differ, with None for a free one.

    With `conditions`, the operator is really −(leading · u′)′ / weight plus these terms, and `kinetic` is a
    typical value of leading / weight.
    """

    kinetic: float
    terms: tuple[tuple[Fraction, sympy.Expr], ...]
    domain: Interval
    boundary: str | tuple[str | None, str | None]
    averaged: frozenset[sympy.Expr] = frozenset()
    marks: tuple[float, ...] = ()
    leading: sympy.Expr = sympy.S.One
    weight: sympy.Expr = sympy.S.One
    conditions: Ends | None = None

    @cached_property
    def ends(self) -> tuple[float, float]:
        return float(self.domain.start), float(self.domain.end)

    @cached_property
    def powers(self) -> dict[int, Fraction]:
        """The coefficient of each natural power of x."""
        return {power: c for c, factor in self.terms if c and (power := power_of(factor)) is not None}

    @cached_property
    def others(self) -> list[tuple[float, sympy.Expr]]:
        """The terms that are no natural power."""
        return [(float(c), factor) for c, factor in self.terms if power_of(factor) is None]

    @cached_property
    def _centred(self) -> tuple[float, list[float]]:
        """The polynomial part about the mean of its roots, shifted exactly so that a far well cancels nothing."""
        degree = max(self.powers, default=0)
        exact = [self.powers.get(power, Fraction(0)) for power in range(degree, 0, -1)] + [Fraction(0)]
        centre = float(-exact[1] / (degree * exact[0])) if degree > 1 else 0.0
        largest = max(
            (abs(float(c / exact[0])) ** (1 / k) for k, c in enumerate(exact) if k and c), default=0
        )
        if not self.ends[0] <= centre <= self.ends[1] or not centre or abs(centre) < largest / (2 * degree):
            return 0.0, list(map(float, exact))
        for stop in range(degree, 0, -1):
            for k in range(1, stop + 1):
                exact[k] += exact[k - 1] * Fraction(centre)
        return centre, [*map(float, exact[:-1]), 0.0]

    def __call__(self, points: Array) -> Array:
        """Return the potential at the points, and +∞ where it overflows or is undefined."""
        centre, polynomial = self._centred
        with np.errstate(all="ignore"):
            values = np.polyval(polynomial, points - centre)
            for coefficient, factor in self.others:
                if coefficient:  # a mean field of zero must not turn an overflow into a wall
                    values = values + coefficient * sampler(factor)(points)
        return np.where(np.isfinite(values), values, np.inf)

    @cached_property
    def kinks(self) -> tuple[sympy.Expr, ...]:
        """The exact points inside the domain where some factor changes its formula."""
        factors = [*(factor for _, factor in self.others), *{self.leading, self.weight} - {1}]
        try:
            found = {point for factor in factors for point in _kinks(factor, self.domain)}
        except LimitError:
            if self.domain.bounded:
                raise
            found = {point for factor in factors for point in _kinks(factor, self._window())}
        return tuple(sorted(found, key=float))

    def _window(self) -> Interval:
        """Return the part of an unbounded domain outside which the potential leaves nothing of the low states."""
        centre = round(float(np.clip(self._centred[0], *self.ends)))
        for reach in np.unique(np.ceil(1.2 ** np.arange(60)).astype(int)).tolist():
            start, end = max(self.domain.start, centre - reach), min(self.domain.end, centre + reach)
            heights = self(np.linspace(float(start), float(end), 1001))
            depths = np.sqrt(np.maximum(heights - np.quantile(heights, 0.1), 0) / self.kinetic).cumsum()
            inside = depths[heights.argmin()]
            outer = np.array([inside, depths[-1] - inside])[np.isinf(self.ends)]
            if outer.min() * float(end - start) / 1000 > WINDOW_DEPTH:
                break
        return Interval(start, end)

    @cached_property
    def landmarks(self) -> list[float]:
        """The ends, the kinks, the marks, the origin and the turning points of the polynomial part."""
        (start, end), (centre, polynomial) = self.ends, self._centred
        turning = np.roots(np.polyder(polynomial)) if 3 < len(polynomial) <= MAX_ROOTS else np.zeros(1)
        points = {
            0.0,
            start,
            end,
            *(centre + turning[turning.imag == 0].real),
            *map(float, self.kinks),
            *self.marks,
        }
        return sorted({min(max(float(point), start), end) for point in points} - {-math.inf, math.inf})

    @cached_property
    def features(self) -> list[Feature]:
        """The flanks and steps of the terms that are no powers, however narrow, but not those of a plain wave."""
        found = [features(factor, *self.ends) for _, factor in self.others if not _is_wave(factor)]
        return sorted({feature for some in found for feature in some})

    def wavenumber(self, start: float, end: float) -> float:
        """Return the fastest rate at which the argument of a sine or cosine turns between two points."""
        points = np.linspace(start, end, 257)
        waves = {wave for _, factor in self.others for wave in factor.atoms(sympy.sin, sympy.cos)}
        with np.errstate(all="ignore"):
            turns = [np.abs(np.diff(sampler(wave.args[0])(points))) for wave in waves]
        return (
            max((turn[np.isfinite(turn)].max(initial=0) for turn in turns), default=0) * 256 / (end - start)
        )

    @cached_property
    def is_periodic(self) -> bool:
        """Whether every term continues smoothly from the end of the domain to its start."""
        start, end = self.ends
        points = start + (end - start) * np.linspace(0.013, 0.987, 17)
        with np.errstate(all="ignore"):
            pairs = [(sampler(f)(points), sampler(f)(points + end - start)) for _, f in self.terms]
        return all(np.abs(here - there).max() <= 1e-9 * np.abs(here).max() for here, there in pairs)


@lru_cache(maxsize=1024)
def _kinks(factor: sympy.Expr, domain: Interval) -> list[Any]:
    from exacttensor.bases.integrals.breakpoints import segments

    return [piece.start for piece in segments(factor, domain.start, domain.end)[1:]]


def _is_wave(factor: sympy.Expr) -> bool:
    """Tell whether a factor is a product of sines, cosines and powers, whose scale `wavenumber` gives."""
    bases = (
        part.base if part.is_Pow and part.exp.is_positive else part for part in sympy.Mul.make_args(factor)
    )
    return all(
        base == X or (isinstance(base, sympy.sin | sympy.cos) and base.args[0].is_polynomial(X))
        for base in bases
    )
