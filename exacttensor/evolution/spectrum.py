"""The distribution of energy in a state, as the Fourier transform of its autocorrelation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.checks import positive
from exacttensor.errors import InputError

FAINT = 1e-3
"""The default energies leave out the flanks on which the intensity stays below this share of its peak."""


class Spectrum(NamedTuple):
    """The `intensities` at some `energies`. Their integral over all energies is 1."""

    energies: Array
    intensities: Array


def spectrum(
    times: Array, autocorrelation: Array, mean: float, energies: ArrayLike | None, damping: float | None
) -> Spectrum:
    """Return Re ∫ C(t) w(t) exp(iEt) dt / π from 0 to the last time T, with the window w = cos²(πt / 2T).

    Times a step h apart tell energies apart only within a range of 2π / h, which is centred on the `mean`.
    """
    if len(times) < 3 or times[0] or np.ptp(np.diff(times)) > 1e-6 * times[1]:
        raise InputError("a spectrum needs three or more evenly spaced times from 0")
    step = times[1]
    weights = autocorrelation * np.cos(np.pi * times / (2 * times[-1])) ** 2 * step / np.pi
    weights[0] /= 2
    if damping is not None:
        weights *= np.exp(-times / positive(damping, "damping"))
    if energies is not None:
        given = FLOAT64.array(energies)
        return Spectrum(given, np.polynomial.polynomial.polyval(np.exp(1j * given * step), weights).real)
    count = 16 * len(times)
    grid = mean + np.fft.fftshift(2 * np.pi * np.fft.fftfreq(count, step))
    values = np.fft.fftshift(np.fft.ifft(weights * np.exp(1j * mean * times), count).real) * count
    bright = np.flatnonzero(values > FAINT * values.max())
    kept = slice(max(bright[0] - 16, 0), bright[-1] + 17)
    return Spectrum(grid[kept], values[kept])
