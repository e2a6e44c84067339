"""Reading a regression's rows and columns: weights, replicates, categories and domains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exacttensor.bases.interval import Interval
from exacttensor.checks import as_list, row_weights
from exacttensor.errors import InputError, LimitError, MismatchError
from exacttensor.learn.inputs.categories import Categories
from exacttensor.learn.inputs.columns import Labels, checked_levels, position_of
from exacttensor.learn.inputs.polynomials import Column

MAX_VALUE = 1e300
_LIGHTEST = 1e-30
_SPARSENESS = 10
_FEW_CODES = 5


@dataclass(frozen=True)
class Sample:
    """Rows, their values, the square roots of their weights, and flags for those to be fitted."""

    X: np.ndarray
    y: np.ndarray
    roots: np.ndarray
    kept: np.ndarray
    groups: np.ndarray | None = None
    """For each row, the number of its group of replicates; None if every row stands alone."""

    def merged(self) -> tuple["Sample", np.ndarray]:
        """Return one row for each group, with the mean and total weight of its kept rows, and each row's place."""
        if (groups := self.groups) is None:
            return self, np.arange(len(self.y))
        kept = np.bincount(groups, self.kept) > 0
        weights = self.roots**2 * (self.kept | ~kept[groups])
        totals = np.bincount(groups, weights)
        X, y = np.empty((len(kept), self.X.shape[1])), np.empty(len(kept))
        order = np.argsort(self.kept, kind="stable")  # a kept row comes last, and equal values stay exact
        X[groups], y[groups[order]] = self.X, self.y[order]
        y += np.bincount(groups, weights / totals[groups] * (self.y - y[groups]))
        return Sample(X, y, np.sqrt(_capped(totals)), kept), groups


def _replicates(X: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Number the distinct points, since replicates would vouch for each other when one is held out.

    Rows stay apart if the columns have so few values that a new row is likely to repeat a point too. So they
    do in a design of two levels, where their scatter is what tells effects from noise.
    """
    if len(np.unique(y)) == len(np.unique(X[:, 0])) == len(y):
        return None
    rows = np.ascontiguousarray(X + 0.0).view(f"V{X.itemsize * X.shape[1]}").ravel()  # −0 is 0
    _, first, groups = np.unique(rows, return_index=True, return_inverse=True)
    levels, copies = [len(np.unique(x)) for x in X.T], (y == y[first][groups]).all()
    sparse = np.log(levels).sum() > np.log(_SPARSENESS * len(first))
    return groups if sparse and (copies or max(levels) > 2) else None


def _capped(weights: np.ndarray) -> np.ndarray:
    """A few rows that outweigh all others would alone judge every model."""
    weights = np.minimum(weights, 100 * np.sort(weights)[-10:][0])
    return weights / weights.max()


def weighted_rows(X: np.ndarray, y: np.ndarray, weights: Any) -> tuple[Sample, np.ndarray]:
    """Return the rows whose weight is not zero, and their numbers."""
    if max(np.abs(X).max(), np.abs(y).max()) > MAX_VALUE:
        raise LimitError(f"a value in X or y is at most {MAX_VALUE:g} in size")
    weights = row_weights(weights, len(y))
    used = np.flatnonzero(weights > _LIGHTEST * weights.max())
    if len(used) < len(y):
        X, y, weights = X[used], y[used], weights[used]
    return Sample(
        X, y, np.sqrt(_capped(weights / weights.max())), np.ones(len(y), bool), _replicates(X, y)
    ), used


def one_at_a_time(X: np.ndarray) -> bool:
    """Say whether several columns vary, but never two of them in one row."""
    moved = np.zeros(len(X), int)
    varying = 0
    for x in X.T:
        values, counts = np.unique(x, return_counts=True)
        moved += x != values[counts.argmax()]
        varying += len(values) > 1
        if moved.max() > 1:
            return False
    return varying > 1


def categorical_flags(data: Any, labels: Labels, declared: Any, names: Sequence[str]) -> list[bool]:
    """Flag the columns that hold text, have pandas's categorical type, or are `declared`, also by a mask."""
    listed = [] if declared is None else as_list(declared)
    listed = [declared] if listed is None else listed
    if any(isinstance(one, bool | np.bool_) for one in listed):
        if len(listed) != len(names):
            raise MismatchError(f"categorical has {len(listed)} flags, but there are {len(names)} columns")
        listed = list(np.flatnonzero(listed))
    chosen = {position_of(one, names) for one in listed}
    if hasattr(data, "iloc"):
        chosen |= {j for j, kind in enumerate(data.dtypes) if kind.name == "category"}
    for j, texts in enumerate(labels):
        if texts and j not in chosen:
            _refuse_numbers(texts, names[j])
    return [bool(texts) or j in chosen for j, texts in enumerate(labels)]


def _refuse_numbers(texts: list[str], name: str) -> None:
    """Raise if most labels are numbers: one cell such as "<0.1" makes pandas read measurements as text."""
    import pandas as pd

    words = np.isnan(pd.to_numeric([text.replace(",", ".") for text in texts], errors="coerce"))
    if np.count_nonzero(~words) > max(len(texts) / 2, _FEW_CODES):
        example = texts[words.argmax()]
        raise InputError(
            f"{name!r} holds numbers as text, such as {example!r}; convert it, or name it in categorical"
        )


def read_columns(
    X: np.ndarray,
    names: Sequence[str],
    nominal: Sequence[bool],
    domains: Sequence[Interval | None],
    degrees: Sequence[int],
    adaptive: bool,
) -> list[Column | Categories]:
    """Describe each column of X. A category has no domain or degree."""
    columns: list[Column | Categories] = []
    for x, name, flag, domain, degree in zip(X.T, names, nominal, domains, degrees, strict=True):
        if flag:
            columns.append(Categories(checked_levels(np.unique(x), name)))
        else:
            columns.append(Column.of(x, domain, degree, adaptive, name))
    return columns
