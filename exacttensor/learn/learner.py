"""A model that is fitted to rows, and saved as data: its parameters, its feature names and what it learned.

A learner holds all the mathematics and knows no scikit-learn, whose import takes longer than a small fit.
The commands use learners, since the table reader has checked their rows. `estimators` makes the public classes.
"""

from copy import deepcopy
from inspect import signature
from typing import Any, Self

import numpy as np

from exacttensor.bases.catalogue import basis_from_record
from exacttensor.errors import MismatchError
from exacttensor.learn.inputs.columns import coded, find_labels
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors.tree import DimensionTree


class Learner(Saveable):
    """A subclass gives `kind`, `_fitted_record` and `_restore`, and keeps each parameter under its name."""

    def _validated(self, X: Any, *y: Any, reset: bool = True, **checks: Any) -> Any:
        """Return X, or X and y, as arrays; `reset` notes the features. Only an estimator makes the `checks`."""
        if reset:
            self.n_features_in_: int = X.shape[1]
            if hasattr(X, "columns"):
                self.feature_names_in_ = np.array(X.columns, object)
        rows = np.asarray(X, float)
        return (rows, np.asarray(*y)) if y else rows

    def _training_rows(self, X: Any, *y: Any, **checks: Any) -> Any:
        """Return X, or X and y, as arrays with codes in the place of text, and note the columns' `labels_`."""
        labels = find_labels(X)
        arrays = self._validated(coded(X, labels), *y, **checks)
        self.labels_: list[list[str] | None] = labels or [None] * self.n_features_in_
        return arrays

    def _new_rows(self, X: Any, dtype: Any = np.float64, **checks: Any) -> np.ndarray:
        """Return rows for the fitted model, coded as its training rows were."""
        self._check_fitted()
        return self._validated(coded(X, self.labels_), dtype=dtype, reset=False, **checks)

    def _check_fitted(self, attribute: str | None = None) -> None:
        """In an estimator, raise scikit-learn's error unless `fit` has set this attribute."""

    def _fitted_record(self) -> Record:
        """Return what `fit` learned, beyond the number and the names of the features."""
        raise NotImplementedError

    def _restore(self, record: Record) -> None:
        """Set the fitted attributes from `_fitted_record`."""
        raise NotImplementedError

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def unfitted(self) -> Self:
        """Return a new learner with copies of the parameters."""
        return type(self)(**deepcopy(self._parameters()))

    def variable_names(self) -> list[str]:
        """Return the names of the variables: x0, x1, … after a fit to an array."""
        return list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))

    def to_record(self) -> Record:
        self._check_fitted()
        names = getattr(self, "feature_names_in_", None)
        return {
            "parameters": {name: _plain(value) for name, value in self._parameters().items()},
            "feature_count": self.n_features_in_,
            "feature_names": _plain(names),
            "fitted": self._fitted_record(),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        learner = cls(**{name: _revived(value) for name, value in record["parameters"].items()})
        learner.n_features_in_ = int(record["feature_count"])
        if record["feature_names"] is not None:
            if [type(name) for name in record["feature_names"]].count(str) != learner.n_features_in_:
                raise MismatchError("the features do not have one name each")
            learner.feature_names_in_ = np.array(record["feature_names"], object)
        learner._restore(record["fitted"])
        return learner


def _plain(value: Any) -> Any:
    """Return a parameter as JSON data that means the same to `fit`. A generator's state is not kept."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if hasattr(value, "to_record"):  # an interval, a basis or a tree
        return value.to_record()
    if isinstance(value, dict):
        return {"items": [_plain(item) for item in value.items()]}
    if isinstance(value, type):
        return np.dtype(value).name
    if callable(value):
        return f"<the function {getattr(value, '__name__', 'of a user')}, which is not saved>"
    return list(map(_plain, value)) if np.iterable(value) else str(value)


def _revived(value: Any) -> Any:
    """Invert `_plain`, whose mappings are trees, bases and dictionaries."""
    if isinstance(value, list):
        return list(map(_revived, value))
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return dict(_revived(value["items"]))
    return basis_from_record(value) if "family" in value else DimensionTree.from_record(value)
