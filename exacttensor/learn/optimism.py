"""How much leave-one-out flatters a regression whose prior was tuned on the same few rows."""

from collections.abc import Sequence

import numpy as np

from exacttensor.learn.prior import evidence_prior

_FOLDS = 6
_MOST_ROWS, _ROWS_PER_VARIABLE = 200, 8
_EXACT = 1e-10


def corrected_risk(risk: float, features: Sequence[np.ndarray], targets: np.ndarray) -> float:
    """Return a leave-one-out `risk`, raised by the share that tuning the prior hides.

    The prior's own mean is cheap, so it is scored both ways: by leave-one-out under the prior of all rows,
    and by cross-validation that tunes a prior in each fold. The result never passes the latter score.
    """
    count = len(targets)
    if risk < _EXACT or not 3 <= count <= min(_MOST_ROWS, _ROWS_PER_VARIABLE * len(features)):
        return risk

    def misses(tuning: np.ndarray) -> np.ndarray:
        """Return each row's leave-one-out residual, under the prior of the rows `tuning`."""
        prior = evidence_prior([feature[tuning] for feature in features], targets[tuning])
        inverse = np.linalg.inv(prior.covariance(features))
        return inverse @ (targets - prior.mean) / inverse.diagonal()

    folds = np.arange(count) % _FOLDS
    honest = np.concatenate([misses(folds != k)[folds == k] for k in np.unique(folds)])
    hopeful, checked = np.mean(misses(folds >= 0) ** 2), np.mean(honest**2)
    return float(max(risk, min(risk * checked / (hopeful or 1.0), checked)))
