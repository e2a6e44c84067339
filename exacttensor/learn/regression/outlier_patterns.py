"""Tests of whether some rows are scattered over the columns by chance, as errors are, or trace a feature of y."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import betainc, gammaincc

_CHANCE = 3e-3
_NEIGHBOURS, _MOST_SUSPECTS = 3, 200


def patterned(X: np.ndarray, far: np.ndarray) -> bool:
    """Say whether the flagged rows lie in a cluster, or along a slanting band."""
    if np.count_nonzero(far) < 3:
        return False
    ranks = _ranks(X)
    return min(_cluster_chance(ranks[far]), _band_chance(ranks, far)) < _CHANCE


def flanked(X: np.ndarray, far: np.ndarray, errors: np.ndarray) -> bool:
    """Say whether the rows nearest to the flagged ones have large errors too, as beside a ridge or a pole.

    By chance, minus the logarithm of the share of larger errors is exponential, and a sum of those is gamma.
    """
    ranks = _ranks(X)
    nearest = KDTree(ranks).query(ranks[far][:_MOST_SUSPECTS], _NEIGHBOURS + 1)[1][:, 1:]
    shares = _ranks(-np.abs(errors)[:, None])[np.unique(nearest)]
    return bool(gammaincc(len(shares), -np.log(shares).sum()) < _CHANCE)


def _ranks(X: np.ndarray) -> np.ndarray:
    """Return each value's place in its column, between 0 and 1. Ties are broken at random."""
    ranks, rng = np.empty(X.shape), np.random.default_rng(0)
    for column, places in zip(X.T, ranks.T, strict=True):
        places[np.lexsort((rng.random(len(X)), column))] = (np.arange(len(X)) + 0.5) / len(X)
    return ranks


def _cluster_chance(ranks: np.ndarray) -> float:
    """In each column, the shortest run that holds most of the rows has a beta law.

    The least of these probabilities finds a cluster in one column of many, and Fisher's sum one that is
    loose in each.
    """
    (count, d), ranks = ranks.shape, np.sort(ranks, axis=0)
    held = max(round(0.7 * count), 3)
    spans = (ranks[held - 1 :] - ranks[: count - held + 1]).min(axis=0)
    chances = np.clip((count - held + 1) * betainc(held - 1, count - held + 2, spans), 1e-300, 1)
    return float(min(d * chances.min(), gammaincc(d, -np.log(chances).sum())))


def _band_chance(ranks: np.ndarray, far: np.ndarray) -> float:
    """Compare the correlations among the flagged rows with those among all, by Fisher's transformation."""
    count, d = ranks[far].shape
    if count < 4 or d < 2:
        return 1.0
    own, usual = (np.arctanh(np.corrcoef(rows.T).clip(-0.999, 0.999)) for rows in (ranks[far], ranks))
    unshared = np.cosh(np.abs(own - usual).max()) ** -2  # 1 − r², which by chance has a beta law
    return float(d * (d - 1) / 2 * betainc(count / 2 - 1, 0.5, unshared))
