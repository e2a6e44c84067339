"""Estimators that learn tensor models from samples."""

from exacttensor.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "LowRankClassifier": "classifier",
        "KarhunenLoeve": "karhunen_loeve",
        "TreeDensity": "density",
        "TreeRegressor": "regressor",
        "approximate": "black_box",
    },
)
