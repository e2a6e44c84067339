"""Reading what a user says about a density's variables: their names, kinds, supports and values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from exacttensor.checks import for_each, one_of
from exacttensor.errors import InputError, LimitError
from exacttensor.learn.density.variables import choose_axis as axis_choice
from exacttensor.learn.density.variables.atoms import fill, find_atoms
from exacttensor.learn.density.variables.axes import Axis, DiscreteAxis
from exacttensor.learn.density.variables.choose_axis import FAMILIES, AxisOptions
from exacttensor.learn.inputs.columns import ROWS_PER_LEVEL, Labels, checked_levels, in_order
from exacttensor.learn.inputs.settings import Domains, Variable, given_domains

MAX_FIXED_FUNCTIONS = 8192
FEW_LEVELS = 12
_RESOLVABLE_LEVELS = 1000
_HEAP = 4
"""A heap has this many times the rows of the median value."""
_KINDS = ("auto", *FAMILIES, "discrete")


def choose_axes(
    points: np.ndarray,
    names: Sequence[Variable],
    labels: Labels,
    *,
    basis: str | Sequence[str] | Mapping[Variable, str],
    degree: int | None,
    max_degree: int,
    domain: Domains,
    uniform: bool,
    rng: np.random.Generator,
) -> tuple[tuple[Axis, ...], list[list[int]], np.ndarray, dict[int, float]]:
    """Return each variable, the sizes that its basis may take, the points to fit, and the stand-ins of a `Law`.

    The L² loss needs `uniform` backgrounds, and has no atoms.
    """
    points = points.copy()
    axes: list[Axis] = []
    allowed_sizes, flags, stand_ins, gaps = [], [], {}, {}
    kinds = for_each(
        in_order(basis, names, "auto"), len(names), lambda k: one_of(k, "basis", _KINDS), "basis"
    )
    intervals = given_domains(domain, names)
    for j, (name, texts, kind, interval) in enumerate(zip(names, labels, kinds, intervals, strict=True)):
        x = points[:, j]
        start, end = (float(interval.start), float(interval.end)) if interval else (-np.inf, np.inf)
        if not texts and (outside := x[(x < start) | (x > end)]).size:
            raise InputError(f"variable {name!r} has the value {outside[0]:g}, outside its domain {interval}")
        distinct, counts = np.unique(x, return_counts=True)
        levels, atoms = len(distinct), distinct[:0] if uniform else find_atoms(distinct, counts)
        sparse = 0 < len(atoms) == (counts > 1).sum()  # a few claims among zeros are no categories
        few = levels == 1 or (levels <= min(FEW_LEVELS, len(x) / ROWS_PER_LEVEL) and not sparse)
        if texts or kind == "discrete" or (kind == "auto" and few):
            checked_levels(distinct, name)
            axes.append(axis_choice.discrete_axis(x, texts, uniform))
            allowed_sizes.append([levels])
            continue
        families = _families(kind, name, uniform, bool(np.isfinite([start, end]).any()))
        if signed := interval is None and not uniform and kind != "hermite":  # a column keeps its sign
            start, end = 0.0 if x.min() >= 0 < x.max() else start, 0.0 if x.max() <= 0 > x.min() else end
        at_atom = np.isin(x, atoms)
        if len(atoms):
            x = x[~at_atom]
            start, end = (
                float(atoms[atoms < x.min()].max(initial=start)),
                float(atoms[atoms > x.max()].min(initial=end)),
            )
            if kind == "hermite" and np.isfinite([start, end]).any():  # the atom ends the support
                families = ("legendre",)
            gaps[j], stand_ins[j] = at_atom, float(np.quantile(x, 0.5, method="lower"))
            flags.append(np.where(at_atom, points[:, j], stand_ins[j]))
        if not 1e-150 < (np.ptp(x) or 1) < 1e150:
            raise LimitError(f"variable {name!r} spans {np.ptp(x):g}; rescale it to between 1e-150 and 1e150")
        points[~at_atom, j] = x = _unrounded(x, start, end, rng)
        space = AxisOptions(families, degree, max_degree, start, end)
        axis = (axis_choice.box_axis if uniform else axis_choice.continuous_axis)(x, space)
        axes.append(replace(axis, signed=True) if signed and 0 in (start, end) and 0 not in atoms else axis)
        allowed_sizes.append(space.allowed(axis.family))
    for flag in flags:
        axes.append(axis_choice.discrete_axis(flag, None, uniform))
        allowed_sizes.append([len(axes[-1].marginal)])
    if (total := sum(allowed[0] for allowed in allowed_sizes)) > MAX_FIXED_FUNCTIONS:
        raise LimitError(
            f"the variables have {total} levels or functions in all; the limit is {MAX_FIXED_FUNCTIONS}"
        )
    if flags:
        points = np.column_stack([points, *flags])
        fill(points, gaps, axes, rng)
    return tuple(axes), allowed_sizes, points, stand_ins


def _unrounded(x: np.ndarray, start: float, end: float, rng: np.random.Generator) -> np.ndarray:
    """Spread rounded values, and heaps among finer ones, over their rounding intervals.

    The likelihood of ties has no bound, so a fit would spend itself on ever narrower peaks.
    """
    levels, index, counts = np.unique(x, return_inverse=True, return_counts=True)
    tied = (counts >= _HEAP * np.median(counts)) | (len(levels) <= min(len(x) / 2, _RESOLVABLE_LEVELS))
    if len(levels) == 1 or not tied.any():
        return x
    gaps = np.diff(levels)
    halves = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)).clip(max=np.median(gaps))[index] / 2
    return np.where(tied[index], rng.uniform(np.maximum(x - halves, start), np.minimum(x + halves, end)), x)


def _families(kind: str, name: Variable, uniform: bool, has_end: bool) -> tuple[str, ...]:
    if kind == "hermite" and (uniform or has_end):
        raise InputError(f"variable {name!r} has a finite end, but Hermite functions need the whole line")
    if kind != "auto":
        return (kind,)
    return ("legendre",) if uniform else FAMILIES


def checked_value(axis: Axis, value: float | str, name: Variable) -> float:
    """Return a value or label of a variable as a number, if the density is positive there."""
    if isinstance(axis, DiscreteAxis) and axis.labels:
        if value not in axis.labels:
            raise InputError(f"variable {name!r} has no label {value!r}; it has {', '.join(axis.labels)}")
        return axis.labels.index(value)
    if not isinstance(value, Real | np.bool_) or not np.isfinite(axis.log_broad(np.array([float(value)]))[0]):
        raise InputError(f"variable {name!r} never takes the value {value!r}")
    return float(value)
