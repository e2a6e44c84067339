"""Estimators that learn tensor models from samples."""

from exacttensor.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "LowRankClassifier": "estimators",
        "KarhunenLoeve": "estimators",
        "TreeDensity": "estimators",
        "TreeRegressor": "estimators",
        "approximate": "exacttensor.functions.black_box.approximate",
    },
)
