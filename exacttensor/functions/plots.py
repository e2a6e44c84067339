"""Pictures of one- and two-dimensional slices of a function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.interval import Levels
from exacttensor.checks import whole
from exacttensor.errors import InputError
from exacttensor.functions.extent import spanning_points
from exacttensor.functions.points import read_points
from exacttensor.tensors.plots import new_axes


def plot_slice(
    function: Any,
    variables: Sequence[int],
    at: Any = None,
    *,
    limits: Sequence[Any] | None = None,
    resolution: int = 201,
    axes: Axes | None = None,
) -> Axes:
    """Draw a curve per output along one variable, or a map of a single output over two.

    A complex function is drawn by its modulus.
    The other variables are held at the point `at`, by default the middle of each domain. `limits` has a
    (start, end) pair for each drawn variable. Values beyond float64's range are scaled, as the label says.
    """
    if len(variables) not in (1, 2) or len(set(variables)) < len(variables):
        raise InputError(f"a slice runs along one variable or two distinct ones, not {list(variables)}")
    if len(variables) == 2 and function.outputs > 1:
        raise InputError("a map shows one output; choose it with output(k)")
    if limits is not None and np.shape(limits) != (len(variables), 2):
        raise InputError("limits is a list with a (start, end) pair for each drawn variable")
    function, count = (
        function.astype(FLOAT64.complex if function.arithmetic.is_complex else FLOAT64),
        whole(resolution, "the resolution", 2, 4096),
    )
    bases = function.bases
    if at is None:
        middles = {basis: (grid := spanning_points(basis, 3))[len(grid) // 2] for basis in set(bases)}
        at = [middles[basis] for basis in bases]
    point = read_points(at, [basis.domain for basis in bases], FLOAT64)[0][0]
    reduced = function.fix({v: value for v, value in enumerate(point) if v not in variables})
    spans = [None] * len(variables) if limits is None else limits
    grids = [
        spanning_points(bases[variable], count, span) for variable, span in zip(variables, spans, strict=True)
    ]
    points = np.stack(np.meshgrid(*grids), axis=-1)[..., np.argsort(variables)]
    values, label = _drawable(reduced.scaled(points))

    axes = new_axes(axes)
    axes.set_xlabel(f"$x_{{{variables[0]}}}$")
    if len(variables) == 1:
        lines = axes.plot(grids[0], values, "o" if isinstance(bases[variables[0]].domain, Levels) else "-")
        axes.set_ylabel(label)
        axes.grid(alpha=0.3)
        if len(lines) > 1:
            axes.legend(lines, [f"output {k}" for k in range(len(lines))], fontsize="small")
        return axes
    top = np.abs(values).max()
    signed = min(values.max(), -values.min()) > 0.01 * top
    colours: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -top, "vmax": top} if signed else {}
    mesh = axes.pcolormesh(grids[0], grids[1], values, shading="nearest", rasterized=True, **colours)
    axes.figure.colorbar(mesh, ax=axes, label=label)
    axes.set_ylabel(f"$x_{{{variables[1]}}}$")
    return axes


def _drawable(values: Scaled) -> tuple[Array, str]:
    """Return floats, over a power of ten if they need one, and the axis label."""
    logs = values.log() / np.log(10)
    power = int(logs.max()) if 250 < abs(logs.max()) < np.inf else 0
    name, signs = ("|f|", 1) if values.arithmetic.is_complex else ("f", np.sign(values.working))
    return signs * 10 ** (logs - power), f"${name}\\,/\\,10^{{{power}}}$" if power else f"${name}$"
