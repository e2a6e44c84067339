"""Plots of a solve: its convergence and its eigenfunctions."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from exacttensor.checks import whole
from exacttensor.functions.extent import visible_range
from exacttensor.functions.plots import plot_slice
from exacttensor.functions.tree import TreeFunction
from exacttensor.storage.figures import save_figure
from exacttensor.tensors.plots import new_axes

if TYPE_CHECKING:
    from exacttensor.eigen.descent.network_result import NetworkResult
    from exacttensor.eigen.result import EigenResult

LABELLED_STATES = 10


def plot_convergence(result: "EigenResult | NetworkResult", axes: Axes | None = None) -> Axes:
    """Draw each step's estimated error, its loss above the last, and the tolerance, as absolute energies."""
    axes = new_axes(axes)
    losses, errors, _, _ = np.array(result.history, float).reshape(-1, 4).T
    steps, marker = np.arange(1, len(losses) + 1), "o" if len(losses) < 60 else ""
    for values, label in ((errors, "estimated error"), (losses - losses[-1:], "loss above the last")):
        if (values > 0).any():
            axes.semilogy(steps, np.where(values > 0, values, np.nan), marker=marker, label=label)
    unit = max(min(abs(float(value)) for value in result.eigenvalues), result.energy_scale)
    axes.axhline(result.tolerance * unit, color="grey", linestyle="--", label="tolerance")
    axes.set(xlabel="sweep" if result.method == "sweep" else "step", ylabel="energy", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    return axes


def plot_states(result: "EigenResult", variable: int = 0, at: Any = None, axes: Axes | None = None) -> Axes:
    """Draw each eigenfunction along one variable, over the range where some state is visible.

    By default the others are held a little off the middle, where symmetric states have their nodes.
    """
    function = result.function
    variable = whole(variable, "the variable", 0, function.dimension - 1)
    if not isinstance(function, TreeFunction):
        function = function.to_tree()
    if at is None:
        ranges = np.array([visible_range(basis) for basis in function.bases])
        at = ranges @ [0.47, 0.53]
    axes = plot_slice(function, [variable], at, resolution=1001, axes=axes)
    lines = axes.get_lines()[-function.outputs :]
    heights = np.abs(np.array([line.get_ydata() for line in lines])).max(axis=0)
    shown = np.asarray(lines[0].get_xdata())[heights >= 1e-4 * heights.max()]
    if shown[0] < shown[-1]:
        axes.set_xlim(shown[0], shown[-1])
    labels = [f"λ = {float(value):.8g}" for value in result.eigenvalues[:LABELLED_STATES]]
    axes.legend(lines[: len(labels)], labels, fontsize="small")
    return axes


def save_overview(result: "EigenResult", path: Path) -> None:
    """Write both plots side by side, in the format that the name ends in."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    plot_convergence(result, left)
    result.plot_states(axes=right)
    save_figure(figure, path)
