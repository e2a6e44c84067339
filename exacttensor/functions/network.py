"""The tensor neural network u(x) = Σᵢ Πⱼ φᵢⱼ(xⱼ), with one network for each variable (Hu and Jin, eq. 7)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.interval import Interval
from exacttensor.functions.network_layers import Signal, backward, forward
from exacttensor.functions.points import read_points
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors.cores.terms import long_product

EVALUATED_ENTRIES = 2**16


@dataclass(frozen=True, eq=False)
class Windows:
    """The bounded interval that each variable's factors live on, and their boundary conditions.

    `ends` is (d, 2). `pinned` (d, 2) marks the ends at and beyond which a factor is zero, and `periodic` (d,)
    the variables whose network reads a sine and a cosine. So the conditions hold for any parameters.
    Every network has the same number of `inputs`: two if any variable is periodic, and otherwise one.
    """

    ends: np.ndarray
    pinned: np.ndarray
    periodic: np.ndarray
    inputs: int

    def __getitem__(self, variables: slice) -> "Windows":
        return Windows(self.ends[variables], self.pinned[variables], self.periodic[variables], self.inputs)

    def at(self, points: np.ndarray) -> "Probe":
        """Return the factors' view of (d, n) points."""
        start, end = self.ends.T[:, :, None, None]
        rate = 2 / (end - start)
        t = np.clip((points[:, None] - start) * rate - 1, -1, 1)
        inputs, slopes = t, np.ones_like(t)
        if self.inputs == 2:
            turns, sine, cosine = self.periodic[:, None, None], np.sin(np.pi * t), np.cos(np.pi * t)
            inputs = np.concatenate([np.where(turns, sine, t), turns * cosine], axis=1)
            slopes = np.concatenate([np.where(turns, np.pi * cosine, 1), turns * -np.pi * sine], axis=1)
        left, right = self.pinned.T[:, :, None, None].astype(float)
        rise, fall = 1 + left * t, 1 - right * t
        return Probe(inputs, slopes * rate, rise * fall, (left * fall - right * rise) * rate)


@dataclass(frozen=True, eq=False)
class Probe:
    """The networks' inputs and the envelope that pins the ends, with their slopes, at fixed points.

    Parameters are the hidden layers, then the output weights (d, r, width) and biases (d, r, 1).
    """

    inputs: np.ndarray
    input_slopes: np.ndarray
    envelope: np.ndarray
    envelope_slope: np.ndarray

    def values(self, parameters: Sequence[np.ndarray]) -> np.ndarray:
        """Return the (d, r, n) factors."""
        *layers, weights, biases = parameters
        return self.envelope * (weights @ forward(layers, Signal(self.inputs))[-1].values + biases)

    def jets(
        self, parameters: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray, np.ndarray], list[np.ndarray]]]:
        """Return the factors, their slopes, and the map from gradients in those to one in `parameters`."""
        *layers, weights, biases = parameters
        signals = forward(layers, Signal(self.inputs, self.input_slopes))
        hidden, hidden_slopes = signals[-1].values, signals[-1].slopes
        assert hidden_slopes is not None
        bare = weights @ hidden + biases

        def pull_back(to_values: np.ndarray, to_slopes: np.ndarray) -> list[np.ndarray]:
            to_bare = self.envelope * to_values + self.envelope_slope * to_slopes
            to_bare_slopes = self.envelope * to_slopes
            return [
                *backward(layers, signals, Signal(weights.mT @ to_bare, weights.mT @ to_bare_slopes)),
                to_bare @ hidden.mT + to_bare_slopes @ hidden_slopes.mT,
                to_bare.sum(axis=2, keepdims=True),
            ]

        slopes = self.envelope * (weights @ hidden_slopes) + self.envelope_slope * bare
        return self.envelope * bare, slopes, pull_back


@dataclass(frozen=True, eq=False, repr=False)
class NetworkFunction(Saveable):
    """A tensor neural network on `domains`, in float64. It is zero outside its windows."""

    domains: tuple[Interval, ...]
    windows: Windows
    parameters: tuple[np.ndarray, ...]

    kind: ClassVar[str] = "network-function"

    @property
    def dimension(self) -> int:
        return len(self.domains)

    @property
    def rank(self) -> int:
        return self.parameters[-1].shape[1]

    @property
    def hidden(self) -> tuple[int, ...]:
        """The widths of the hidden layers."""
        return tuple(weights.shape[1] for weights in self.parameters[:-2:2])

    def scaled(self, points: Any) -> Scaled:
        """Return the values at points of shape (…, d), as mantissas and exponents."""
        rows, batch = read_points(points, self.domains, FLOAT64)
        sums = [
            long_product(self.windows.at(part.T).values(self.parameters), FLOAT64).sum(axis=0)
            for part in np.array_split(rows, min(1 + rows.size // EVALUATED_ENTRIES, len(rows)) or 1)
        ]
        mantissas, exponents = zip(*((part.mantissa, part.exponent) for part in sums), strict=True)
        return Scaled(np.concatenate(mantissas).reshape(batch), np.concatenate(exponents).reshape(batch))

    def __call__(self, points: Any) -> Any:
        """Return the values at points of shape (…, d); past the range of float64, raise `RangeError`."""
        return self.scaled(points).value()

    def __repr__(self) -> str:
        return f"NetworkFunction(dimension={self.dimension}, rank={self.rank}, hidden={self.hidden})"

    def to_record(self) -> Record:
        domains = [domain.to_record() for domain in self.domains]
        return {"domains": domains, "windows": vars(self.windows), "parameters": self.parameters}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        domains = tuple(map(Interval.of, record["domains"]))
        function = cls(domains, Windows(**record["windows"]), tuple(record["parameters"]))
        # Shapes that do not fit, and values that are no numbers, fail here, while reading.
        FLOAT64.array(function.scaled(function.windows.ends.mean(axis=1)).mantissa)
        return function
