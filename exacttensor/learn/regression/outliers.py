"""Finding far rows, and setting aside gross errors in the targets without losing a peak, a jump or a skewed tail.

Rows are set aside only if a fit without them shows that they are few, far off, scattered over the inputs
as if by chance, beyond the fit that saw them, and harmful to the other rows.
"""

from collections.abc import Callable

import numpy as np

from exacttensor.learn.regression.outlier_patterns import flanked, patterned
from exacttensor.learn.regression.refits import Fit
from exacttensor.learn.regression.rows import Sample

_FEWEST_ROWS = 20
_MOST = 0.2
_ROUNDS = 3
_DEVIATIONS, _WILD, _HUGE = 5, 8, 30
_SLIPS, _FAR = 2, 2
_DOMINANT = 0.1
_NOISELESS, _FAILED = 1e-3, 300
"""Where the other rows have less error than the first, only an excess over the second marks a failed run."""


def far_rows(sample: Sample, fit: Fit) -> np.ndarray:
    """Flag the rows that a fit to all of them misses by far."""
    if not _spread(sample.y):
        return ~sample.kept
    far = _wild(sample.y, fit) | (_excess(sample, fit) > _FAR)
    return far if far.mean() <= _MOST else ~sample.kept


def dominant_rows(y: np.ndarray) -> np.ndarray:
    """Flag the rows that each hold so much of the variance that a larger sample would likely show more."""
    squares = ((y - y.mean()) / (np.ptp(y) or 1)) ** 2
    return squares > max(_DOMINANT, _DEVIATIONS**2 / len(y)) * squares.sum()


def _spread(y: np.ndarray) -> float:
    """Return the width of the middle targets; 0 if they are too few, or one value so that the rest is signal."""
    return float(np.ptp(np.quantile(y, [_MOST, 1 - _MOST]))) if len(y) >= _FEWEST_ROWS else 0


def _wild(y: np.ndarray, fit: Fit) -> np.ndarray:
    return np.minimum(np.abs(y - np.median(y)), 3 * np.abs(fit.errors)) > _WILD * _spread(y)


def _excess(sample: Sample, fit: Fit) -> np.ndarray:
    """Return each error over the largest that is usual, small beside y's spread, or like the prediction."""
    errors = fit.errors - np.median(fit.errors)  # one-sided outliers shift the whole fit
    predictions = sample.y - errors
    usual = _DEVIATIONS * 1.48 * np.median(np.abs(errors * sample.roots)) / sample.roots
    local = np.abs(predictions - np.median(predictions))
    return np.abs(errors) / np.maximum(np.maximum(usual, local), _spread(sample.y) / 2)


def without_outliers(
    fit_to: Callable[[np.ndarray], Fit], sample: Sample
) -> tuple[Fit, np.ndarray, np.ndarray]:
    """Return a fit, flags for the rows that it kept, and for those that it kept though they may be failed runs.

    `fit_to(flags)` has errors for every row.
    """
    X, y, roots, everything = sample.X, sample.y, sample.roots, sample.kept
    plain = fit = fit_to(everything)
    if not _spread(y):
        return plain, everything, ~everything
    # Wild values wreck the first fit, so its errors tell nothing; they are the first suspects, unless it holds.
    kept, wild = everything, _wild(y, plain)
    if 0 < wild.mean() <= _MOST:
        fit, kept = fit_to(~wild), ~wild
    for _ in range(_ROUNDS):
        far, squares = _excess(sample, fit) > 1, (fit.errors * roots / np.abs(y).max()) ** 2
        # Another fit is worth its time if a row comes back, or the new suspects hold much of the error.
        worth = (~far & ~kept).any() or squares[far & kept].sum() > squares[~far & kept].sum() / 2
        if not worth or far.mean() > _MOST or patterned(X, far):
            break
        fit, kept = fit_to(~far) if far.any() else plain, ~far
    if kept.all():
        return plain, everything, ~everything
    # Failing all suspects, try those that stand out of a skewed tail, and then out of a peak as well.
    sizes = _excess(sample, fit)
    groups = [~kept] * _apart(fit.errors[~kept], sizes) + [
        sizes > _HUGE,
        sizes > _HUGE * np.median(sizes[~kept]),
    ]
    # A simulator makes no slips of the pen, so more than a few of its jumps are its own.
    if noiseless := fit.unexplained < _NOISELESS and np.count_nonzero(~kept) > _SLIPS:
        groups = [far & (sizes > _FAILED) for far in groups]
    for far in groups:
        if 0 < far.mean() <= _MOST and not patterned(X, far):
            final = fit if (far != kept).all() else fit_to(~far)
            if _gross(final.errors, plain.errors, ~far) and not flanked(X, far, final.errors * roots):
                return final, ~far, ~everything
    return plain, everything, ~kept & (noiseless | (sizes > _FAILED))


def _apart(aside: np.ndarray, excess: np.ndarray) -> bool:
    """Say whether setting rows aside spares the mean. A one-sided tail with no gap before it is part of it."""
    balanced = abs(aside.sum()) < 2 * np.hypot.reduce(aside) and abs(np.sign(aside).mean()) < 0.5
    return bool(
        balanced or np.count_nonzero(excess > 2) > 2 * np.count_nonzero((excess > 0.7) & (excess <= 2))
    )


def _gross(errors: np.ndarray, plain: np.ndarray, kept: np.ndarray) -> bool:
    """Say whether the `plain` fit, which saw all rows, missed those set aside too, and did worse on the rest."""
    unforeseen = np.median(np.abs(plain[~kept]) - 0.6 * np.abs(errors[~kept])) > 0
    return bool(unforeseen and np.hypot.reduce(errors[kept]) < 0.9 * np.hypot.reduce(plain[kept]))
