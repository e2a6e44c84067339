"""Plots of a solve: its convergence and its eigenfunctions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from exacttensor.adapt.loop import Step
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.interval import Levels
from exacttensor.checks import whole
from exacttensor.errors import InputError
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.extent import spanning_points, visible_range
from exacttensor.functions.network import NetworkFunction
from exacttensor.functions.plots import plot_slice
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.plots import new_axes

LABELLED_STATES = 10


def plot_convergence(
    history: Sequence[Step], tolerance: float, method: str, axes: Axes | None = None
) -> Axes:
    """Draw each step's estimated error, its loss above the last, and the tolerance, as absolute energies."""
    axes = new_axes(axes)
    losses, errors, _, _ = np.array(history, float).reshape(-1, 4).T
    steps, marker = np.arange(1, len(losses) + 1), "o" if len(losses) < 60 else ""
    for values, label in ((errors, "estimated error"), (losses - losses[-1:], "loss above the last")):
        if (values > 0).any():
            axes.semilogy(steps, np.where(values > 0, values, np.nan), marker=marker, label=label)
    axes.axhline(tolerance, color="grey", linestyle="--", label="tolerance")
    axes.set(xlabel="sweep" if method == "sweep" else "step", ylabel="energy", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    return axes


def plot_states(
    function: TreeFunction | CPFunction | NetworkFunction,
    levels: Sequence[float],
    variable: int = 0,
    at: ArrayLike | None = None,
    axes: Axes | None = None,
) -> Axes:
    """Draw each eigenfunction along one variable, over the range where some state is visible.

    By default the others are held a little off the middle, where symmetric states have their nodes.
    """
    variable = whole(variable, "the variable", 0, function.dimension - 1)
    if isinstance(function, NetworkFunction):
        ends, axes = function.windows.ends, new_axes(axes)
        points = np.tile(ends.mean(axis=1) if at is None else np.asarray(at, float), (1001, 1))
        points[:, variable] = np.linspace(ends[variable, 0], ends[variable, 1], len(points))
        axes.plot(points[:, variable], function(points))
        axes.set(xlabel=f"x[{variable}]")
    else:
        if at is None:
            at = np.array([visible_range(basis) for basis in function.bases]) @ [0.47, 0.53]
            at = np.where([isinstance(basis.domain, Levels) for basis in function.bases], at.round(), at)
        tree = function if isinstance(function, TreeFunction) else function.to_tree()
        axes = plot_slice(tree, [variable], at, resolution=1001, axes=axes)
    lines = axes.get_lines()[-len(levels) :]
    heights = np.abs(np.array([line.get_ydata() for line in lines])).max(axis=0)
    shown = np.asarray(lines[0].get_xdata())[heights >= 1e-4 * heights.max()]
    if shown[0] < shown[-1]:
        axes.set_xlim(shown[0], shown[-1])
    labels = [f"λ = {level:.8g}" for level in levels[:LABELLED_STATES]]
    axes.legend(lines[: len(labels)], labels, fontsize="small")
    return axes


def plot_density(density: TreeFunction, variables: Sequence[int], axes: Axes | None = None) -> Axes:
    """Draw a density as a curve or a map, where it is visible. `variables` are the numbers on its axes."""
    if len(variables) > 2:
        raise InputError(f"a picture shows a density of one or two variables, not of {len(variables)}")
    density, limits = density.astype(FLOAT64), []
    for place, basis in enumerate(density.bases):
        points = spanning_points(basis, 2001)
        heights = np.abs(density.marginal(place)(points[:, None]))
        limits.append(points[heights >= 1e-4 * heights.max()][[0, -1]])
    axes = plot_slice(density, range(len(variables)), limits=limits, resolution=401, axes=axes)
    labels = [f"$x_{{{variable}}}$" for variable in variables]
    axes.set(xlabel=labels[0], ylabel=[*labels, "density"][1])
    for mesh in axes.collections[-1:] if len(variables) == 2 else ():
        mesh.colorbar.set_label("density")  # type: ignore[union-attr]
    return axes
