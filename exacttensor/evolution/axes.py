"""The basis of one variable as it follows a moving state: its family, placement, size and estimated error."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from exacttensor.adapt.basis.choose import LARGEST_SIZE
from exacttensor.adapt.basis.potential_1d import Profile, simple
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.fourier import Cosine, Fourier, Sine
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.families.laguerre import DirichletLaguerre, Laguerre
from exacttensor.bases.families.piecewise import PiecewiseC1
from exacttensor.bases.interval import Interval, Levels
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.errors import InputError
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.problem.problem import Problem

DEVIATIONS = 4.5
"""A state is taken to reach this many standard deviations from its mean, in position and in wavenumber."""

MISFIT = 1.15
"""A basis is placed anew when its scale is off by this factor."""


class PacketExtent(NamedTuple):
    """The part of phase space that a state fills: from `left` to `right`, up to a `wavenumber`."""

    left: float
    right: float
    wavenumber: float

    @classmethod
    def of(cls, basis: Basis, density: Array) -> Self:
        """Return the extent of a reduced density in a basis."""
        mass, first, square, slope, energy = (complex(np.vdot(one, density)) for one in _moments(basis))
        mean, drift = (first / mass).real, abs((slope / mass).imag)
        width = math.sqrt(abs(square / mass - mean**2))
        spread = max(math.sqrt(abs(energy / mass - drift**2)), 1 / (2 * width))
        return cls(mean - DEVIATIONS * width, mean + DEVIATIONS * width, drift + DEVIATIONS * spread)


@lru_cache(maxsize=256)
def _moments(basis: Basis) -> list[Array]:
    forms = (1, (0, 0)), (X, (0, 0)), (X**2, (0, 0)), (1, (0, 1)), (1, (1, 1))
    return [basis.matrix(*form).rounded() for form in forms]


@lru_cache(maxsize=512)
def local_matrix(operator: LocalOperator, basis: Basis, arithmetic: Floating) -> Array:
    """Return the rounded matrix of an operator in one variable. It is shared, so it must not be written to."""
    return operator.rounded(basis, arithmetic)


@lru_cache(maxsize=256)
def _energies(operator: LocalOperator, basis: Basis) -> Array:
    levels = np.linalg.eigvalsh(local_matrix(operator, basis, FLOAT64))
    return levels - levels[0]


@dataclass(frozen=True)
class AxisFamily:
    """What a problem demands of a variable's bases. `ends` are "dirichlet", "periodic", or None where free."""

    profile: Profile
    ends: tuple[str | None, ...]
    operator: LocalOperator
    levels: int
    waves: bool
    """Whether sines or cosines serve in a box. They converge more slowly than polynomials, but are less stiff."""

    @classmethod
    def of_each(cls, problem: Problem, prefers_waves: bool) -> list["AxisFamily"]:
        operators = [[problem.one_dimensional(variable)] for variable in range(problem.dimension)]
        for _, factors in problem.couplings:
            for variable, operator in factors:
                operators[variable].append(operator)
        families = []
        for variable, own in enumerate(operators):
            functions = dict.fromkeys(weight for operator in own for weight in operator.orders.values())
            terms = tuple((Fraction(1), function) for function in functions)
            kinds = [end.kind for end in problem.ends[variable]]
            ends = tuple(kind if kind in ("dirichlet", "periodic") else None for kind in kinds)
            weight = problem.weights[variable]
            profile = Profile(1.0, terms, problem.domains[variable], kinds[0], weight=weight)
            is_plain = set(kinds) in ({"dirichlet"}, {"neumann"}) and problem.is_schrodinger
            levels = problem.levels.get(variable, 0)
            families.append(cls(profile, ends, own[0], levels, prefers_waves and is_plain))
        return families

    @classmethod
    def free(cls, domain: Interval) -> Self:
        """Return the family of the classical polynomials of a domain, on which nothing is imposed."""
        levels = len(domain.points) if isinstance(domain, Levels) else 0
        return cls(Profile(1.0, (), domain, (None, None)), (None, None), IDENTITY, levels, False)

    def basis(self, size: int, extent: PacketExtent) -> Basis:
        """Return `size` functions in H's form domain, orthonormal under the weight."""
        return self._raw(size, extent).orthonormal_under(self.profile.weight)

    def _raw(self, size: int, extent: PacketExtent) -> Basis:
        profile, domain, (start, end) = self.profile, self.profile.domain, self.ends
        if self.levels:
            return Indicator(self.levels)
        decay = simple(1 / (2 * extent.wavenumber), 5 / extent.wavenumber)
        if (
            profile.kinks
            or (domain.bounded and start != end)
            or (start == "periodic" and not profile.is_periodic)
        ):
            return PiecewiseC1(size, domain, profile.kinks, start if start == end else (start, end), decay)
        if start == "periodic":
            return Fourier(size | 1, domain)
        if domain.bounded:
            choices = (Legendre, DirichletLegendre), (Cosine, Sine)
            return choices[self.waves][start == "dirichlet"](size, domain)
        if domain.start.is_finite or domain.end.is_finite:
            return (DirichletLaguerre if "dirichlet" in self.ends else Laguerre)(size, domain, decay)
        scale = math.sqrt((extent.right - extent.left) / 2 / extent.wavenumber)
        return Hermite(size, simple(scale, scale), simple((extent.left + extent.right) / 2, 10 * scale))

    @property
    def stride(self) -> int:
        """How many consecutive functions make a run that no symmetry or periodicity leaves empty."""
        start, end = self.profile.ends
        if self.levels or not self.profile.domain.bounded or self.profile.kinks:
            return 2 * (len(self.profile.kinks) + 1)
        waves = self.profile.wavenumber(start, end) * (end - start) / math.pi
        return max(4 if self.ends[0] == "periodic" else 2, 2 * round(waves / 2))


@dataclass(frozen=True)
class MovingAxis:
    """A variable's present basis, and the extent that its state has covered.

    It `is_hopeless` if the start is so rough that no basis within the limit of size would hold it.
    """

    family: AxisFamily
    basis: Basis
    extent: PacketExtent
    is_hopeless: bool = False

    @classmethod
    def first(cls, family: AxisFamily, state: tuple[Basis, Array] | None = None) -> Self:
        """Return a small basis, for a state with a reduced density in some other basis if there is one."""
        extent = PacketExtent(-DEVIATIONS, DEVIATIONS, DEVIATIONS)
        if state and not family.profile.domain.bounded:
            with suppress(InputError):  # a heavy tail or a cusp has no such moments
                extent = PacketExtent.of(*state)
        return cls(family, family.basis(4 * family.stride, extent), extent)

    @property
    def can_grow(self) -> bool:
        return not (self.family.levels or self.is_hopeless) and self.basis.size < LARGEST_SIZE

    def seen(self, densities: Sequence[Array], remember: bool) -> Self:
        """Return the axis after its state has had these reduced densities."""
        if not isinstance(self.basis.raw, Hermite):
            return self
        extents = [PacketExtent.of(self.basis, density) for density in densities] + [self.extent] * remember
        lefts, rights, wavenumbers = zip(*extents, strict=True)
        return replace(self, extent=PacketExtent(min(lefts), max(rights), max(wavenumbers)))

    def tail(self, weights: Array, duration: float) -> tuple[float, float]:
        """Return the estimated error of a state with these squared coefficients, and its factor per function.

        The last two runs of functions are continued as a geometric series, at half their rate, and doubled.
        Leaving them out also shifts the energy, which over the whole `duration` turns the phase.
        """
        if self.family.levels:
            return 0.0, 0.0
        stride = self.family.stride
        run = stride * max(1, len(weights) // (6 * stride))
        last, before = weights[-run:].sum(), weights[-2 * run : -run].sum()
        ratio = min(max(math.sqrt(last / before), 0.01), 0.9) if before else 0.9
        error = 2 * math.sqrt(last * ratio / (1 - ratio))
        return min(error + error**2 * 2 * float(self.energies[len(weights) // 2]) * duration, 1.0), ratio ** (
            1 / run
        )

    @property
    def energies(self) -> Array:
        """The levels of the variable's own terms in this basis, above the lowest."""
        return _energies(self.family.operator, self.basis)

    def grown(self, more: float) -> Self:
        """Return the axis with about `more` further functions, or placed anew if the state has left it behind."""
        size, stride, old = self.basis.size, self.family.stride, self.basis.raw
        if isinstance(old, Hermite):
            moved: Any = self.family.basis(size + stride, self.extent)
            ratio, shift = moved.raw.scale / old.scale, (moved.raw.centre - old.centre) / old.scale
            if max(ratio, 1 / ratio) + abs(shift) / math.sqrt(size) > MISFIT:
                return replace(self, basis=moved)
        size += stride * math.ceil(min(max(more, size / 8), size / 2) / stride)
        return replace(self, basis=self.basis.resized(min(size, LARGEST_SIZE)))
