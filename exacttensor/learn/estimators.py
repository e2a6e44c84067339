"""The learners as scikit-learn estimators."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from exacttensor.learn.classification.estimator import Classifier
from exacttensor.learn.curves import Curves
from exacttensor.learn.density.estimator import Density
from exacttensor.learn.learner import Learner
from exacttensor.learn.regression.estimator import Regressor


class SavedEstimator(BaseEstimator, Learner):
    """A learner that takes whatever scikit-learn takes as data, and checks it."""

    def _validated(self, X: Any, *y: Any, reset: bool = True, **checks: Any) -> Any:
        return validate_data(self, X, *y, reset=reset, **checks)

    def _check_fitted(self, attribute: str | None = None) -> None:
        check_is_fitted(self, attribute)


class LowRankClassifier(ClassifierMixin, SavedEstimator, Classifier):
    __doc__ = Classifier.__doc__

    def _validated(self, X: Any, *y: Any, reset: bool = True, **checks: Any) -> Any:
        arrays = super()._validated(X, *y, reset=reset, **checks)
        if y:
            check_classification_targets(arrays[1])
        return arrays


class TreeDensity(Density, DensityMixin, SavedEstimator):
    __doc__ = Density.__doc__


class TreeRegressor(RegressorMixin, SavedEstimator, Regressor):
    __doc__ = Regressor.__doc__


class KarhunenLoeve(TransformerMixin, SavedEstimator, Curves):
    __doc__ = Curves.__doc__
    _density_class = TreeDensity
