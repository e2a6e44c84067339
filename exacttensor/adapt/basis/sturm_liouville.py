"""The well and the basis of a variable with a variable coefficient, a weight or a singular end.

One adaptive finite-element solve gives both: it halves cells that polynomials do not serve, grades them towards
singular points, and adds cells towards an infinite or irregular end until the states have died out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.adapt.basis.elements import MODES, Solution, WeakForm, solve
from exacttensor.adapt.basis.infinite_ends import brought_in
from exacttensor.adapt.basis.mesh import FINE, FLOAT_DEPTH
from exacttensor.adapt.basis.potential_1d import Profile, sampler, simple
from exacttensor.adapt.basis.singular_ends import REGULAR_FREE_END, end_behaviour
from exacttensor.adapt.basis.survey import Extent, Well, find_well
from exacttensor.arithmetic import Array
from exacttensor.arithmetic.rigorous.intervals import growth
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.end_powers import EndPowers
from exacttensor.bases.families.mapped import Mapped
from exacttensor.bases.families.piecewise import PiecewiseC0, PiecewiseC1
from exacttensor.errors import ProblemError
from exacttensor.operators.problem.ends import End

GRADING = 0.15
"""The share of a cell that is cut off beside a singular point."""

STIFFEST = 1e12
"""The ratio of a cell's own lowest level, times its mass, to the well's at which rounding hides the states."""

STEEPEST = 25.0
"""The most by which the logarithm of a coefficient or of a state may change across one cell."""

FARTHEST = 1e4
"""A state that has not begun to die out at so many times the well's width, for each level, is not confined."""

_CUT_OFF = 1e-14
_MOST_CELLS, _MOST_ROUNDS, _SPARE_UNKNOWNS = 100, 80, 1200


class SolvedMesh(NamedTuple):
    """Exact nodes, the solutions on them, the energy scale, and how many levels have died out at the open ends."""

    nodes: list[sympy.Expr]
    solutions: list[Solution]
    unit: float
    confined: float

    @property
    def tails(self) -> list[Array]:
        """For each cell, the largest of the solutions' tails."""
        return [np.max(parts, axis=0) for parts in zip(*(one.tails for one in self.solutions), strict=True)]

    @property
    def energies(self) -> Array:
        """The most energy that a state has in each cell."""
        return np.max([one.energies.max(axis=1) for one in self.solutions], axis=0)

    @property
    def top(self) -> float:
        """The highest level."""
        return max(one.levels[-1] for one in self.solutions)

    def negligible(self, depth: float = FLOAT_DEPTH) -> float:
        """Return the energy of what has fallen by exp(−depth), or else of the rounding errors."""
        return max(self.unit * math.exp(-2 * depth), 1e-28 * np.abs(self.solutions[0].levels).max())


@dataclass(frozen=True, eq=False)
class ElementWell(Well):
    """A well known by finite elements, for so many `levels`."""

    levels: int

    @cached_property
    def mesh(self) -> SolvedMesh:
        """The mesh that serves the states of this well and of the `others`."""
        profiles = (brought_in(well.profile)[0] for well in (self, *self.others))
        return adapted(tuple(dict.fromkeys(profiles)), self.levels)

    @property
    def energy(self) -> float:
        return _own_mesh(self.profile, self.levels).unit

    @property
    def confined(self) -> float:
        return _own_mesh(self.profile, self.levels).confined

    def _extent(self, depth: float) -> Extent:
        _, (found,), unit, _ = _own_mesh(self.profile, self.levels)
        held, least = np.vstack(found.densities).max(axis=1), math.exp(-2 * min(depth, FLOAT_DEPTH))
        left, right = self.points[(held.cumsum() >= least) & (held[::-1].cumsum()[::-1] >= least)][[0, -1]]
        return Extent(left, right, math.sqrt(np.ptp(found.levels) / unit + depth) / (2 * self.width))

    def moved(self, mean: float, width: float, momentum: float) -> Well:
        return self


def surveyed(profile: Profile, levels: int) -> Well:
    """Return the well that holds the lowest `levels` states of any profile."""
    if not (profile.conditions or profile.others):
        return find_well(profile, levels)
    ends = [end_behaviour(profile, side) for side in (0, 1)]
    # Polynomials alone converge like a power of their degree, which is high if the gap is.
    has_powers = any(end.exponent not in (None, 0, 1) and (profile.conditions or end.gap < 6) for end in ends)
    try:
        rough = find_well(profile, levels)
    except ProblemError:
        if not (has_powers or profile.conditions):
            raise
        return _element_well(profile, levels)
    is_short = 0 < rough.confined < levels  # the rough survey may have lost sight of a slowly decaying state
    if not (has_powers or is_short) and (not profile.conditions or _is_mild(profile, rough)):
        return rough
    marks = *profile.marks, *getattr(rough, "minima", ()), rough.mean - rough.width, rough.mean + rough.width
    well = _element_well(replace(profile, marks=marks), levels)
    return well if has_powers or profile.conditions or well.confined > rough.confined else rough


def _is_mild(profile: Profile, rough: Well) -> bool:
    """Tell whether Hermite or Fourier functions serve as they do for constant coefficients."""
    if (
        profile.kinks
        or not rough.confined
        or (profile.boundary != "periodic" and np.isfinite(profile.ends).any())
    ):
        return False
    points = np.linspace(*rough.extent(FLOAT_DEPTH / 2)[:2], 65)
    return all(np.ptp(np.log(sampler(f)(points))) < 1 for f in (profile.leading, profile.weight))


def _element_well(profile: Profile, levels: int) -> ElementWell:
    (inner, change), (nodes, (found,), unit, _) = brought_in(profile), _own_mesh(profile, levels)
    points = np.concatenate([_equation(inner).samples(*cell).points for cell in pairwise(nodes)])
    # Levels that nearly coincide share the density, so that no well of a double well is lost to rounding.
    weights = np.vstack(found.densities)[:, found.levels - found.levels[0] <= 0.05 * unit].mean(axis=1)
    mean = float(weights @ points)
    width = math.sqrt(weights @ (points - mean) ** 2)
    if change:  # the moments in x may be infinite
        mean, slope = (float(sampler(f)(np.array([mean]))[0]) for f in (change.forward, change.slope))
        points, width = sampler(change.forward)(np.clip(points, *np.nextafter([-1.0, 1.0], 0))), slope * width
    return ElementWell(profile, points, weights, mean, width, levels)


def _own_mesh(profile: Profile, levels: int) -> SolvedMesh:
    return adapted((brought_in(profile)[0],), levels)


_equation = lru_cache(maxsize=64)(WeakForm)


@lru_cache(maxsize=64)
def adapted(profiles: tuple[Profile, ...], levels: int) -> SolvedMesh:
    """Return a mesh on which the lowest states of each profile have an energy error near exp(−2 FLOAT_DEPTH)."""
    equations = list(map(_equation, profiles))
    first = equations[0]
    nodes = _first_nodes(equations)
    modes, shifts, meshes = [MODES] * (len(nodes) - 1), [0.0] * len(equations), list[SolvedMesh]()
    outer = [-side for side in (0, 1) if first.behaviours[side].exponent is None]
    for _ in range(_MOST_ROUNDS):
        found = [
            solve(one, nodes, modes, levels, shift) for one, shift in zip(equations, shifts, strict=True)
        ]
        mesh = SolvedMesh(nodes, found, _energy_scale(first, nodes, found[0]), math.inf)
        meshes.append(mesh)
        wanted = [one.levels[0] - mesh.unit for one in found]
        # Far from its shift a level has lost the digits that the tails need.
        is_settled, shifts = np.abs(np.subtract(wanted, shifts)).max() < 1e3 * mesh.unit, wanted
        is_escaping = (found[0].masses[outer] > 1e-4).any()
        is_full = len(nodes) > _MOST_CELLS or sum(modes) > _SPARE_UNKNOWNS + 4 * levels
        if is_full or (
            is_escaping and _length(first, nodes) > FARTHEST * levels * _length(first, meshes[0].nodes)
        ):
            break
        finer, counts = _extended(first, mesh, *_refined(first, mesh, modes), levels)
        if finer == nodes and sum(counts) <= sum(modes) and is_settled:
            break
        nodes, modes = finer, counts
    # No estimate of the error sees what an open end cuts off, so a state must have died out there.
    escaping = np.flatnonzero((found[0].energies[outer] > mesh.unit * _CUT_OFF).any(axis=0))
    if not len(escaping):
        return mesh
    return (adapted(profiles, int(escaping[0])) if escaping[0] else meshes[0])._replace(
        confined=int(escaping[0])
    )


def _length(equation: WeakForm, nodes: list[sympy.Expr]) -> float:
    return sum(equation.samples(*cell).travel_time for cell in pairwise(nodes))


def _first_nodes(equations: Sequence[WeakForm]) -> list[sympy.Expr]:
    """Return the closed ends and the kinks, and nodes about the marks and the narrow features."""
    first = equations[0]
    start, end = first.profile.ends
    nodes = [at for at, one in zip(first.ends, first.behaviours, strict=True) if one.exponent is not None]
    marks = np.array([at for one in equations for at in one.profile.marks or (-1, 1)])
    length = min(end - start, np.ptp(marks[-2:]) or 1.0)
    features = sorted(
        {feature for one in equations for feature in one.profile.features}, key=lambda f: f.width
    )
    span = end - start if len(nodes) == 2 else np.ptp(marks)
    narrow = [(at, width) for at, width in features if FINE * width < max(span, abs(at - marks[-1]))]
    seeds = [
        (at + side * 4 * width, 2 * width) for at, width in narrow[: _MOST_CELLS // 4] for side in (-1, 1)
    ]
    if len(nodes) < 2:
        inside = np.clip(marks, start + length / 3, end - length / 3)
        seeds += [(at + side * length / 2, length / 4) for at in inside for side in (-1, 0, 1)]
    nodes += first.profile.kinks
    for at, room in seeds:
        if start + room < at < end - room and all(abs(at - float(node)) > room for node in nodes):
            nodes.append(simple(at, room))
    return sorted(nodes, key=float)


def _energy_scale(equation: WeakForm, nodes: list[sympy.Expr], found: Solution) -> float:
    """Return the least kinetic energy of a state as wide as the lowest, in Liouville's variable."""
    cells = [equation.samples(*cell) for cell in pairwise(nodes)]
    times = np.concatenate([cell.weights * np.sqrt(cell.w / cell.p) for cell in cells])
    density = np.concatenate([part[:, 0] for part in found.densities])
    peak = int(density.argmax())
    distances = np.r_[-times[:peak][::-1].cumsum()[::-1], 0, times[peak:-1].cumsum()]
    density = density * (density > 1e-20)
    return 1 / (4 * density @ (distances - density @ distances) ** 2)


def _between(low: sympy.Expr, high: sympy.Expr, share: float) -> sympy.Expr:
    """Return a short number, or one at a short distance from the nearer end if that is irrational."""
    length = float(high - low)
    near, offset = (low, share * length) if share <= 0.5 else (high, (share - 1) * length)
    return near + simple(offset, 10 * abs(offset))


def _refined(equation: WeakForm, mesh: SolvedMesh, modes: list[int]) -> tuple[list[sympy.Expr], list[int]]:
    """Cut the cells whose bubbles do not suffice, and give each of the others about as many as it needs."""
    special, tails = (*equation.ends, *equation.profile.kinks), mesh.tails
    cells = [equation.samples(*cell) for cell in pairwise(mesh.nodes)]
    # In a cell that is too short, the energy of a state that is not small there is a difference of huge terms.
    masses = mesh.solutions[0].masses.max(axis=1)
    is_stiff = [
        (GRADING * cell.travel_time) ** 2 * STIFFEST * mesh.unit < mass
        for cell, mass in zip(cells, masses, strict=True)
    ]
    enough = max(mesh.negligible(), *(tail[-1] * stiff for tail, stiff in zip(tails, is_stiff, strict=True)))
    finer, counts = mesh.nodes[:1], []
    for k, (low, high) in enumerate(pairwise(mesh.nodes)):
        tail, count, lean = tails[k], modes[k], mesh.solutions[0].lean[k]
        need, is_beside = int((tail > enough).sum()), low in special or high in special
        # Beside a singular point the tail falls like a power, and more slowly the further it goes.
        is_slow = is_beside and count == MODES and tail[30] > max(1e-5 * tail[15], enough)
        is_short = count == MODES and need > MODES - 6
        is_steep = (
            cells[k].variation > STEEPEST * (1 + 3 * is_beside)
            and masses[k] ** (1 + is_beside) * mesh.unit > enough
        )
        if (is_slow or is_short or is_steep) and not is_stiff[k]:
            is_lopsided = abs(lean) > 0.8 and not is_steep
            finer.append(_between(low, high, 0.5 + math.copysign(0.5 - GRADING, lean) * is_lopsided))
            counts += [MODES, MODES]
        else:
            counts.append(MODES if need > count - 4 else min(need + 10, count))
        finer.append(high)
    return finer, counts


def _extended(
    equation: WeakForm, mesh: SolvedMesh, nodes: list[sympy.Expr], modes: list[int], levels: int
) -> tuple[list[sympy.Expr], list[int]]:
    """Add a cell towards each open end at which a state is still alive."""
    for side, behaviour in enumerate(equation.behaviours):
        is_alive = mesh.energies[-side] > mesh.negligible() or len(mesh.solutions[0].levels) < levels
        if behaviour.exponent is None and is_alive:
            more = _next_node(equation, nodes[:: 2 * side - 1], side, mesh.top)
            nodes = [*nodes, *more] if side else [*more, *nodes]
            modes = modes + [MODES] * len(more) if side else [MODES] * len(more) + modes
    return nodes, modes


def _next_node(equation: WeakForm, nodes: list[sympy.Expr], side: int, level: float) -> list[sympy.Expr]:
    """Return a node beyond the last of `nodes`, as far out as the coefficients and the decay allow, if any."""
    last, end, direction = nodes[-1], equation.ends[side], 2 * side - 1
    reach = abs(float(last - (end if end.is_finite else nodes[0])))
    if not 1e-100 < reach < 1e100 or (end.is_finite and reach < 1e-30 * abs(float(end))):
        return []
    step = reach * (1 - GRADING if end.is_finite else 3)
    while True:
        node = last + direction * simple(step, step if end.is_finite else 10 * step)
        cell = equation.samples(*(last, node)[::direction])
        if max(cell.variation, cell.decay(level)) < STEEPEST or step < 1e-15 * reach:
            return [node]
        step /= 2


def element_basis(well: ElementWell, depth: float, rounds: int) -> Basis:
    """Return the basis for states that matter until exp(−depth), with `rounds` spare bubbles on each cell."""
    (profile, change), mesh, seen = brought_in(well.profile), well.mesh, min(depth, FLOAT_DEPTH)
    equation, enough = _equation(profile), mesh.negligible(seen)
    degrees = [math.ceil((1 + (tail > enough).sum()) * depth / seen) for tail in mesh.tails]
    is_open = [end.exponent is None for end in equation.behaviours]
    alive = np.flatnonzero(mesh.energies > enough / 100)
    first, last = alive[0] if is_open[0] else 0, alive[-1] + 1 if is_open[1] else len(degrees)
    nodes, degrees = mesh.nodes[first : last + 1], degrees[first:last]
    fixed = (*equation.ends, *profile.kinks)
    for k in reversed(range(1, len(degrees))):  # graded cells that this depth does not need
        is_beside = nodes[k] not in fixed and (nodes[k - 1] in fixed or nodes[k + 1] in fixed)
        if is_beside and max(degrees[k - 1 : k + 1]) <= 1:
            del nodes[k], degrees[k]
    # Where the weight dies out, Gram–Schmidt on cubics would extrapolate from cell to cell, and hats do not.
    is_steep = any(equation.samples(*cell).variation > 4 * STEEPEST for cell in pairwise(nodes))
    lead: list[int | None] = [max(degree - 1 - rounds, 0) for degree in degrees]
    scales = []
    for side in np.flatnonzero(is_open).tolist():
        outward = nodes[:: 2 * side - 1]
        more = _deeper(equation, outward, side, mesh.top, depth - seen)
        outward += more
        added: list[int | None] = [math.ceil(depth - seen)] * len(more) + [None]
        if _grows_slowly(profile, equation.ends[side]):
            added[-1] = 0
            scales.append(abs(float(outward[-1] - outward[-2])) / (2 * depth))
        nodes = [*outward, equation.ends[side]][:: 2 * side - 1]
        lead = [*lead, *added] if side else [*added[::-1], *lead]
    family, scale = PiecewiseC0 if _has_kinks(profile) or is_steep else PiecewiseC1, max(scales, default=1.0)
    cells = family(1, profile.domain, nodes[1:-1], _conditions(equation), simple(scale, scale), lead)
    basis: Basis = cells.with_degree(3 + rounds)
    basis = EndPowers(basis, equation.exponents) if any(equation.exponents) else basis
    return Mapped(basis, change.kind, change.scale, change.centre) if change else basis


def _deeper(
    equation: WeakForm, nodes: list[sympy.Expr], side: int, level: float, depth: float
) -> list[sympy.Expr]:
    """Return the nodes that take the states down by a further exp(−depth), past what float64 sees."""
    longer = list(nodes)
    while depth > 0 and len(longer) < 2 * _MOST_CELLS and (more := _next_node(equation, longer, side, level)):
        cell = equation.samples(*(longer[-1], *more)[:: 2 * side - 1])
        depth -= max(cell.decay(level), cell.variation / 4, 0.7)  # a power falls about so far over one cell
        longer += more
    return longer[len(nodes) :]


def _grows_slowly(profile: Profile, end: sympy.Expr) -> bool:
    """Tell whether the coefficients change like powers towards infinity, so that Laguerre functions can follow."""
    if end.is_finite:
        return False
    functions = profile.leading, profile.weight, 1 / profile.weight, *(factor for _, factor in profile.terms)
    bounds = (growth(function, end, 1, np.array([1e15])) for function in functions)
    return all(size[0] < math.inf and rate[0] < 1e-9 for size, rate in bounds)


def _has_kinks(profile: Profile) -> bool:
    """Where p jumps, so does the slope of a state."""
    return bool(replace(profile, terms=(), weight=sympy.S.One).kinks)


def _conditions(equation: WeakForm) -> str | tuple[str | None, str | None]:
    """Return what the piecewise functions meet.

    A condition on the slope is natural, but only functions that meet it are in the domain of H, as sharp lower
    bounds need. It is imposed at a regular end, unless a power at the other end multiplies the functions.
    """
    profile = equation.profile
    if profile.boundary == "periodic":
        return "periodic"

    def condition(side: int) -> str | None:
        if equation.behaviours[side] == REGULAR_FREE_END and not any(equation.exponents):
            stated = profile.conditions[side] if profile.conditions else End("neumann")
            return None if stated.kind == "friedrichs" else str(stated)
        return "dirichlet" if equation.behaviours[side].exponent == 1 else None

    return condition(0), condition(1)


def cells_of(basis: Basis) -> Basis:
    """Return the family under any orthonormalisation, map and end powers."""
    return cells_of(basis.raw.parent) if isinstance(basis.raw, EndPowers | Mapped) else basis.raw
