"""Fitting a mixture by expectation and maximisation.

scikit-learn's mixtures have neither categorical factors nor priors that learn their own weight.
"""

import numpy as np
import scipy

from exacttensor.learn.density.mixtures.gaussians import Coded, Coordinate, Gaussians, log_sum
from exacttensor.learn.density.mixtures.shrinkage import shrunk_covariances
from exacttensor.learn.growth.loss import MOST_ITERATIONS, NEGLIGIBLE
from exacttensor.learn.inputs.sampling import FEW_ROWS

_LEVELS = 128


class Clusters:
    """Starts with any number of components: Ward's hierarchy of some rows, whose nearest centre takes each row."""

    def __init__(self, rows: Coded, whitened: bool) -> None:
        white = (rows.z - rows.z.mean(axis=1, keepdims=True)) / rows.z.std(axis=1, keepdims=True).clip(1e-9)
        if whitened:
            variances, directions = np.linalg.eigh(white @ white.T / white.shape[1])
            white = (directions / np.sqrt(variances.clip(1e-8))).T @ white
        levels = rows.indicators.shape[1]  # many are projected at random, which nearly keeps distances
        corners = np.linalg.qr(np.random.default_rng(0).normal(size=(levels, min(levels, _LEVELS))))[0]
        self.points = np.c_[white.T, rows.indicators @ corners * 1.5 * np.sqrt(max(levels / _LEVELS, 1))]
        self._hierarchy = scipy.cluster.hierarchy.linkage(self.points[:FEW_ROWS], "ward")

    def memberships(self, count: int) -> np.ndarray:
        """Return a (components, n) matrix of zeros and ones, with at most `count` components."""
        members = _one_hot(scipy.cluster.hierarchy.fcluster(self._hierarchy, count, "maxclust"))
        centres = members @ self.points[: members.shape[1]] / members.sum(axis=1, keepdims=True)
        return _one_hot(scipy.cluster.vq.vq(self.points, centres, check_finite=False)[0])


def _one_hot(labels: np.ndarray) -> np.ndarray:
    return (labels == np.unique(labels)[:, None]).astype(float)


def fit_gaussians(name: str, columns: tuple[Coordinate, ...], rows: Coded, shares: np.ndarray) -> Gaussians:
    """Return the mixture reached from the (components, n) `shares` of the rows. A step costs O(n k d²)."""
    sizes = [len(column) for column in columns if isinstance(column, np.ndarray)]
    overall = (rows.indicators.sum(axis=0) + 0.5) / (shares.shape[1] + 0.5 * np.repeat(sizes, sizes))
    reached = -np.inf
    for _ in range(MOST_ITERATIONS):
        shares = shares[shares.sum(axis=1) > 0.5]
        counts = shares.sum(axis=1)
        means = shares @ rows.z.T / counts[:, None]
        scatters = np.zeros((*means.shape, means.shape[1]))
        for block, offsets in rows.centred(means):
            scatters += (offsets * shares[:, None, block]) @ offsets.swapaxes(1, 2)
        chances = (shares @ rows.indicators + overall) / (counts[:, None] + 1)  # the prior is worth one row
        covariances = shrunk_covariances(scatters, counts)
        model = Gaussians(name, columns, counts / counts.sum(), means, covariances, chances)
        if len(counts) == 1:
            break
        logs, shares = log_sum(model.log_terms(rows))
        if logs.mean() - reached < NEGLIGIBLE:
            break
        reached = logs.mean()
    return model
