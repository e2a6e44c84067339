"""`LowRankClassifier`: the multi-output model with softmax loss, as a scikit-learn estimator."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from exacttensor.arithmetic.scaled import Scaled
from exacttensor.errors import InputError, MismatchError
from exacttensor.learn.feature_box import SURVEYED_ROWS, FeatureBox
from exacttensor.learn.minibatch import Training, train
from exacttensor.learn.multi_output import MultiOutputModel, log_softmax
from exacttensor.learn.saved_estimator import SavedEstimator
from exacttensor.learn.search_space import generator
from exacttensor.storage.archive import Record
from exacttensor.tensors.arguments import whole

MAX_DEGREE = 32
MAX_WIDTH = 128
MAX_RANK = 10_000


class LowRankClassifier(ClassifierMixin, SavedEstimator):
    """Class probabilities softmax(u(x)), with uₗ(x) = Σᵢ wᵢₗ Πⱼ φᵢⱼ(xⱼ): a sum of `rank` products.

    Parameters
    ----------
    rank : the number of products.
    factors : "polynomial", or "network" for a tensor neural network, with one tanh network a feature.
    degree : of polynomial factors. None is 3 up to 8 features, 2 up to 32, and 1 beyond.
    hidden : the widths of the hidden layers of network factors.
    domain : (start, end), or one such pair (or None) for each feature. None is the range of the training
        data, less any far outliers. A new value outside it counts as its nearest end.
    epochs : passes over the data. None makes about 1,400 steps, in 10 to 200 passes.
    batch_size : the most rows in one step.
    learning_rate : the peak of Adam's one-cycle schedule.
    noise : the deviation of the noise that training adds to a feature, as a share of its domain.
        None is 0 for sparse data, and otherwise follows the distance between neighbouring rows.
    dropout : the chance, rounded down to a multiple of 1/256, that training replaces a feature's factor
        by one. None is 0.1 for sparse data with over 32 features, and otherwise 0.
    label_smoothing : the share of a label that training spreads over all classes. One factor on u,
        fitted at the end, takes it out of the probabilities again.
    alpha : the weight of ½‖w‖² + ½‖a‖², with a the factors' coefficients, against the summed loss.
    dtype : "float32" or "float64", for training. Predictions are computed in float64.
    random_state : a seed, a generator or None.
    verbose : whether to draw a progress bar on a terminal.

    Attributes
    ----------
    classes_ : the labels, in the order of the columns of `predict_proba`.
    model_ : the fitted `MultiOutputModel`.
    loss_curve_ : the mean training loss of each epoch.
    """

    kind: ClassVar[str] = "low-rank-classifier"

    def __init__(
        self,
        rank: int = 64,
        *,
        factors: str = "polynomial",
        degree: int | None = None,
        hidden: tuple[int, ...] = (4,),
        domain: Any = None,
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.03,
        noise: float | None = None,
        dropout: float | None = None,
        label_smoothing: float = 0.1,
        alpha: float = 0.1,
        dtype: str = "float32",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.rank = rank
        self.factors = factors
        self.degree = degree
        self.hidden = hidden
        self.domain = domain
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.noise = noise
        self.dropout = dropout
        self.label_smoothing = label_smoothing
        self.alpha = alpha
        self.dtype = dtype
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows X of shape (n, d) and their n labels, which may be text."""
        X, y = validate_data(self, X, y, dtype="numeric")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y holds one class, {classes[0]}; a classifier needs two or more")
        if self.dtype not in ("float32", "float64", np.float32, np.float64):
            raise InputError(f"dtype must be 'float32' or 'float64', not {self.dtype!r}")
        widths, rank = self._widths(X.shape[1]), whole(self.rank, "rank", 1, MAX_RANK)
        rng = generator(self.random_state)
        survey = X[rng.permutation(len(X))[:SURVEYED_ROWS]]
        box = FeatureBox.around(X, survey, self.domain)
        training = self._training(len(X), box, survey)
        start = MultiOutputModel.start(box, survey, widths, rank, len(classes), rng)
        self.model_, self.loss_curve_ = train(start.astype(np.dtype(self.dtype)), X, labels, training, rng)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label of each row."""
        mantissas, _ = self._outputs(X)
        return self.classes_[mantissas.argmax(axis=1)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the (n, classes) logarithms of the probabilities."""
        mantissas, exponents = self._outputs(X)
        with np.errstate(over="ignore"):  # −inf is then right to the last bit of the probability
            return log_softmax(np.ldexp(mantissas - mantissas.max(axis=1, keepdims=True), exponents))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the (n, classes) probabilities."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return u(x), of shape (n, classes); for two classes, u₁ − u₀. Past float64, raise `RangeError`."""
        mantissas, exponents = self._outputs(X)
        if len(self.classes_) == 2:
            return Scaled(mantissas[:, 1] - mantissas[:, 0], exponents[:, 0]).to_float()
        return Scaled(mantissas, exponents).to_float()

    def _outputs(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "model_")
        return self.model_.outputs(validate_data(self, X, dtype="numeric", reset=False))

    def _widths(self, dimension: int) -> tuple[int, ...]:
        if self.factors == "network":
            hidden = list(self.hidden) if np.iterable(self.hidden) else [self.hidden]
            whole(len(hidden), "the number of hidden layers", 1, 16)
            return (1, *(whole(width, "a width in hidden", 1, MAX_WIDTH) for width in hidden))
        if self.factors != "polynomial":
            raise InputError(f"factors must be 'polynomial' or 'network', not {self.factors!r}")
        if self.degree is None:
            return (3 if dimension <= 8 else 2 if dimension <= 32 else 1,)
        return (whole(self.degree, "degree", 1, MAX_DEGREE),)

    def _training(self, count: int, box: FeatureBox, survey: np.ndarray) -> Training:
        batch_size = whole(self.batch_size, "batch_size", 1)
        epochs, noise, dropout = self.epochs, self.noise, self.dropout
        if epochs is None:
            epochs = min(max(1400 // math.ceil(count / batch_size), 10), 200)
        if noise is None:
            noise = 0 if box.sparse else box.blur(survey)
        if dropout is None:
            dropout = 0.1 if box.sparse and len(box.anchor) > 32 else 0
        if self.learning_rate == 0:
            raise InputError("learning_rate must be positive, not 0")
        return Training(
            whole(epochs, "epochs", 1),
            batch_size,
            _below(self.learning_rate, "learning_rate", math.inf),
            _below(noise, "noise", 1),
            _below(dropout, "dropout", 1),
            _below(self.label_smoothing, "label_smoothing", 1),
            _below(self.alpha, "alpha", math.inf),
            bool(self.verbose),
        )

    def _fitted_record(self) -> Record:
        return {
            "model": self.model_.to_record(),
            "classes": self.classes_.tolist() if self.classes_.dtype.kind in "OU" else self.classes_,
            "objects": self.classes_.dtype == object,
            "loss_curve": self.loss_curve_,
        }

    def _restore(self, record: Record) -> None:
        self.model_ = MultiOutputModel.from_record(record["model"])
        self.classes_ = np.array(record["classes"], object if record["objects"] else None)
        self.loss_curve_ = record["loss_curve"]
        if self.model_.outputs(np.zeros((1, self.n_features_in_)))[0].shape != (1, *self.classes_.shape):
            raise MismatchError("the model's outputs are not its classes")


def _below(value: Any, name: str, limit: float) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < limit):
        raise InputError(f"{name} must be a number in [0, {limit}), not {value!r}")
    return float(value)
