"""A classifier's columns of categories, as one 0-or-1 feature for each level."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from exacttensor.bases.interval import Interval
from exacttensor.errors import ExtrapolationWarning
from exacttensor.learn.inputs.columns import checked_levels
from exacttensor.learn.inputs.settings import Domains, given_domains


@dataclass(frozen=True)
class OneHot:
    """For each column, a row of its levels over a row of their shares of the training rows; None for numbers."""

    tallies: Sequence[np.ndarray | None]

    @classmethod
    def of(cls, X: np.ndarray, nominal: Sequence[bool], names: Sequence[str]) -> Self:
        def tally(x: np.ndarray, name: str) -> np.ndarray:
            levels, counts = np.unique(x, return_counts=True)
            return np.array([checked_levels(levels, name), counts / len(x)])

        return cls(
            [tally(x, name) if flag else None for x, flag, name in zip(X.T, nominal, names, strict=True)]
        )

    def features(self, X: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Return the rows with indicators in the place of each category. An unseen level gets their means."""
        if all(tally is None for tally in self.tallies):
            return X
        blocks = []
        for x, tally, name in zip(X.T[:, :, None], self.tallies, names, strict=True):
            if tally is not None:
                x = (x == tally[0]).astype(float)
                if (unseen := ~x.any(axis=1)).any():
                    message = f"{unseen.sum():,} rows have a level of {name!r} that the fit never saw"
                    warnings.warn(f"{message}; it counts as a blend of the others", ExtrapolationWarning, 4)
                    x[unseen] = tally[1]
            blocks.append(x)
        return np.hstack(blocks)

    def domains(self, domain: Domains, names: Sequence[str]) -> list[Interval | None]:
        """Return a domain for each feature, given one for all the columns or one each."""
        pairs = zip(given_domains(domain, names), self.tallies, strict=True)
        unit = Interval.of((0, 1))
        return [one for own, tally in pairs for one in ([own] if tally is None else [unit] * tally.shape[1])]

    def origins(self, names: Sequence[str]) -> list[str]:
        """Return the name of each feature's column."""
        pairs = zip(names, self.tallies, strict=True)
        return [name for name, tally in pairs for _ in range(1 if tally is None else tally.shape[1])]

    @property
    def width(self) -> int:
        """The number of features."""
        return sum(1 if tally is None else tally.shape[1] for tally in self.tallies)
