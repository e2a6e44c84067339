"""The learner behind `LowRankClassifier`: the multi-output model with softmax loss."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from numbers import Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.checks import Seed, generator, one_of, positive, whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.learn.classification.feature_box import FeatureBox
from exacttensor.learn.classification.labelled_rows import LabelledRows
from exacttensor.learn.classification.linear_blend import is_moderate, pooled
from exacttensor.learn.classification.model import MultiOutputModel
from exacttensor.learn.classification.one_hot import OneHot
from exacttensor.learn.classification.training import Training, train
from exacttensor.learn.classification.tuning import LEAST_ROWS, USUAL_STEPS, Choice, best_choice
from exacttensor.learn.inputs.columns import categorical_flags
from exacttensor.learn.inputs.sampling import FEW_ROWS
from exacttensor.learn.inputs.settings import ColumnChoice, Domains
from exacttensor.learn.learner import Learner
from exacttensor.storage.archive import Record

MAX_DEGREE = 32
MAX_WIDTH = 128
MAX_RANK = 10_000
_TRIED_DEGREE, _TRIED_COEFFICIENTS = 15, 2048
_FEW_FEATURES = 16
"""So few seldom repeat each other. They get no dropout, and noise has to beat sparsity in a pilot run."""


@dataclass(eq=False, repr=False)
class Classifier(Learner):
    """Class probabilities softmax(u(x)), with uₗ(x) = Σᵢ wᵢₗ Πⱼ φᵢⱼ(xⱼ): a sum of `rank` products.

    Parameters
    ----------
    rank : the number of products.
    factors : "polynomial", or "network" for a tensor neural network, with one tanh network a feature.
    degree : of polynomial factors. None starts at 3 up to 8 features, 2 up to 32, and 1 beyond, and
        rises for as long as pilot runs gain by it.
    hidden : the widths of the hidden layers of network factors.
    domain : (start, end), or a list or {name: pair} with one for each feature. None is the range of the training
        data, less any far outliers, on a logarithmic scale if the feature is skewed or heavy-tailed. A new
        value outside it counts as its nearest end.
    categorical : names or positions of columns whose numbers are codes. Text and pandas categories always are.
    epochs : passes over the data. None makes about 1,400 steps, in 10 to 200 passes.
    batch_size : the most rows in one step.
    learning_rate : the peak of Adam's one-cycle schedule.
    noise : the deviation of the noise that training adds to a feature, as a share of its domain.
    dropout : the chance, rounded down to a multiple of 1/256, that training replaces a factor by one.
    sparsity : the weight, over √n, of the sum over features of the norm of their coefficients, which
        switches idle features off. Where any of these three is None, short pilot runs choose it.
    label_smoothing : the share of a label that training spreads over all classes, less if one is rare.
        One factor on u, fitted at the end, takes it out of the probabilities again.
    alpha : the weight of ½‖w‖² + ½‖a‖², with a the factors' coefficients, against the summed loss.
    linear : whether to add a logistic regression to u. Held-out rows then set the share of each, which also
        calibrates the probabilities. Large data has the products alone.
    class_weight : None, "balanced", or a positive factor for some labels. It multiplies the class's odds.
    dtype : "float32" or "float64", for training. Predictions are computed in float64.
    random_state : a seed, a generator or None.
    verbose : whether to draw a progress bar on a terminal.

    Attributes
    ----------
    classes_ : the labels, in the order of the columns of `predict_proba`.
    labels_ : for each column of text, its labels in the order of their codes; None for the others.
    one_hot_ : the levels of each category, which the model has as a feature each.
    model_ : the fitted `MultiOutputModel`.
    loss_curve_ : the mean training loss of each epoch.
    training_ : the settings that training used, with every None filled in.
    """

    kind: ClassVar[str] = "low-rank-classifier"

    rank: int = 128
    _: KW_ONLY
    factors: str = "polynomial"
    degree: int | None = None
    hidden: tuple[int, ...] = (4,)
    domain: Domains = None
    categorical: ColumnChoice = None
    epochs: int | None = None
    batch_size: int = 128
    learning_rate: float = 0.03
    noise: float | None = None
    dropout: float | None = None
    sparsity: float | None = None
    label_smoothing: float = 0.1
    alpha: float = 0.1
    linear: bool = True
    class_weight: str | Mapping[str, float] | Mapping[int, float] | None = None
    dtype: str = "float32"
    random_state: Seed = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from rows X (n, d) and their n labels, which may be text. Only the ratios of weights matter."""
        points, labels = self._training_rows(X, y, dtype="numeric")
        rows = LabelledRows.of(points, labels, sample_weight)
        names = self.variable_names()
        self.one_hot_ = OneHot.of(rows.X, categorical_flags(X, self.labels_, self.categorical, names), names)
        if is_moderate(rows, self.one_hot_.width):
            rows = rows.without_copies()
        rows = replace(rows, X=self.one_hot_.features(rows.X, names)).normalised()
        X, classes, odds = rows.X, rows.classes, self._log_class_weights(rows)
        if self.dtype not in ("float32", "float64", np.float32, np.float64):
            raise InputError(f"dtype must be 'float32' or 'float64', not {self.dtype!r}")
        rank, rng = whole(self.rank, "rank", 1, MAX_RANK), generator(self.random_state)
        survey = X[rng.permutation(len(X))[:FEW_ROWS]]
        domains, origins = self.one_hot_.domains(self.domain, names), self.one_hot_.origins(names)
        box = FeatureBox.around(X, survey, domains, origins)
        boxes = [each for each in (box.warped(X, survey, domains, origins), box) if each is not None]
        widths, trainings = self._widths(survey), [self._trainings(len(X), each, survey) for each in boxes]

        @cache
        def start_of(box: int, degree: int) -> MultiOutputModel:
            start = MultiOutputModel.start(boxes[box], survey, widths[degree], rank, len(classes), rng)
            return start.astype(np.dtype(self.dtype))

        def run_of(choice: Choice) -> tuple[MultiOutputModel, Training]:
            return start_of(choice.box, choice.degree), trainings[choice.box][choice.regulariser]

        counts = len(boxes), len(widths), min(map(len, trainings))
        start, self.training_ = run_of(best_choice(run_of, counts, rows, rng))
        model, self.loss_curve_ = train(start, rows, self.training_, rng)
        if self.linear and is_moderate(rows, X.shape[1]):
            model = pooled(model, start, self.training_, boxes, rows, rng)
        self.model_, self.classes_ = replace(model, offsets=model.offsets + odds), classes
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable label of each row."""
        rows = self._rows(X)
        mantissas, _ = self.model_.outputs(rows)
        return self.classes_[mantissas.argmax(axis=1)]

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the (n, classes) logarithms of the probabilities."""
        rows = self._rows(X)
        return self.model_.log_probabilities(rows)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the (n, classes) probabilities."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return u(x), of shape (n, classes); for two classes, u₁ − u₀. Past float64, raise `RangeError`."""
        rows = self._rows(X)
        mantissas, exponents = self.model_.outputs(rows)
        if len(self.classes_) == 2:
            return Scaled(mantissas[:, 1] - mantissas[:, 0], exponents[:, 0]).to_float()
        return Scaled(mantissas, exponents).to_float()

    def _rows(self, X: ArrayLike) -> np.ndarray:
        self._check_fitted("model_")
        rows = self._new_rows(X, "numeric")
        return self.one_hot_.features(rows, self.variable_names())

    def _log_class_weights(self, rows: LabelledRows) -> np.ndarray:
        """Return what `class_weight` adds to u. A weighted loss has the same optimum, and more variance."""
        if isinstance(self.class_weight, str):
            one_of(self.class_weight, "class_weight", ("balanced",))
            return -np.log(rows.shares())
        given, labels = {} if self.class_weight is None else self.class_weight, rows.classes.tolist()
        if not isinstance(given, Mapping) or not all(
            isinstance(w, Real) and 0 < float(w) < math.inf for w in given.values()
        ):
            raise InputError(
                f"class_weight must be 'balanced' or map labels to positive numbers, not {given!r}"
            )
        # A fold may lack a class, so a spare label is taken for a slip only where a class has no weight.
        if (spare := given.keys() - labels) and labels - given.keys():
            raise InputError(f"class_weight names {min(spare, key=str)!r}, which is no label in y")
        return np.log([float(given.get(label, 1)) for label in labels])

    def _widths(self, survey: np.ndarray) -> list[tuple[int, ...]]:
        """Return the shapes of a factor to choose from, the smallest first."""
        if one_of(self.factors, "factors", ("polynomial", "network")) == "network":
            hidden = list(self.hidden) if np.iterable(self.hidden) else [self.hidden]
            whole(len(hidden), "the number of hidden layers", 1, 16)
            return [(1, *(whole(width, "a width in hidden", 1, MAX_WIDTH) for width in hidden))]
        if self.degree is not None:
            return [(whole(self.degree, "degree", 1, MAX_DEGREE),)]
        dimension = survey.shape[1]
        degrees = [3 if dimension <= 8 else 2 if dimension <= 32 else 1]
        highest = min(_TRIED_DEGREE, _TRIED_COEFFICIENTS // dimension)
        while 2 * degrees[-1] < highest and any(len(np.unique(x)) > degrees[-1] + 1 for x in survey.T):
            degrees.append(2 * degrees[-1] + 1)
        return [(degree,) for degree in degrees]

    def _trainings(self, count: int, box: FeatureBox, survey: np.ndarray) -> list[Training]:
        """Return the settings to choose from: disturbed rows or sparse coefficients, and last neither."""
        batch_size = whole(self.batch_size, "batch_size", 1)
        usual = min(max(USUAL_STEPS // math.ceil(count / batch_size), 10), 200)
        plain = Training(
            epochs=whole(usual if self.epochs is None else self.epochs, "epochs", 1),
            batch_size=batch_size,
            learning_rate=positive(self.learning_rate, "learning_rate"),
            noise=positive(self.noise or 0, "noise", 1, or_zero=True),
            dropout=positive(self.dropout or 0, "dropout", 1, or_zero=True),
            sparsity=positive(self.sparsity or 0, "sparsity", or_zero=True),
            label_smoothing=positive(self.label_smoothing, "label_smoothing", 1, or_zero=True),
            alpha=positive(self.alpha, "alpha", or_zero=True),
            verbose=bool(self.verbose),
        )
        candidates = []
        if self.noise is None and not box.sparse:
            candidates.append(replace(plain, noise=box.blur(survey)))
        if self.dropout is None and box.sparse and len(box.anchor) > _FEW_FEATURES:
            candidates.append(replace(plain, dropout=0.1))
        if self.sparsity is None:
            candidates.append(replace(plain, sparsity=0.1))
        if len(box.anchor) <= _FEW_FEATURES and count >= LEAST_ROWS:
            candidates.reverse()
        return [*candidates, plain]

    def _fitted_record(self) -> Record:
        return {
            "model": self.model_.to_record(),
            "classes": self.classes_.tolist() if self.classes_.dtype.kind in "OU" else self.classes_,
            "objects": self.classes_.dtype == object,
            "labels": self.labels_,
            "tallies": self.one_hot_.tallies,
            "loss_curve": self.loss_curve_,
            "training": vars(self.training_),
        }

    def _restore(self, record: Record) -> None:
        self.model_ = MultiOutputModel.from_record(record["model"])
        self.classes_ = np.array(record["classes"], object if record["objects"] else None)
        self.loss_curve_, self.training_ = record["loss_curve"], Training(**record["training"])
        self.labels_ = [texts and list(map(str, texts)) for texts in record["labels"]]
        self.one_hot_ = OneHot(
            [t if t is None else FLOAT64.array(t).reshape(2, -1) for t in record["tallies"]]
        )
        if {len(self.labels_), len(self.one_hot_.tallies)} != {self.n_features_in_}:
            raise MismatchError("the categories are not those of the model's features")
        outputs = self.model_.outputs(np.zeros((1, self.one_hot_.width)))[0]
        if outputs.shape != (1, *self.classes_.shape) or np.isnan(outputs).any():
            raise MismatchError("the model does not give a number for each class")
