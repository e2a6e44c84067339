"""Pictures of a tree with its ranks, and of the singular values at its nodes."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator

from exacttensor.arithmetic import Array
from exacttensor.checks import whole
from exacttensor.tensors.tree import DimensionTree

_LABELLED_LEAVES = 40
_LABELLED_CURVES = 10


def new_axes(axes: Axes | None, width: float = 6.0, height: float = 3.8) -> Axes:
    """Return `axes`, or those of a new figure."""
    return axes or plt.subplots(figsize=(width, height), layout="constrained")[1]


def plot_tree(
    tree: DimensionTree,
    ranks: Sequence[int] | None = None,
    axes: Axes | None = None,
    names: Sequence[str] | None = None,
) -> Axes:
    """Draw the tree with its variables beneath and each rank on its node; a large one has ranks as colours."""
    places, leaves = np.zeros((len(tree), 2)), tree.variables(tree.root)
    places[[tree.leaf[variable] for variable in leaves], 0] = range(len(leaves))
    for node, children in enumerate(tree.children):
        if children:
            below = places[list(children)]
            places[node] = below[:, 0].mean(), below[:, 1].max() + 1
    labelled = len(leaves) <= _LABELLED_LEAVES
    size = np.clip([0.42 * len(leaves), 0.3 * places[-1, 1] + 1], [5, 3], [16, 12]) if labelled else (8, 4)
    axes = new_axes(axes, *size)
    uppers = places[list(tree.parent[:-1])]
    corners = np.column_stack([places[:-1, 0], uppers[:, 1]])
    edges = LineCollection(list(np.stack([places[:-1], corners, uppers], axis=1)), colors="0.6", zorder=1)
    axes.add_collection(edges)
    if labelled:
        box = {"boxstyle": "round", "facecolor": "#dbe9f6", "edgecolor": "C0"}
        for (x, y), rank in zip(places, map(str, ranks) if ranks else " " * len(tree), strict=True):
            axes.text(x, y, rank, ha="center", va="center", fontsize=9, bbox=box)
        if names is None:
            axes.set_xticks(range(len(leaves)), [f"$x_{{{variable}}}$" for variable in leaves])
        else:
            labels = [names[variable] for variable in leaves]
            axes.set_xticks(range(len(leaves)), labels, rotation=45, ha="right", parse_math=False)
    else:
        edges.set_linewidth(0.4)
        axes.set_xlabel("leaf, from left to right")
        if ranks is not None:
            dots = axes.scatter(places[:, 0], places[:, 1], c=ranks, s=8, zorder=2)
            axes.figure.colorbar(dots, ax=axes, label="rank", ticks=MaxNLocator(integer=True))
    axes.set(xlim=(-0.6, len(leaves) - 0.4), ylim=(-0.4, places[-1, 1] + 0.4), yticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return axes


def plot_singular_values(
    tree: DimensionTree,
    logarithms: Sequence[Array],
    nodes: Sequence[int] | None = None,
    axes: Axes | None = None,
) -> Axes:
    """Draw singular values, given by their natural logarithms, at `nodes`: by default all but the root."""
    chosen = [whole(node, "a node", 0, tree.root) for node in nodes or range(max(tree.root, 1))]
    curves = []
    for node in chosen:
        logs = logarithms[node] / np.log(10)
        curves.append(np.column_stack([np.arange(1, len(logs) + 1), logs])[np.isfinite(logs)])
    axes = new_axes(axes)
    if len(chosen) <= _LABELLED_CURVES:
        for node, curve in zip(chosen, curves, strict=True):
            names = list(map(str, tree.variables(node)))
            label = ", ".join(names if len(names) < 6 else [*names[:2], "…", names[-1]])
            axes.plot(curve[:, 0], curve[:, 1], marker=".", label=f"{{{label}}}")
        axes.legend(title="variables", fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    else:
        lines = LineCollection(curves, array=np.array(chosen), linewidths=0.8)
        axes.add_collection(lines)
        dots = np.concatenate(curves)
        axes.scatter(dots[:, 0], dots[:, 1], c=np.repeat(chosen, list(map(len, curves))), s=6)
        axes.figure.colorbar(lines, ax=axes, label="node", ticks=MaxNLocator(integer=True))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda power, _: f"$10^{{{power:g}}}$"))
    axes.set(xlabel="index", ylabel="singular value / norm")
    axes.grid(alpha=0.3)
    return axes
