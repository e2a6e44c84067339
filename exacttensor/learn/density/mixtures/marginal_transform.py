"""Monotone maps of a variable's support onto the whole line, fitted to make all variables jointly normal."""

from dataclasses import dataclass

import numpy as np
import scipy

from exacttensor.errors import MismatchError
from exacttensor.learn.growth.loss import MOST_ITERATIONS, SETTLED
from exacttensor.learn.inputs.transforms import mid_ranks
from exacttensor.optimize.driver import minimise
from exacttensor.optimize.lbfgs import LBFGS

_FAR = 1e100
_LINE = np.array([-np.inf, np.inf])
_RESOLVED = 1e8
"""With knots further apart in z, rounding would map distinct values to one, which would seem a narrow peak."""
_TAIL = 2.5
"""About the largest z that matters. Next to an end, a normal density in z peaks in x at this z."""


@dataclass(frozen=True)
class MarginalTransform:
    """z = ∫dx/h, where the local scale h takes the values `scales` at the `knots`, and is linear between them.

    Past the outer knots h is constant, or the support ends there with h = 0. So z = x and z = log(x − c) are
    both transforms, and the inverse has a closed form. An end of the support, where z is infinite, counts as
    the point of `inner` on its side, which changes no integral.
    """

    knots: np.ndarray
    scales: np.ndarray
    inner: np.ndarray

    def __post_init__(self) -> None:
        ordered = (np.diff(self.knots) > 0).all() and np.isfinite([self.knots, self.scales]).all()
        if not (
            ordered
            and self.scales[1:-1].min() > 0 <= self.scales.min()
            and np.isfinite(self.inner[[0, 1]]).all()
        ):
            raise MismatchError("a change of variable is not increasing")

    def _pieces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return x, h and z at the knots where h > 0, and the slope of h before, between and after them."""
        live = self.scales > 0
        x, h = self.knots[live], self.scales[live]
        z = np.append(0, np.cumsum(_length(np.diff(x), h[:-1], h[1:])))
        slopes = np.pad(np.diff(self.scales) / np.diff(self.knots), (int(live[0]), int(live[-1])))
        return x, h, z - z[len(z) // 2], slopes

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return z and log dz/dx, which is −inf outside the support."""
        knots, scales, levels, _ = self._pieces()
        for end in (0, -1):
            x = x if self.scales[end] else np.where(x == self.knots[end], self.inner[end], x)
        held = x.clip(self.knots[0], self.knots[-1])
        piece = np.searchsorted(self.knots[1:-1], held)
        (left, right), width = self.knots[np.array([piece, piece + 1])], np.diff(self.knots)[piece]
        # Two positive terms, where np.interp would cancel next to an upper end.
        scale = (right - held) / width * self.scales[piece] + (held - left) / width * self.scales[piece + 1]
        inside, near = scale > 0, (np.searchsorted(knots, x) - 1).clip(0)
        scale[~inside] = 1
        with np.errstate(over="ignore"):
            z = levels[near] + _length(x - knots[near], scales[near], scale)
        return z.clip(-_FAR, _FAR), np.where(inside, -np.log(scale), -np.inf)

    def upper_limits(self, x: np.ndarray) -> np.ndarray:
        """Return the z below which the values up to x lie; it is infinite from the ends of the support on."""
        start, end = np.where(self.scales[[0, -1]] > 0, _LINE, self.knots[[0, -1]])
        inside = (start < x) & (x < end)
        return np.where(
            inside, self(np.where(inside, x, self.knots[1]))[0], np.where(x >= end, np.inf, -np.inf)
        )

    def inverse(self, z: np.ndarray) -> np.ndarray:
        """Return x."""
        knots, scales, levels, slopes = self._pieces()
        piece = np.searchsorted(levels, z)
        near = (piece - 1).clip(0)
        step = z - levels[near]
        x = knots[near] + scales[near] * step * scipy.special.exprel(slopes[piece] * step)
        return x.clip(*np.where(self.scales[[0, -1]] > 0, _LINE, self.knots[[0, -1]]))


def _length(distance: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return ∫dx/h over a distance in which h runs linearly from `first` to `last`."""
    return distance / (first * scipy.special.exprel(np.log(last) - np.log(first)))


def fit_transforms(columns: np.ndarray, supports: np.ndarray, count: int) -> list[MarginalTransform]:
    """Return a transform of `count` knots for each row of the (d, n) `columns`, given (d, 2) supports.

    With no knots they are linear, except close to an end of the support.
    """
    columns = np.reshape([*map(_within_reach, columns)], columns.shape)
    insides = [x[(start < x) & (x < end)] for x, (start, end) in zip(columns, supports, strict=True)]
    if not (count and insides) or any(len(x) < 2 or not np.ptp(x) for x in insides):
        return [_even(*given) for given in zip(columns, insides, supports, strict=True)]
    knots, guesses = map(np.array, zip(*(_knots(x, count) for x in insides), strict=True))
    columns = columns.clip(knots[:, :1], knots[:, -1:])
    scales = np.exp(_likeliest(columns, knots, guesses))
    for x, own, scale in zip(columns, knots, scales, strict=True):  # the fit leaves the unit of z free
        scale *= _closed(own, scale, x, _LINE)(x)[0].std()
    transforms = (_closed(*given) for given in zip(knots, scales, insides, supports, strict=True))
    return [
        one if np.ptp(one(inside)[0]) < 10 * _RESOLVED else _even(x, inside, support)
        for one, x, inside, support in zip(transforms, columns, insides, supports, strict=True)
    ]


def _within_reach(x: np.ndarray) -> np.ndarray:
    """Return x with far values, such as a fill value of 1e20, drawn in; ties count once."""
    middle, reach = np.median(np.unique(x)), _RESOLVED * _spread(x)
    return x.clip(middle - reach, middle + reach)


def _spread(x: np.ndarray) -> float:
    """Return the deviation of the bulk, which stray values and ties do not change."""
    return float(np.ptp(np.quantile(np.unique(x), [0.16, 0.84])) / 2)


def _even(x: np.ndarray, inside: np.ndarray, support: np.ndarray) -> MarginalTransform:
    scale = _spread(x) or min(np.ptp(support) / 4, max(abs(x[0]), 1))
    knots = np.clip([x.min() - scale, x.max() + scale], *support)
    return _closed(knots, np.full(2, scale), inside if len(inside) else knots.mean(keepdims=True), support)


def _eased(
    knots: np.ndarray, scales: np.ndarray, inside: np.ndarray, support: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return knots and scales that fall to 0 at an end of the support no faster than the data asks for.

    A scale that fell at once would pile a Gaussian's whole tail against the end. If the chance of a distance
    below t goes as tᵃ, the slope is about z/a; 1/a is Hill's estimate from the nearest values.
    """
    slopes = np.full(2, float(_TAIL))
    for side in np.flatnonzero(np.isfinite(support)):
        logs = np.log(np.sort(np.abs(inside - support[side]))[: 2 + int(len(inside) ** 0.5)].clip(1e-300))
        slopes[side] *= max(logs[-1] - logs.mean(), 1)
    middle = (knots[(len(knots) - 1) // 2] + knots[len(knots) // 2]) / 2
    low, high = support + scales[[0, -1]] / slopes * [1, -1]
    moved = np.unique(knots.clip(min(low, middle), max(high, middle)).clip(*np.nextafter(support, -_LINE)))
    limits = (slopes * np.abs(moved[:, None] - support)).min(axis=1)
    return moved, np.minimum(np.interp(moved, knots, scales), limits)


def _closed(
    knots: np.ndarray, scales: np.ndarray, inside: np.ndarray, support: np.ndarray
) -> MarginalTransform:
    """Return the transform continued to each end of the support, or far out where there is none.

    If h grows towards an open end, it first falls to a quarter of the data's range, and then grows again. The
    tail stays heavy, but no longer holds most of the variance of a few skewed rows.
    """
    knots, scales = _eased(knots, scales, inside, support)
    step = max(np.ptp(knots) / 4, np.spacing(abs(knots[0])))
    growths = (np.diff(scales) / np.diff(knots))[[0, -1]] * [-1, 1] if len(knots) > 1 else np.zeros(2)
    tails = []
    for side, outwards in ((0, -1), (-1, 1)):
        places, least = (
            knots[side] + outwards * step * np.array([1, 9]),
            min(scales[side], max(step, scales.min())),
        )
        tail = [places, [least, least + 8 * step * growths[side].clip(0, 1)]]
        tails.append(np.array([[support[side]], [0]] if np.isfinite(support[side]) else tail)[:, ::outwards])
    knots, scales = np.hstack([tails[0], [knots, scales], tails[1]])
    inner = ((knots[[0, -1]] + [inside.min(), inside.max()]) / 2).clip(*np.nextafter(support, -_LINE))
    return MarginalTransform(knots, scales, inner)


def _knots(x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return knots that spread over the bulk, the tails and the gaps, and log h for the normal scores."""
    values = np.unique(x)
    shares = mid_ranks(x, values)
    scores = scipy.special.ndtri(shares)
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    arc = sum(one / np.ptp(one) for one in (shares, scores, np.arcsinh((values - middle) / (high - low))))
    places = np.linspace(np.min(arc), np.max(arc), count)
    knots = np.interp(places, arc, values)
    widths = np.diff(knots).clip(1e-12 * (high - low))
    logs = np.pad(np.log(widths / np.diff(np.interp(places, arc, scores))), 1, "edge")
    return knots, (logs[1:] + logs[:-1]) / 2


def _likeliest(columns: np.ndarray, knots: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Return the (d, knots) log h that minimises ½ log det cov(z) + Σ mean log h, with a price on bends.

    That is the risk of the best Gaussian in z. A step costs O(n d²).
    """
    (dimension, rows), count = columns.shape, knots.shape[1]
    # The knots come first, as points at the end of their pieces: the sums of their lengths are their z.
    pieces = np.array([np.searchsorted(own[1:-1], x) for own, x in zip(knots, columns, strict=True)])
    pieces = np.c_[np.tile(np.arange(count - 1), (dimension, 1)), pieces]
    pieces += count * np.arange(dimension)[:, None]
    distances = np.c_[knots[:, 1:], columns] - knots.take(pieces)
    fractions = distances / (knots.take(pieces + 1) - knots.take(pieces)).clip(1e-300)
    own, data = np.s_[:, : count - 1], np.s_[:, count - 1 :]
    bends = np.diff(np.eye(count), 2, axis=0)
    price = bends.T @ bends / rows
    swell = 1 + np.eye(dimension) / rows  # one row's worth of independence keeps the scatter regular

    def summed(index: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(index.ravel(), values.ravel(), knots.size).reshape(knots.shape)

    def objective(parameters: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        logs = parameters[0]
        first = np.exp(logs).take(pieces)
        later = fractions * np.exp(logs).take(pieces + 1)
        scale = (1 - fractions) * first + later
        rise = np.log(scale / first)
        rise[np.abs(rise) < 1e-6] = 1e-6
        growth = np.expm1(rise)
        lengths = distances / first * rise / growth
        z = np.c_[np.zeros(dimension), lengths[own].cumsum(axis=1)].take(pieces[data]) + lengths[data]
        z -= z.mean(axis=1, keepdims=True)
        scatter = z @ z.T
        in_z = (np.linalg.inv(scatter * swell) * swell) @ z
        in_knots = summed(pieces[data], in_z)[:, :0:-1].cumsum(axis=1)[:, ::-1]
        in_scale = -np.c_[in_knots, in_z] * lengths
        in_local = in_scale * (1 + 1 / growth - 1 / rise)
        in_scale[data] += 1 / rows
        in_local[data] += 1 / rows
        in_later = in_local * later / scale
        gradient = summed(pieces, in_scale - in_later) + summed(pieces + 1, in_later) + logs @ price
        risk = np.linalg.slogdet(scatter * swell)[1] / 2 + np.log(scale[data]).sum() / rows
        return risk + (logs @ price * logs).sum() / 2, [gradient]

    risks: list[float] = []

    def stalled(_: int, risk: float, __: object) -> bool:
        risks.append(risk)
        return len(risks) > 4 and risks[-4] - risk < SETTLED * knots.size / rows

    with np.errstate(all="ignore"):  # the line search backs away from an overflow
        return minimise(objective, [guesses], LBFGS(), MOST_ITERATIONS, callback=stalled).parameters[0]
