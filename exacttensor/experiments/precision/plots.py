"""Pictures of a sweep. Every error is relative to the minimum of the space, unless it says otherwise."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import Any, Protocol

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from exacttensor.arithmetic import RATIONALS
from exacttensor.experiments.assemblies import ASSEMBLIES
from exacttensor.experiments.precision.cells import CellOutcome, Row, StudyCell, breaks_down, excess, run_cell
from exacttensor.experiments.precision.diagnosis import best
from exacttensor.tensors.plots import new_axes

HISTORY_STEPS = 1000
_COLOURS = dict(zip(ASSEMBLIES, ("tab:blue", "tab:green", "tab:red", "tab:orange"), strict=True))
_STYLES = ("-", "--", ":", "-.")
_WIDEST = 1e100
"""Errors are clipped to this and to its inverse, which float64 axes can hold."""


class StudyData(Protocol):
    """What the pictures read of a study."""

    @property
    def cells(self) -> tuple[StudyCell, ...]: ...

    @property
    def outcomes(self) -> tuple[CellOutcome, ...]: ...


def overview(study: StudyData) -> Figure:
    """Return a figure with the errors and a history above, and a map for each assembly below."""
    assemblies = list(dict.fromkeys(cell.assembly for cell in study.cells))
    figure = plt.figure(figsize=(11, 9), layout="constrained")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=(5, 3))[:, 0]
    left, right = above.subplots(1, 2)
    plot_errors(study, left)
    plot_history(study, right)
    below.suptitle(
        "Error from matrices and rounding:  ▽ below the minimum,  ▼ by more than the rounding bound"
    )
    for assembly, axes in zip(assemblies, below.subplots(1, len(assemblies), squeeze=False)[0], strict=True):
        plot_map(study, assembly, axes)
    return figure


def _largest(study: StudyData) -> list[Row]:
    """Return the rows of the largest dimension."""
    rows = [outcome.row for outcome in study.outcomes]
    largest = max(row["dimension"] for row in rows)
    return [row for row in rows if row["dimension"] == largest]


def _scale(row: Row) -> Any:
    return abs(RATIONALS.scalar(best(row, "galerkin_minimum"))) or 1


def _relative(error: Any, row: Row) -> float:
    widest = RATIONALS.scalar(_WIDEST)
    return float(min(max(error / _scale(row), -widest), widest))


def _total(row: Row, *names: str) -> Any:
    return sum(RATIONALS.scalar(row["parts"][name] or 0) for name in names)


def _signed_log_axis(axes: Axes, values: list[float]) -> None:
    sizes = [abs(value) for value in values if value] or [1.0]
    threshold = 10 ** np.floor(np.log10(max(min(sizes), 1 / _WIDEST)))
    axes.set_yscale("symlog", linthresh=threshold, linscale=max(1, np.log10(max(sizes) / threshold) / 8))
    axes.set_ylim(min(5 * min(values, default=0), -threshold), max(5 * max(values, default=0), threshold))
    axes.yaxis.get_major_locator().set_params(numticks=9)  # type: ignore[call-arg]
    axes.axhspan(axes.get_ylim()[0], 0, color="0.93", zorder=0)


def _legend_below(axes: Axes) -> None:
    axes.legend(fontsize="small", ncols=2, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.17))


def _curves(rows: list[Row]) -> Iterator[tuple[list[Row], dict[str, Any]]]:
    """Yield the rows and the style of each assembly and precision. Of many precisions, four are drawn."""
    precisions = list(dict.fromkeys(row["digits"] for row in rows))
    chosen = dict.fromkeys(precisions[round(k)] for k in np.linspace(0, len(precisions) - 1, len(_STYLES)))
    for assembly, colour in _COLOURS.items():
        for digits, style in zip(chosen, cycle(_STYLES)):
            curve = [row for row in rows if (row["assembly"], row["digits"]) == (assembly, digits)]
            if curve:
                label = f"{assembly}, {digits if digits == 'float64' else f'{digits} digits'}"
                yield (
                    sorted(curve, key=lambda row: row["size"]),
                    {"color": colour, "ls": style, "label": label},
                )


def plot_errors(study: StudyData, axes: Axes | None = None) -> Axes:
    """Draw loss − true eigenvalue against the size, beside the least that each space allows."""
    axes = new_axes(axes)
    rows = [row for row in _largest(study) if row["status"] == "ok"]
    floors = {row["size"]: _relative(_total(row, "domain", "basis"), row) for row in rows}
    values = list(floors.values())
    axes.plot(*zip(*sorted(floors.items()), strict=True), color="0.7", lw=6, label="minimum of the space")
    for curve, style in _curves(rows):
        errors = [_relative(_total(row, *row["parts"]), row) for row in curve]
        axes.plot([row["size"] for row in curve], errors, marker="o", ms=3, lw=1.2, **style)
        for row, error in zip(curve, errors, strict=True):
            if row["below_minimum"]:
                face = style["color"] if breaks_down(row) else "white"
                axes.plot(row["size"], error, "v", ms=8, mec=style["color"], mfc=face)
        values += errors
    for face, label in (
        ("white", "below the minimum, within rounding"),
        ("black", "below the minimum, past rounding"),
    ):
        axes.plot([], [], "v", ms=8, mec="black", mfc=face, label=label)
    _signed_log_axis(axes, values)
    reference = "true eigenvalue" if all(best(row, "true_eigenvalue") for row in rows) else "minimum"
    title = f"Signed error, d = {_largest(study)[0]['dimension']}"
    axes.set(xlabel="basis size b", ylabel=f"(loss − {reference}) / minimum", title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if rows:
        _legend_below(axes)
    return axes


def plot_history(study: StudyData, axes: Axes | None = None, size: int | None = None) -> Axes:
    """Draw the paper's Adam against the floor, by default at the first size that is far below it.

    A sweep without `steps` has no such history, so Adam is run now, in float64, once for each assembly.
    """
    axes = new_axes(axes)
    rows = _largest(study)
    dimension = rows[0]["dimension"]
    if size is None:
        drawn = [row for row in rows if row["digits"] == "float64" or study.cells[0].steps] or rows
        broken = [row["size"] for row in drawn if breaks_down(row) and _relative(excess(row), row) < -1]
        size = min(broken, default=max(row["size"] for row in rows))
    pairs = zip(study.cells, study.outcomes, strict=True)
    chosen = {
        cell: outcome for cell, outcome in pairs if (cell.size, cell.problem.dimension) == (size, dimension)
    }
    if study.cells[0].steps is None:
        reruns = dict.fromkeys(replace(cell, digits=None, steps=HISTORY_STEPS) for cell in chosen)
        chosen = {cell: run_cell(cell) for cell in reruns}
    histories = {id(outcome.row): outcome.history for outcome in chosen.values()}
    values: list[float] = []
    for (row,), style in _curves([outcome.row for outcome in chosen.values() if outcome.history]):
        errors = np.clip(np.array(histories[id(row)]) / float(_scale(row)), -_WIDEST, _WIDEST)
        axes.plot(errors, lw=1, **style)
        values += errors.tolist()
    axes.axhline(0, color="0.5", lw=2, zorder=1, label="minimum of the space")
    _signed_log_axis(axes, values)
    axes.set(xlabel="Adam step", ylabel="(loss − minimum) / minimum", title=f"Loss history, b = {size}")
    _legend_below(axes)
    return axes


def plot_map(study: StudyData, assembly: str = "monomial", axes: Axes | None = None) -> Axes:
    """Draw the error from matrices and rounding for each size and precision.

    An open triangle marks a loss below the minimum, and a full one by more than the rounding bound.
    """
    axes = new_axes(axes)
    rows = [row for row in _largest(study) if row["assembly"] == assembly]
    sizes = sorted({row["size"] for row in rows})
    precisions = sorted(
        {row["digits"] for row in rows}, key=lambda digits: 15.1 if digits == "float64" else digits
    )

    def error(row: Row) -> float:
        return max(abs(_relative(_total(row, "assembly", "contraction"), row)), 1 / _WIDEST)

    grid = np.full((len(precisions), len(sizes)), np.nan)
    for row in rows:
        place = precisions.index(row["digits"]), sizes.index(row["size"])
        grid[place] = error(row) if row["status"] == "ok" else np.nan
        mark = (
            "!" if row["status"] != "ok" else "▼" if breaks_down(row) else "▽" if row["below_minimum"] else ""
        )
        axes.text(
            *place[::-1],
            mark,
            ha="center",
            va="center",
            path_effects=[withStroke(linewidth=3, foreground="white")],
        )
    least = min((error(row) for row in _largest(study) if row["status"] == "ok"), default=1)
    most = max((n for n in precisions if n != "float64"), default=0)
    norm = LogNorm(min(max(least, 10.0 ** -min(max(most, 15) + 3, 100)), 1e-3), 1, clip=True)
    image = axes.imshow(grid, cmap="RdYlBu_r", norm=norm, origin="lower", aspect="auto")
    axes.figure.colorbar(image, ax=axes, label="relative error")
    for axis, labels in ((axes.xaxis, sizes), (axes.yaxis, precisions)):
        step = -(-len(labels) // 12)
        axis.set_ticks(range(0, len(labels), step), map(str, labels[::step]))
    axes.set(xlabel="basis size b", ylabel="digits", title=assembly)
    return axes
