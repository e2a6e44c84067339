"""Least squares in a tree tensor format: the learner behind `TreeRegressor`."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic.precision import one_blas_thread
from exacttensor.bases.basis import Basis
from exacttensor.bases.legendre import Legendre
from exacttensor.checks import Seed, for_each, generator, one_of, whole
from exacttensor.errors import (
    ExtrapolationWarning,
    InputError,
    LimitError,
    MismatchError,
    OutlierWarning,
    ToleranceWarning,
)
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.statistics import SobolIndices
from exacttensor.functions.tree import TreeFunction
from exacttensor.learn.growth.history import History
from exacttensor.learn.growth.loop import SearchRules
from exacttensor.learn.inputs.categories import Categories
from exacttensor.learn.inputs.columns import categorical_flags, checked_levels, in_order
from exacttensor.learn.inputs.families import Given, read_family
from exacttensor.learn.inputs.features import MAX_VARIABLES, Column
from exacttensor.learn.inputs.settings import ColumnChoice, Domains, given_domains
from exacttensor.learn.learner import Learner
from exacttensor.learn.regression.design_levels import BasisChange, expanded
from exacttensor.learn.regression.fitted_inputs import Input, Laws, marginal_of
from exacttensor.learn.regression.prediction import Averages, Surrogate
from exacttensor.learn.regression.rows import Sample, one_at_a_time, weighted_rows
from exacttensor.storage.archive import Record
from exacttensor.tabulation import some
from exacttensor.tensors import arguments
from exacttensor.tensors.arguments import TreeLike
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from exacttensor.learn.regression.refinement import RefinedFit
    from exacttensor.learn.regression.refits import Fit

MAX_LEAVE_ONE_OUT_ROWS = 20_000
SUSPECTS = (
    "lie far off the others. They are kept, as they may be true extremes; if they are errors, remove them"
)
_UNCERTAIN = "rest on a few extreme rows, and may be far off"
_ROUNDING_LEVEL = 1e-13
_FEW_ROWS = 1000
_EXACT = 1e-9
"""A model with a smaller error has found the formula, and may be trusted between the rows."""


@dataclass(eq=False, repr=False)
class Regressor(Learner):
    """A function in a tree tensor format, whose ranks, degrees and tree adapt to the data.

    Parameters
    ----------
    degree : of the polynomials, one for all variables or one each. None chooses each, up to `max_degree`.
        For "fourier" it is the highest frequency, and for splines and wavelets the degree on each cell.
    basis : "legendre", "fourier", "spline", "multiwavelet" or a `Basis`; one for all variables, a list, or
        {name or position: basis}.
    contrast : what is minimised in the mean: "squared", "absolute", "quantile(0.9)", "huber(1.5)", "poisson",
        "logistic", a formula in the target y and the model's value f, or a function of those two arrays.
    max_degree : the highest degree that may be chosen.
    domain : (start, end), or a list or {name: pair} with one for each. None is the range of the data.
    categorical : names or positions of columns whose numbers are codes. Text and pandas categories always are.
    robust : whether a few gross errors in y may be set aside, with a warning. Otherwise all rows count.
    format : "tree", or "cp" for a sum of products.
    tree : the tree to start from: "balanced", "linear", "random", nested lists or a `DimensionTree`.
    adapt_tree : whether the tree may change.
    max_rank : the largest rank, or None.
    tol : stop at this held-out error, relative to the root mean square of y, and warn if it is missed.
        None goes on for as long as the error falls.
    selection : "validation", "leave-one-out", or "auto" for leave-one-out up to 1,000 rows.
    validation_fraction : the share of rows held out, up to 20,000 rows. The last fit uses them too.
    regularise : whether to penalise weak variables, high degrees and interactions, by a learned prior.
    max_steps, patience : the most adaptation steps, and the most in a row without progress.
    random_state : a seed, a generator or None.
    verbose : whether to draw a progress bar on a terminal.

    Attributes
    ----------
    function_ : the fitted `TreeFunction`, on bases over `domain_`, or indicators for a category.
    cp_ : with `format="cp"`, the same as a `CPFunction`; otherwise None.
    domain_ : the (d, 2) ends of the domain.
    labels_ : for each column of text, its labels in the order of their codes; None for the others.
    outliers_ : the numbers of the rows that were set aside.
    suspects_ : the numbers of the rows that lie far off, but were kept as they may be true extremes.
    error_ : the held-out relative error of the chosen model. It is an estimate.
    unexplained_ : the same error over the standard deviation of y. The mean of y alone would score 1.
    risks_ : with another contrast, its held-out mean for the model and its mean for the best constant; or None.
    history_ : the models tried; it prints as a table.
    """

    kind: ClassVar[str] = "tree-regressor"

    degree: int | Sequence[int] | None = None
    _: KW_ONLY
    basis: str | Basis | Sequence[str | Basis] | Mapping[str | int, str | Basis] = "legendre"
    contrast: str | Callable[[np.ndarray, np.ndarray], ArrayLike] = "squared"
    max_degree: int = 30
    domain: Domains = None
    categorical: ColumnChoice = None
    robust: bool = False
    format: str = "tree"
    tree: TreeLike = "balanced"
    adapt_tree: bool = True
    max_rank: int | None = None
    tol: float | None = None
    selection: str = "auto"
    validation_fraction: float = 0.1
    regularise: bool = True
    max_steps: int = 60
    patience: int = 4
    random_state: Seed = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from rows X of shape (n, d) and their n values y. A weight is one over a row's variance."""
        # These bring scipy, which a prediction does not need, and whose BLAS must be loaded to be limited.
        from exacttensor.learn.regression.contrast import fit_contrast, read_contrast
        from exacttensor.learn.regression.outliers import dominant_rows, far_rows, without_outliers
        from exacttensor.learn.regression.refits import regress_on_best_columns
        from exacttensor.learn.regression.schedule import FitSettings

        rows, values = self._training_rows(X, y, dtype=np.float64, y_numeric=True)
        names, labels, d = self.variable_names(), self.labels_, rows.shape[1]
        if d > MAX_VARIABLES:
            raise LimitError(f"X has {d:,} columns; the limit is {MAX_VARIABLES:,}")
        nominal = categorical_flags(X, labels, self.categorical, names)
        sample, used = weighted_rows(rows, np.asarray(values, float), sample_weight)
        points = sample.merged()[0].X
        columns, undeclared = self._columns(points, nominal)
        contrast = None if self.contrast == "squared" else read_contrast(self.contrast)
        if contrast and self.robust:
            raise InputError(
                'robust goes with the squared contrast; "absolute" and "huber(c)" are robust as they are'
            )
        one_of(self.format, "format", ("tree", "cp"))
        rng = generator(self.random_state)
        tree = arguments.tree(self.tree, d, rng) if self.format == "tree" else None
        plan = FitSettings(
            tree, self._search(columns), self._held_out(len(points)), bool(self.regularise), undeclared
        )

        def fit_to(rows: Sample) -> "Fit":
            return regress_on_best_columns(rows, columns, plan, rng)

        self.risks_: tuple[float, float] | None = None
        kept, odd = sample.kept, ~sample.kept
        # numpy and scipy each bring a BLAS, and their idle threads spin against each other on small products.
        with one_blas_thread():
            if contrast:
                fit, sample, self.risks_ = fit_contrast(fit_to, sample, contrast)
            elif self.robust:
                fit, kept, odd = without_outliers(lambda flags: fit_to(replace(sample, kept=flags)), sample)
            else:
                odd = far_rows(sample, fit := fit_to(sample))
        tensor, exact = fit.tree_tensor, fit.unexplained < _EXACT
        dominant = dominant_rows(sample.y[kept]) & (contrast is None)
        odd[kept] |= dominant & (not exact)
        parts = [expanded(tensor, j, fit.columns[j], points[:, j], exact, nominal[j]) for j in range(d)]
        function = self._function(fit.adapted.tensor * fit.scale, parts)
        inputs = list(
            map(Input, names, function.bases, map(marginal_of, sample.X.T), fit.reaches(), nominal, labels)
        )
        self.surrogate_ = Surrogate(
            function,
            inputs,
            (float(sample.y[kept].min()), float(sample.y[kept].max())),
            one_at_a_time(points),
            bool(dominant.any()),
        )
        self.outliers_, self.suspects_ = used[~kept], used[odd]
        self.history_ = fit.adapted.history.relative(fit.size)
        self.unexplained_ = math.hypot(fit.unexplained, *(part.untested for part in parts))
        self.error_ = self.unexplained_ / fit.size
        if self.outliers_.size:
            warnings.warn(f"{self._set_aside()}; robust=False keeps them", OutlierWarning, 2)
        if self.suspects_.size:
            advice = SUSPECTS if self.robust else f"{SUSPECTS} or pass robust=True"
            warnings.warn(f"the rows {some(list(map(str, self.suspects_)))} {advice}", OutlierWarning, 2)
        if self.tol is not None and self.error_ > self.tol:
            message = f"tol={self.tol:g} was not met: the held-out error is {self.error_:.2g}"
            warnings.warn(f"{message}; noise, too few rows or a limit stopped it", ToleranceWarning, 2)
        return self

    def _columns(self, X: np.ndarray, nominal: list[bool]) -> tuple[list[Column | Categories], list[bool]]:
        """Describe each column, and say whether nothing was said of it. A category has no domain or basis."""
        names, d = self.variable_names(), X.shape[1]
        bases = for_each(in_order(self.basis, names, "legendre"), d, lambda one: one, "basis")
        degrees, most = (
            for_each(one, d, lambda one: one, "degree") for one in (self.degree, self.max_degree)
        )
        columns: list[Column | Categories] = []
        domains = given_domains(self.domain, names)
        for j, (name, family) in enumerate(zip(names, map(read_family, bases, degrees, most), strict=True)):
            if nominal[j]:
                columns.append(Categories(checked_levels(np.unique(X[:, j]), name)))
                continue
            if isinstance(family, Given) and domains[j] not in (None, family.basis.domain):
                raise MismatchError(
                    f"the domain of {name} is {domains[j]}, but its basis lives on {family.basis.domain}"
                )
            columns.append(
                Column.of(
                    X[:, j], family.basis.domain if isinstance(family, Given) else domains[j], family, name
                )
            )
        pairs = zip(columns, domains, strict=True)
        return columns, [
            isinstance(one, Column) and one.is_default and domain is None for one, domain in pairs
        ]

    def _function(self, model: TreeTensor | CPTensor, parts: list[BasisChange]) -> TreeFunction:
        """Return the model on bases in the variables themselves, and set `cp_`."""
        bases, changes = [part.basis for part in parts], [part.change for part in parts]
        self.cp_: CPFunction | None = None
        if isinstance(model, CPTensor):
            factors = map(np.matmul, changes, model.factors)
            self.cp_ = CPFunction(CPTensor(factors, exponent=model.exponent), bases)
            model = TreeTensor.from_cp(model, DimensionTree.balanced(model.dimension))
        return TreeFunction(model.apply(dict(enumerate(changes))), bases)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the value at each row. Outside the domain the trend at its edge goes on, then levels off."""
        return self._surrogate()(self._new_rows(X))

    @property
    def function_(self) -> TreeFunction:
        return self._surrogate().function

    @property
    def domain_(self) -> np.ndarray:
        return np.array([one.ends for one in self._surrogate().inputs])

    def mean(self, laws: Laws = None) -> float:
        """Return the model's mean for independent inputs.

        `laws` is one law, a list, or {name or position: law}. A law is "uniform" (on `domain_`, the default),
        "data", text such as "normal(0, 1)", a frozen scipy.stats distribution, or {level: probability}.
        """
        return self._averages(laws).mean

    def variance(self, laws: Laws = None) -> float:
        """Return the model's variance, for the inputs of `mean`."""
        return self._averages(laws).variance

    def sobol_indices(self, laws: Laws = None) -> SobolIndices:
        """Return each variable's first-order and total index, for the inputs of `mean`."""
        first_order, total = self._averages(laws).analysis.indices()
        return SobolIndices(first_order, total, tuple(getattr(self, "feature_names_in_", ())) or None)

    def refine(self, X: ArrayLike, y: ArrayLike, digits: int) -> "RefinedFit":
        """Return the model refitted at `digits` digits to samples that have that many, in its own ranks."""
        from exacttensor.learn.regression.refinement import refine

        if self.risks_ or not all(isinstance(basis, Legendre) for basis in self.function_.bases):
            raise InputError(
                "only least squares in polynomials, with no categories or pieces, can be refined; fit with a degree"
            )
        return refine(self.function_, X, y, digits)

    def summary(self, laws: Laws = None) -> str:
        """Return the model's size and error, and each variable's domain, degree and Sobol indices, as text."""
        surrogate, step = self._surrogate(), self.history_[self.history_.selected]
        rank = self.cp_.rank if self.cp_ else max(self.function_.tensor.ranks)
        errors = [
            f"Held-out error, over the root mean square of the target: {self.error_:.3g} (an estimate)",
            f"The same over its standard deviation (the mean alone scores 1): {self.unexplained_:.3g}",
        ]
        if self.risks_:
            errors = [
                "Held-out mean contrast: {:.5g} (an estimate); the best constant has {:.5g}".format(
                    *self.risks_
                )
            ]
        return "\n".join(
            [
                f"Ranks up to {rank}, storage {step.storage:,}",
                *([self._set_aside()] if self.outliers_.size else []),
                *errors,
                *([f"These errors and the averages {_UNCERTAIN}"] if self.suspects_.size else []),
                surrogate.report(laws, self.unexplained_ < _EXACT, step.sizes),
            ]
        )

    def plot_tree(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the learned tree with its ranks, and the variables' names if they have any."""
        from exacttensor.tensors.plots import plot_tree

        tensor = self.function_.tensor
        return plot_tree(tensor.tree, tensor.ranks, axes, getattr(self, "feature_names_in_", None))

    def _fitted_record(self) -> Record:
        return {
            "surrogate": self.surrogate_.to_record(),
            "cp": self.cp_ and self.cp_.to_record(),
            "outliers": self.outliers_.tolist(),
            "suspects": self.suspects_.tolist(),
            "errors": (self.error_, self.unexplained_),
            "risks": self.risks_,
            "history": self.history_.to_record(),
        }

    def _restore(self, record: Record) -> None:
        self.surrogate_ = Surrogate.from_record(record["surrogate"], self.variable_names())
        self.labels_ = [one.labels for one in self.surrogate_.inputs]
        self.cp_ = record["cp"] and CPFunction.from_record(record["cp"])
        self.history_ = History.from_record(record["history"])
        step = self.history_[self.history_.selected]
        whole(step.storage, "the storage", 1)
        if len([whole(size, "a basis size", 1) for size in step.sizes]) != self.n_features_in_:
            raise MismatchError("the chosen step's variables are not the model's features")
        self.outliers_, self.suspects_ = (
            np.array([whole(row, "a row number", 0, 2**62) for row in record[key]], int)
            for key in ("outliers", "suspects")
        )
        self.error_, self.unexplained_ = map(float, record["errors"])
        self.risks_ = (float(risks[0]), float(risks[1])) if (risks := record["risks"]) else None

    def _set_aside(self) -> str:
        return f"Rows set aside as gross outliers, counted from 0: {some(list(map(str, self.outliers_)), 8)}"

    def _averages(self, laws: Laws) -> Averages:
        averages = self._surrogate().averages(laws, self.unexplained_ < _EXACT)
        if averages.doubt:
            warnings.warn(f"averages are extrapolated, since {averages.doubt}", ExtrapolationWarning, 3)
        if self.outliers_.size:
            message = f"averages leave out the rows set aside as outliers ({self.outliers_.size:,})"
            warnings.warn(f"{message}, and are wrong if those are true extremes", OutlierWarning, 3)
        if self.suspects_.size:
            warnings.warn(f"averages {_UNCERTAIN}", OutlierWarning, 3)
        return averages

    def _surrogate(self) -> Surrogate:
        self._check_fitted("surrogate_")
        return self.surrogate_

    def _search(self, columns: Sequence[Column | Categories]) -> SearchRules:
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise InputError(f"tol must be None or lie between 0 and 1, not {self.tol!r}")
        return SearchRules(
            max_steps=whole(self.max_steps, "max_steps", 0),
            patience=whole(self.patience, "patience", 1),
            max_rank=None if self.max_rank is None else whole(self.max_rank, "max_rank", 1),
            adapt_tree=bool(self.adapt_tree),
            target=(self.tol or _ROUNDING_LEVEL) ** 2,
            sparse=[j for j, column in enumerate(columns) if column.largest_start is None],
            progress=bool(self.verbose),
        )

    def _held_out(self, count: int) -> float:
        fraction = self.validation_fraction
        if not (isinstance(fraction, Real) and 0 < fraction < 1):
            raise InputError(f"validation_fraction must lie between 0 and 1, not {fraction!r}")
        one_of(self.selection, "selection", ("auto", "validation", "leave-one-out"))
        if self.selection == "validation" or (self.selection == "auto" and count > _FEW_ROWS):
            return float(fraction)
        if count > MAX_LEAVE_ONE_OUT_ROWS:
            raise LimitError(f"leave-one-out takes up to {MAX_LEAVE_ONE_OUT_ROWS:,} rows; use 'validation'")
        return 0
