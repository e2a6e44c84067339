"""Monotone changes of one variable. They keep mass, so a density stays exactly normalised."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

_OFFSETS = np.array([0.01, 0.04, 0.15, 0.5])
"""How far outside the data the centre of a warp may lie, in spreads of the data."""


@dataclass(frozen=True)
class Warp:
    """z = (f((x − centre)/width) − shift)/scale, where f is the identity or asinh.

    asinh evens out skewed and heavy-tailed data.
    """

    shape: Literal["linear", "asinh"]
    centre: float
    width: float
    shift: float = 0.0
    scale: float = 1.0

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return z and log |dz/dx|."""
        with np.errstate(over="ignore"):
            t = np.clip((x - self.centre) / self.width, -1e150, 1e150)
        if self.shape == "linear":
            value, slope = t, np.zeros_like(t)
        else:
            value, slope = np.arcsinh(t), -0.5 * np.log1p(t * t)
        return (value - self.shift) / self.scale, slope - np.log(abs(self.width) * self.scale)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        """Return x."""
        t = self.shift + self.scale * z
        return self.centre + self.width * (t if self.shape == "linear" else np.sinh(t))

    def then(self, shift: float, scale: float) -> "Warp":
        """Return the warp to (z − shift)/scale."""
        return replace(self, shift=float(self.shift + self.scale * shift), scale=float(self.scale * scale))


def mid_ranks(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each of `values` the share of x that lies below it, with half of those that equal it."""
    ordered = np.sort(x)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(x))


def evening_warp(x: np.ndarray, span: float) -> Warp | None:
    """Return an asinh warp if half of the distinct values lie within a tenth of `span`.

    Polynomials on the whole span cannot tell such crowded values apart.
    """
    values = np.unique(x).astype(float)
    half = len(values) // 2
    if len(values) < 16 or not (values[half:] - values[:-half]).min() < span / 10:
        return None
    return most_normal_asinh(values[:: 1 + len(values) // 256])


def most_normal_asinh(x: np.ndarray) -> Warp:
    """Return, from a grid of centres and widths, the asinh warp under which `x` is likeliest normal."""
    low, high = np.quantile(x, [0.1, 0.9])
    spread = high - low or np.ptp(x)
    centres = np.quantile(x, [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1])
    centres = np.concatenate([centres, centres[0] - spread * _OFFSETS, centres[-1] + spread * _OFFSETS])
    # A width far below the spacing of the values would make a spike of each tie.
    narrowest = np.diff(np.unique(x)).min()
    widths = np.maximum(spread * 3.0 ** np.arange(-5, 1), narrowest)
    with np.errstate(over="ignore"):  # a wild value must leave t * t finite
        t = ((x - centres[:, None, None]) / widths[:, None]).clip(-1e150, 1e150)
    cost = np.log(np.arcsinh(t).std(axis=-1) * widths) + 0.5 * np.log1p(t * t).mean(axis=-1)
    centre, width = np.unravel_index(cost.argmin(), cost.shape)
    return Warp("asinh", float(centres[centre]), float(widths[width]))
