"""Saving a fitted scikit-learn estimator as data: its parameters, its feature names and what it learned."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from exacttensor.bases.interval import Interval
from exacttensor.errors import MismatchError
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors.tree import DimensionTree


class SavedEstimator(BaseEstimator, Saveable):
    """An estimator whose subclass gives `kind`, `_fitted_record` and `_restore`."""

    def _fitted_record(self) -> Record:
        """Return what `fit` learned, beyond the number and the names of the features."""
        raise NotImplementedError

    def _restore(self, record: Record) -> None:
        """Set the fitted attributes from `_fitted_record`."""
        raise NotImplementedError

    def variable_names(self) -> list[str]:
        """Return the names of the variables: x0, x1, … after a fit to an array."""
        return list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))

    def to_record(self) -> Record:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return {
            "parameters": {name: _plain(value) for name, value in self.get_params().items()},
            "feature_count": self.n_features_in_,
            "feature_names": _plain(names),
            "fitted": self._fitted_record(),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        estimator = cls(**{name: _revived(value) for name, value in record["parameters"].items()})
        estimator.n_features_in_ = int(record["feature_count"])
        if record["feature_names"] is not None:
            if [type(name) for name in record["feature_names"]].count(str) != estimator.n_features_in_:
                raise MismatchError("the features do not have one name each")
            estimator.feature_names_in_ = np.array(record["feature_names"], object)
        estimator._restore(record["fitted"])
        return estimator


def _plain(value: Any) -> Any:
    """Return a parameter as JSON data that means the same to `fit`. A generator's state is not kept."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if isinstance(value, Interval):
        return value.to_record()
    if isinstance(value, DimensionTree):
        return value.to_record()
    if isinstance(value, dict):
        return {"items": [_plain(item) for item in value.items()]}
    if isinstance(value, type):
        return np.dtype(value).name
    return list(map(_plain, value)) if np.iterable(value) else str(value)


def _revived(value: Any) -> Any:
    """Invert `_plain`, whose mappings are trees and dictionaries."""
    if not isinstance(value, dict):
        return value
    return dict(value["items"]) if "items" in value else DimensionTree.from_record(value)
