"""The intensities of transitions from the ground state, and the plot of their spectrum."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from exacttensor.checks import positive
from exacttensor.errors import InputError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.operator import Operator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KM_PER_MOL = 2.506643
"""8π³ N_A / (3 h c · 4πε₀), for wavenumbers in cm⁻¹ and dipoles in debye."""
LABELLED_LINES = 8


def intensities(states: TreeFunction, gaps: np.ndarray, dipole: Sequence[Operator]) -> np.ndarray:
    """Return 2.5066 (Eₖ − E₀) Σ |⟨uₖ, μ u₀⟩|² for each output, summed over the dipole's components μ."""
    if not dipole:
        raise InputError(
            "intensities need a dipole: one formula in x, or up to three, as an argument or a key"
        )
    ground = states.output(0).truncate(1e-10) if len(gaps) > 1 else states
    moments = [np.asarray(component.form(states, ground), float).ravel() for component in dipole]
    squares = np.sum(np.square(moments), axis=0)
    return KM_PER_MOL * gaps * squares


def plot_spectrum(
    gaps: np.ndarray, strengths: np.ndarray, names: Sequence[str], width: float | None, axes: "Axes | None"
) -> "Axes":
    """Draw a line for each transition, and their sum as Lorentzians of that height and a full `width`."""
    from exacttensor.tensors.plots import new_axes

    if len(gaps) < 2:
        raise InputError("a spectrum needs excited states; solve for more than one")
    width = gaps.max() / 200 if width is None else positive(width, "the width of a line")
    axes = new_axes(axes)
    x = np.union1d(np.linspace(0, 1.05 * gaps.max(), 4000), gaps)
    envelope = (1 / (1 + (2 * (x[:, None] - gaps) / width) ** 2)) @ strengths
    axes.plot(x, envelope, linewidth=1)
    axes.vlines(gaps, 0, strengths, color="black", linewidth=0.8)
    labelled: list[float] = []
    for k in np.argsort(-strengths) if names else ():
        is_clear = all(abs(gaps[k] - other) > gaps.max() / 40 for other in labelled)
        if is_clear and len(labelled) < LABELLED_LINES and strengths[k] > 0.01 * strengths.max():
            top = gaps[k], np.interp(gaps[k], x, envelope)
            axes.annotate(
                names[k],
                top,
                (0, 3),
                textcoords="offset points",
                ha="center",
                va="bottom",
                rotation=90,
                fontsize="small",
            )
            labelled.append(gaps[k])
    axes.set(xlim=(0, x[-1]), ylim=(0, 1.25 * envelope.max() or 1), xlabel="E − E₀", ylabel="intensity")
    return axes
