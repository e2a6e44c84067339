"""A potential given as a table of points, and the smooth function through them."""

import re
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from exacttensor.arithmetic import Array
from exacttensor.errors import LimitError, NonFiniteError, ProblemError
from exacttensor.operators.problem.force_table import is_number, line_cells, read_number, read_text

MAX_SCATTERED = 5000
"""Points that form no grid. Their interpolation costs n³."""

LEAST_POINTS = 4
"""Along each variable."""

_NUMBER = re.compile(r"(?<![\w\[.])\d[\d.]*(?![\w\]])")


def read_table(table: Any, dimension: int) -> tuple[Array, Array]:
    """Return distinct (n, d) points and their n values, from that pair, rows of both, or {"table": file}."""
    if isinstance(table, Mapping):
        if table.keys() == {"table"}:
            table = _read_file(Path(table["table"]), dimension + 1)
        elif table.keys() == {"points", "values"}:
            table = table["points"], table["values"]
        else:
            raise ProblemError('a table of points is named as potential = {table = "file.csv"}')
    try:
        rows = np.column_stack(table).astype(float) if len(table) == 2 else np.array(table, float)
    except (TypeError, ValueError):
        rows = np.zeros(0)
    if rows.ndim != 2 or rows.shape[1] != dimension + 1:
        raise ProblemError(f"a table is a pair of (n, {dimension}) points and n values, or n rows of both")
    if not np.isfinite(rows).all():
        raise NonFiniteError(f"row {np.isfinite(rows).all(axis=1).argmin()} of the table is not finite")
    rows = np.unique(rows, axis=0)
    for row in np.flatnonzero((rows[1:, :-1] == rows[:-1, :-1]).all(axis=1)):
        raise ProblemError(f"the table gives the point {rows[row, :-1].tolist()} two values")
    for j in range(dimension):
        if len(np.unique(rows[:, j])) < LEAST_POINTS:
            raise ProblemError(f"the table has fewer than {LEAST_POINTS} different values of x[{j}]")
    return rows[:, :-1], rows[:, -1]


def _read_file(path: Path, width: int) -> Array:
    """Return the rows of a text or CSV file. Comments after #, and titles above the first row, are skipped.

    If a header names every variable, the columns are taken in that sense.
    """
    lines: dict[str, list[str]] = {}
    header: list[str] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = re.split(r"#(?![A-Z/0]+[!?]|N/A)", line)[0].replace("\u2212", "-")
        cells = line_cells(line)
        if cells and (lines or is_number(cells[0]) or len(_NUMBER.findall(line)) >= width - 1 > 1):
            lines[f"{path.name}, line {number}"] = cells
        elif cells:
            header = [re.sub(r"[][_]", "", cell.lower()) for cell in cells]
    if not lines:
        raise ProblemError(f"{path.name} has no row of coordinates and a value")
    for place, cells in lines.items():
        if len(cells) != width or not all(cells):
            shown = " ".join(cells)[:60]
            raise ProblemError(f"{place}: expected {width - 1} coordinates and a value, not {shown!r}")
    mark = "." if any("." in cell for cells in lines.values() for cell in cells) else ","
    rows = [[read_number(cell.replace(mark, "."), place) for cell in cells] for place, cells in lines.items()]
    for names in (list("xyz"[: width - 1]), [f"x{j}" for j in range(width - 1)]):
        if len(header) == len(set(header)) == width == len(names) + 1 and set(names) < set(header):
            return np.array(rows, float)[:, list(map(header.index, [*names, *(set(header) - set(names))]))]
    return np.array(rows, float)


def interpolants(points: Array, values: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """Return a smooth function through sorted points, and a cruder one.

    On a full grid they are splines of degree 7 and 5, or less if it is small. Otherwise they are polyharmonic
    splines through all points and through three quarters of them.
    """
    from scipy.interpolate import NdBSpline, RBFInterpolator, make_interp_spline

    axes = [np.unique(column) for column in points.T]
    if prod(map(len, axes)) == len(points):

        def spline(less: int) -> NdBSpline:
            coefficients, parts = values.reshape(list(map(len, axes))), []
            for axis in axes:
                parts.append(
                    make_interp_spline(axis, coefficients, min(7, len(axis) - 1 - len(axis) % 2) - less)
                )
                coefficients = np.moveaxis(parts[-1].c, 0, -1)
            return NdBSpline(tuple(part.t for part in parts), coefficients, tuple(part.k for part in parts))

        return spline(0), spline(2)
    if len(points) > MAX_SCATTERED:
        raise LimitError(
            f"a table has at most {MAX_SCATTERED:,} points, not {len(points):,}, unless they form a grid"
        )
    centre, scale = points.mean(axis=0), points.std(axis=0)

    def through(rows: Array) -> Callable[[Array], Array]:
        try:
            found = RBFInterpolator((points[rows] - centre) / scale, values[rows], kernel="quintic")
        except (ValueError, np.linalg.LinAlgError):
            raise ProblemError("the table's points are too few, or too regular, to fix a quadratic") from None
        return lambda at: found((at - centre) / scale)

    order = np.random.default_rng(0).permutation(len(points))
    return through(order), through(order[: 3 * len(order) // 4])
