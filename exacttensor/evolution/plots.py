"""Pictures of a motion: measurements over time, the error and the spectrum."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from exacttensor.arithmetic import Array
from exacttensor.evolution.spectrum import Spectrum
from exacttensor.tensors.plots import new_axes

LABELLED_CURVES = 10


def plot_series(times: Array, series: Mapping[str, Array], axes: Axes | None) -> Axes:
    """Draw each named quantity over time."""
    axes = new_axes(axes)
    for name, values in series.items():
        axes.plot(
            times.astype(float), values.astype(float), marker="." if len(times) < 30 else "", label=name
        )
    if len(series) <= LABELLED_CURVES:
        for text in axes.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
    axes.set_xlabel("time")
    axes.grid(alpha=0.3)
    return axes


def plot_errors(times: Array, errors: Array, ranks: Array, tolerance: float, axes: Axes | None) -> Axes:
    """Draw the estimated error beside the tolerance, and the rank on a scale of its own."""
    axes, moments = new_axes(axes), times.astype(float)
    axes.semilogy(moments, np.maximum(errors, tolerance / 1e4), label="estimated error")
    axes.axhline(tolerance, color="0.4", linestyle="--", label="tolerance")
    axes.set(xlabel="time", ylabel="L² error")
    axes.grid(alpha=0.3)
    right = axes.twinx()
    (line,) = right.plot(moments, ranks, color="C1", label="largest rank")
    right.set(ylabel="rank", ylim=(0, None))
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    right.legend(handles=[*axes.get_lines(), line], fontsize="small", loc="lower right")
    return axes


def plot_spectrum(spectrum: Spectrum, axes: Axes | None) -> Axes:
    """Draw the intensity over the energy."""
    axes = new_axes(axes)
    axes.plot(*spectrum)
    axes.set(xlabel="energy", ylabel="intensity")
    axes.grid(alpha=0.3)
    return axes
