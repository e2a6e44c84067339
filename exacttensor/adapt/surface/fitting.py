"""A problem whose potential is fitted on a box, and the errors of both, judged by the states that it gives."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.adapt.basis.discrete import discrete_wells
from exacttensor.adapt.basis.potential_1d import Profile, sampler, simple
from exacttensor.adapt.basis.preset import PresetWell, merged
from exacttensor.adapt.basis.survey import Well
from exacttensor.adapt.surface.fit import FitAxis, fit_tree
from exacttensor.adapt.surface.survey import Survey, draw
from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.piecewise import PiecewiseC1
from exacttensor.bases.interval import Interval, Levels
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.errors import NonFiniteError, ProblemError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.messages import Overlap
from exacttensor.tensors.tree import DimensionTree

SAMPLES, BINS = 4000, 400
"""Random points at which a fit is checked, and the bins of each variable's density that they are drawn from."""

ANCHORS = 6
"""Points about each minimum, through which the potential is resolved along every axis."""

DEEPEST = 25
"""The survey follows the states until their amplitude has fallen by exp(−DEEPEST)."""


class FitErrors(NamedTuple):
    """Estimates of how far the levels move by the fit, by the (d, 2) cuts of the box, and by a table's gaps."""

    fit: float
    cuts: Array
    table: float

    @property
    def total(self) -> float:
        return self.fit + float(self.cuts.sum()) + self.table


class Fitting:
    """Makes problems with a tree for their potential, and improves them when `check` finds them wanting.

    A level may be off by `tol` times its size, or by `atol`. `floor` is far below the error of the last fit, so
    that no solve need do better.
    """

    def __init__(
        self,
        problem: Problem,
        states: int,
        tol: float | None,
        atol: float | None,
        tree: DimensionTree,
        seed: int,
    ) -> None:
        assert problem.surface is not None
        self.original, self.surface, self.tree = problem, problem.surface, tree
        self.rng, self.calls = np.random.default_rng(seed), 0
        survey = Survey(problem, states, DEEPEST, self.rng)
        self.minima, self.level = survey.minima, survey.level
        self.scale = sum(
            one.kinetic / (4 * one.width**2)
            for j, one in enumerate(self.minima[0])
            if j not in problem.levels
        )
        self.anchors = np.vstack([draw(marginals, ANCHORS, self.rng) for marginals in self.minima])
        allowed = max((tol or 0) * max(abs(survey.level), self.scale), atol or 0, 1e-14 * self.scale)
        self.error, self.floor = allowed / 2, 0.0
        # Couplings widen the states beyond their mean fields, and a second round would cost more than this margin.
        self.depth = 1.2 * (1 - math.log(min(allowed / self.scale, 1e-3) / problem.dimension) / 2)

    def _values(self, points: Array) -> Array:
        self.calls += len(points)
        values = self.surface(points)
        for row in np.flatnonzero(~np.isfinite(values)):
            raise NonFiniteError(
                f"the potential is {values[row]} at {points[row].round(6).tolist()}, which the states reach; "
                "give a domain on which it is finite"
            )
        return values

    def _log_amplitude(self, variable: int, points: Array) -> Array:
        return np.max([marginals[variable](points) for marginals in self.minima], axis=0)

    def _domain(self, variable: int) -> Interval:
        """Return the interval outside which the states are negligible, or the potential is unknown."""
        domain, limits = self.original.domains[variable], self.surface.limits[variable]
        if isinstance(domain, Levels) or self.original.ends[variable][0].kind == "periodic":
            if (limits != [float(domain.start), float(domain.end)]).any():
                raise ProblemError(
                    f"the potential must be known on all of {domain}, the domain of x[{variable}]"
                )
            return domain
        lefts, rights = zip(
            *(marginals[variable].extent(self.depth) for marginals in self.minima), strict=True
        )
        length, ends = max(rights) - min(lefts), []
        for reached, limit, end, sign in zip(
            (min(lefts), max(rights)), limits, (domain.start, domain.end), (-1, 1), strict=True
        ):
            if sign * (limit - reached) > length / 20:
                ends.append(simple(reached, length))
            else:
                ends.append(end if limit == float(end) else sympy.Rational(repr(float(limit))))
        return Interval(*ends)

    def problem(self) -> Problem:
        """Return the problem on the present box, with a fit to the present error."""
        error = self.error
        if (exact := self.surface.tree) is not None:
            return (
                self.original
                if exact.tree == self.tree
                else self.original.replace(potential=exact.to_tree(self.tree))
            )
        variables = range(self.original.dimension)
        domains = list(map(self._domain, variables))
        if self.surface.cruder:  # there is no sense in following an interpolant far below its own error
            error = max(
                error, np.abs(self._values(self.anchors) - self.surface.cruder(self.anchors)).mean() / 30
            )
        # Sixth differences over tiny steps leave only the noise, which no fit should follow.
        steps = np.arange(12)[:, None] * [
            1e-5 * one.width * (j not in self.original.levels) for j, one in enumerate(self.minima[0])
        ]
        error = max(
            error,
            np.abs(np.diff(self._values(np.clip(self.anchors[0] + steps, *self.surface.limits.T)), 6)).mean()
            / 5,
        )
        weight = math.prod(
            float(np.median(sampler(w)(x)))
            for w, x in zip(self.original.weights, self.anchors.T, strict=True)
        )
        amplitudes = [partial(self._log_amplitude, j) for j in variables]
        anchors = np.vstack([self.anchors, self._remote(domains)])
        centres = [[(one[j].mean, one[j].width) for one in self.minima] for j in variables]
        axes = list(map(FitAxis, domains, amplitudes, centres))
        fit = fit_tree(self._values, axes, anchors, self.tree, error * weight, self.rng)
        fitted = self.original.restricted(domains, fit)
        assert fitted.surface is not None
        points = np.vstack([draw(marginals, 10 * ANCHORS, self.rng) for marginals in self.minima])
        points = np.clip(points, *fitted.surface.limits.T)
        miss = float(np.abs(self.surface(points) - fitted.surface(points)).mean()) / weight
        if miss > self.scale:
            raise ProblemError(
                f"the potential cannot be fitted where the states live, with an error of {miss:.2g}; it is too "
                "rough, has too many wells, or is of too high a rank"
            )
        self.floor = miss / 100
        return fitted

    def _remote(self, domains: Sequence[Interval]) -> Array:
        """Return anchors with one coordinate each far towards the edge of the box, where couplings are stronger."""
        points = self.anchors[self.rng.integers(len(self.anchors), size=min(2 * len(domains), 4 * ANCHORS))]
        for k, point in enumerate(points):
            j = k // 2 if len(points) == 2 * len(domains) else int(self.rng.integers(len(domains)))
            end = float((domains[j].start, domains[j].end)[k % 2])
            point[j] = end if j in self.original.levels else (point[j] + 2 * end) / 3
        return points

    def wells(self, problem: Problem) -> list[Well]:
        """Return the wells of a problem that `problem` has made, which bring their own polynomial bases."""
        assert problem.surface is not None and problem.surface.tree is not None
        wells, first = dict[int, Well](), self.minima[0]
        for j, fit in enumerate(problem.surface.tree.bases):
            if j not in problem.levels:
                profile = Profile(
                    first[j].kinetic, (), problem.domains[j], "dirichlet", weight=problem.weights[j]
                )
                family = self._family(problem, j, fit)
                wells[j] = merged(
                    [
                        PresetWell(profile, one[j].points, one[j].density, one[j].mean, one[j].width, family)
                        for one in self.minima
                    ]
                )
        for j in problem.levels:
            states = ({j: np.sqrt(one[j].density)} for one in self.minima)
            wells[j] = merged(
                [discrete_wells(problem.formula_part, one, [], self.scale)[j] for one in states]
            )
        return [wells[j] for j in range(problem.dimension)]

    def _family(self, problem: Problem, variable: int, fit: Basis) -> Basis:
        """Return polynomials that meet a variable's essential conditions, on the cells of the fit."""
        domain, kinds = problem.domains[variable], [end.kind for end in problem.ends[variable]]
        breakpoints = list(getattr(fit.raw, "breakpoints", ()))
        size = math.ceil(1.5 * self.depth)
        if not breakpoints and kinds == ["dirichlet"] * 2:
            return DirichletLegendre(size, domain)
        if not breakpoints and not {"dirichlet", "periodic"} & set(kinds):
            return Legendre(size, domain)
        start, end = (kind if kind == "dirichlet" else None for kind in kinds)
        cells = PiecewiseC1(1, domain, breakpoints, "periodic" if "periodic" in kinds else (start, end))
        return cells.resized(max(cells.with_degree(7).size, size))

    def check(self, problem: Problem, states: TreeFunction) -> FitErrors:
        """Return the errors that the fit and the box cause in the levels of some orthonormal states."""
        cuts = np.zeros((problem.dimension, 2))
        if self.surface.tree is not None:
            return FitErrors(0.0, cuts, 0.0)
        assert problem.surface is not None
        states = states.astype(FLOAT64)
        columns, log_chances = [], np.zeros(SAMPLES)
        densities = _densities(problem, states)
        for j, (edges, shares) in enumerate(densities):
            chances = shares**0.8 / (shares**0.8).sum()
            bins = self.rng.choice(len(chances), SAMPLES, p=chances)
            columns.append(
                edges[bins] + (j not in problem.levels) * self.rng.random(SAMPLES) * np.diff(edges)[bins]
            )
            log_chances += np.log(chances[bins] / np.diff(edges)[bins])
            for side, distances in enumerate((edges[1:] - edges[0], edges[-1] - edges[:-1])):
                if (problem.domains[j].start, problem.domains[j].end)[side] != (
                    self.original.domains[j].start,
                    self.original.domains[j].end,
                )[side]:
                    # A wall costs about kinetic · m / δ², where m is the mass within one decay length δ of it.
                    decay = max(shares @ distances / (1.5 * self.depth), distances.min())
                    mass = shares[distances <= decay].sum()
                    # In a box that only holds a free state, that would vanish as the box grows.
                    cuts[j, side] = mass * max(
                        4 * self.minima[0][j].kinetic / decay**2, self.scale / problem.dimension
                    )

        points = np.column_stack(columns)
        logs = 2 * states.scaled(points).log().reshape(SAMPLES, -1) - log_chances[:, None]
        shares = np.exp(logs - logs.max(axis=0))
        weight = np.prod([sampler(w)(x) for w, x in zip(problem.weights, points.T, strict=True)], axis=0)
        shares /= weight @ shares
        values = self._values(points)
        misses = (values - problem.surface(points))[:, None]
        first = np.abs((shares * misses).sum(axis=0)) + 3 * np.linalg.norm(shares * misses, axis=0)
        second = (shares * misses**2 / weight[:, None]).sum(axis=0) * problem.dimension / self.scale
        self.worst = points[np.argsort(-(shares * np.abs(misses)).max(axis=1))[:ANCHORS]]
        table = (
            0.0
            if self.surface.cruder is None
            else (np.abs(values - self.surface.cruder(points)) @ shares).max()
        )
        return FitErrors(float((first + second).max()), cuts, float(table))

    def improve(self, problem: Problem, errors: FitErrors, allowed: float) -> bool:
        """Widen the box and tighten the fit as the last `check` demands. Say whether there was a way to."""
        is_changed = errors.fit > max(allowed / 2, errors.table)
        if is_changed:
            self.error *= max(allowed / errors.fit / 8, 1e-2)
            self.anchors = np.vstack([self.anchors, self.worst])
        share = allowed / 2 / errors.cuts.size
        for j, side in np.argwhere(errors.cuts > share).tolist() if errors.cuts.sum() > allowed / 2 else ():
            end = float((problem.domains[j].start, problem.domains[j].end)[side])
            if end != self.surface.limits[j, side] and not self.original.metastable:
                lacking = math.log(errors.cuts[j, side] / share) / 2 + 2
                factor = min(self.depth / max(self.depth - lacking, 1), 2.5)
                for marginals in self.minima:
                    marginals[j] = marginals[j].stretched(side, factor)
                is_changed = True
        return is_changed


def _densities(problem: Problem, states: TreeFunction) -> list[tuple[Array, Array]]:
    """Return for each variable the edges of some bins, and the mean share of the states in each."""
    cores, overlap = states.tensor.orthogonalised().arrays, Overlap(states.tree)
    down = overlap.downward(cores, *overlap.upward(cores), np.eye(states.outputs))
    found = []
    for j, (leaf, basis) in enumerate(zip(states.tree.leaf, states.bases, strict=True)):
        if j in problem.levels:
            edges = np.arange(problem.levels[j] + 1.0)
            points = edges[:-1]
        else:
            ends = np.array(
                [basis.domain.start, *getattr(basis.raw, "breakpoints", ()), basis.domain.end], float
            )
            edges = np.interp(np.linspace(0, len(ends) - 1, BINS + 1), np.arange(len(ends)), ends)
            points = (edges[1:] + edges[:-1]) / 2
        values = basis.evaluate(points) @ cores[leaf]
        shares = (
            np.abs((values @ down[leaf] * values).sum(axis=1))
            * sampler(problem.weights[j])(points)
            * np.diff(edges)
        )
        found.append((edges, shares / shares.sum()))
    return found
