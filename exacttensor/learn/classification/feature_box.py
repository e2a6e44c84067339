"""The box that a multi-output model lives on, and the point at which all its factors are one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from exacttensor.bases.interval import Interval
from exacttensor.errors import LimitError
from exacttensor.learn.inputs.features import MAX_VALUE, check_inside, float_ends
from exacttensor.learn.inputs.transforms import evening_warp

PROBES = 128
SPARSE_SHARE = 2 / 3

Domains = Sequence[Interval | None]


@dataclass(frozen=True)
class FeatureBox:
    """For each of d variables, the ends of its interval and its anchor, in the data's units.

    `sparse` says that most entries of the data equal their anchor. `warps` has a row (j, centre, width) for
    each variable whose interval and anchor are those of asinh((xⱼ − centre)/width) instead.
    """

    lower: np.ndarray
    upper: np.ndarray
    anchor: np.ndarray
    sparse: bool
    warps: np.ndarray | None = None

    @classmethod
    def around(
        cls, X: np.ndarray, survey: np.ndarray, domains: Domains, names: Sequence[str]
    ) -> "FeatureBox":
        """Return the box of the rows X, or of the `domains` given; `survey` is a random sample of those rows.

        The anchor is the mean. If most entries equal their variable's least value, or most its greatest,
        as on a blank background, it is that corner instead.
        """
        least, greatest = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
        for j in np.flatnonzero(np.maximum(-least, greatest) > MAX_VALUE)[:1]:
            raise LimitError(f"{names[j]!r} has a value past the limit of {MAX_VALUE:g} in size")
        # A stray value would otherwise squeeze all the others into one point of the interval.
        strays = math.ceil(len(survey) / 100) if len(survey) >= 20 else 0
        ordered = np.sort(survey, axis=0, kind="stable")
        low, high = ordered[[strays, -1 - strays]].astype(float)
        reach = np.where(high > low, 2 * (high - low), np.inf)
        lower, upper = np.maximum(least, low - reach), np.minimum(greatest, high + reach)
        ends = cache(lambda interval: float_ends(interval, "a feature"))
        for j, interval in enumerate(domains):
            if interval is not None:
                lower[j], upper[j] = ends(interval)
                if least[j] < lower[j] or greatest[j] > upper[j]:
                    check_inside(least[j], greatest[j], interval, names[j])
        for corner in ordered[[0, -1]]:
            if np.count_nonzero(survey == corner) >= SPARSE_SHARE * survey.size:
                return cls(lower, upper, corner.astype(float), sparse=True)
        return cls(lower, upper, np.clip(survey, lower, upper).mean(axis=0), sparse=False)

    def warped(
        self, X: np.ndarray, survey: np.ndarray, domains: Domains, names: Sequence[str]
    ) -> "FeatureBox | None":
        """Return the box with its crowded variables evened out, or None if there are none.

        A variable with a domain stays as it is.
        """
        warps = []
        for j, interval in enumerate(domains):
            if interval is None and (warp := evening_warp(survey[:, j], self.upper[j] - self.lower[j])):
                warps.append((j, warp.centre, warp.width))
        if not warps:
            return None
        warp_rows = replace(self, warps=np.array(warps))._warp
        box = self.around(
            warp_rows(np.array([X.min(axis=0), X.max(axis=0)])), warp_rows(survey), domains, names
        )
        return replace(box, warps=np.array(warps))

    def _warp(self, X: np.ndarray) -> np.ndarray:
        if self.warps is None:
            return X
        X, (variables, centres, widths) = X.astype(float), self.warps.T
        with np.errstate(over="ignore"):
            ratios = (X[:, variables.astype(int)] - centres) / widths
        X[:, variables.astype(int)] = np.arcsinh(ratios.clip(-MAX_VALUE, MAX_VALUE))
        return X

    @cached_property
    def _frame(self) -> tuple[np.ndarray, np.ndarray, type]:
        """The box's centre, its radius (infinite for a constant), and the narrowest float that holds them."""
        centre, radius = self.lower / 2 + self.upper / 2, self.upper / 2 - self.lower / 2
        sizes = np.append(np.abs(centre) + radius, radius[radius > 0])
        moderate = ((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e30))).all()
        return centre, np.where(radius > 0, radius, np.inf), np.float32 if moderate else np.float64

    def coordinates(self, X: np.ndarray, dtype: np.dtype | type) -> np.ndarray:
        """Return the rows X, and after them the anchor, as (d, n + 1) coordinates clipped to [−1, 1]."""
        X, (centre, radius, narrowest) = self._warp(X), self._frame
        # This type holds the data exactly, so that a large offset cancels first.
        work = np.result_type(X, dtype, narrowest)
        points = np.concatenate([X, self.anchor[None]], dtype=work)
        with np.errstate(over="ignore"):
            points -= centre.astype(work)
            points /= radius.astype(work)
        return points.clip(-1, 1, out=points).astype(dtype, copy=False).T

    def blur(self, survey: np.ndarray) -> float:
        """Return the deviation of a noise that fills the gaps between rows, as a share of an interval.

        It is a little over the usual distance to the nearest row, for each coordinate, and stays below the
        deviation of the data itself.
        """
        points = self.coordinates(survey, np.float32)[:, :-1].T / 2
        points -= points.mean(axis=0)
        lengths = np.einsum("sj,sj->s", points, points)
        squares = lengths[:PROBES, None] + lengths - 2 * points[:PROBES] @ points.T
        np.fill_diagonal(squares, np.inf)
        nearest = max(np.median(squares.min(axis=1)), 0)
        return math.sqrt(min(1.5**2 * nearest, 0.75**2 * lengths.mean()) / points.shape[1])
