"""`TreeRegressor`: least squares in a tree tensor format, as a scikit-learn estimator."""

import math
import warnings
from contextlib import suppress
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from exacttensor.bases.legendre import Legendre
from exacttensor.checks import generator, one_of, whole
from exacttensor.errors import ExtrapolationWarning, InputError, LimitError, MismatchError, ToleranceWarning
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.moments import SobolIndices
from exacttensor.functions.tree import TreeFunction
from exacttensor.learn.adaptation import Search
from exacttensor.learn.history import History
from exacttensor.learn.optimism import corrected_risk
from exacttensor.learn.polynomials import MAX_DEGREE, MAX_VARIABLES, Column, Features, columns_of, continued
from exacttensor.learn.saved_estimator import SavedEstimator
from exacttensor.learn.schedule import Plan, regress_on_best_scale
from exacttensor.learn.search_space import starting_tree
from exacttensor.storage.archive import Record
from exacttensor.tabulation import Table
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from exacttensor.learn.refinement import Refinement

MAX_LEAVE_ONE_OUT_ROWS = 20_000
_ROUNDING_LEVEL = 1e-13
_FEW_ROWS = 1000
_EXACT = 1e-9
"""A model with a smaller error has found the formula, and may be trusted between the rows."""


class TreeRegressor(RegressorMixin, SavedEstimator):
    """A polynomial in a tree tensor format, whose ranks, degrees and tree adapt to the data.

    Parameters
    ----------
    degree : of the polynomials, one for all variables or one each. None chooses each, up to `max_degree`.
    max_degree : the highest degree that may be chosen.
    domain : (start, end), or one such pair (or None) for each variable. None is the range of the data.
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
    function_ : the fitted `TreeFunction`, on Legendre bases over `domain_`; piecewise for a crowded column.
    cp_ : with `format="cp"`, the same as a `CPFunction`; otherwise None.
    domain_ : the (d, 2) ends of the domain.
    closed_ends_ : (d, 2) flags for the ends beyond which stray training values were counted as the end.
    error_ : the held-out relative error of the chosen model. It is an estimate.
    unexplained_ : the same error over the standard deviation of y. The mean of y alone would score 1.
    target_range_ : the least and greatest y.
    history_ : the models tried; it prints as a table.
    """

    kind: ClassVar[str] = "tree-regressor"

    def __init__(
        self,
        degree: Any = None,
        *,
        max_degree: int = 30,
        domain: Any = None,
        format: str = "tree",
        tree: Any = "balanced",
        adapt_tree: bool = True,
        max_rank: int | None = None,
        tol: float | None = None,
        selection: str = "auto",
        validation_fraction: float = 0.1,
        regularise: bool = True,
        max_steps: int = 60,
        patience: int = 4,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.degree = degree
        self.max_degree = max_degree
        self.domain = domain
        self.format = format
        self.tree = tree
        self.adapt_tree = adapt_tree
        self.max_rank = max_rank
        self.tol = tol
        self.selection = selection
        self.validation_fraction = validation_fraction
        self.regularise = regularise
        self.max_steps = max_steps
        self.patience = patience
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows X of shape (n, d) and their n values y."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        if X.shape[1] > MAX_VARIABLES:
            raise LimitError(f"X has {X.shape[1]:,} columns; the limit is {MAX_VARIABLES:,}")
        rng = generator(self.random_state)
        columns = columns_of(X, self.domain, self._degrees(X.shape[1]), self.variable_names())
        targets, scale = _standardised(np.asarray(y, dtype=float))
        size = math.sqrt(np.mean(targets**2)) or 1.0
        ladders = [range(1 if self.degree is None else len(c.change), len(c.change) + 1) for c in columns]
        one_of(self.format, "format", ("tree", "cp"))
        tree = starting_tree(self.tree, X.shape[1], rng) if self.format == "tree" else None
        plan = Plan(tree, ladders, self._search(size), self._held_out(len(y)), bool(self.regularise))
        # numpy and scipy each bring a BLAS, and their idle threads spin against each other on small products.
        with threadpool_limits(1, "blas"):
            result, scaled = regress_on_best_scale(X, targets, columns, plan, rng)

        model = result.tensor * scale
        bases, changes = zip(*map(Column.expansion, scaled, model.shape), strict=True)
        self.cp_: CPFunction | None = None
        if isinstance(model, CPTensor):
            factors = map(np.matmul, changes, model.factors)
            self.cp_ = CPFunction(CPTensor(factors, exponent=model.exponent), bases)
            model = TreeTensor.from_cp(model, DimensionTree.balanced(model.dimension))
        self.function_ = TreeFunction(model.apply(dict(enumerate(changes))), bases)
        self.closed_ends_ = np.array([column.closed for column in columns])
        self.history_ = result.history.relative(size)
        self.target_range_ = (float(np.min(y)), float(np.max(y)))
        risk = result.score.risk
        if not plan.held_out:
            risk = corrected_risk(risk, Features(scaled, X, [ladder[-1] for ladder in ladders]), targets)
        self.unexplained_ = math.sqrt(risk)  # the targets have unit variance
        self.error_ = self.unexplained_ / size
        if self.tol is not None and self.error_ > self.tol:
            message = f"tol={self.tol:g} was not met: the held-out error is {self.error_:.2g}"
            warnings.warn(f"{message}; noise, too few rows or a limit stopped it", ToleranceWarning, 2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the value at each row. Outside the domain the trend at its edge goes on, then levels off."""
        check_is_fitted(self, "function_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return continued(self.function_, X, self.domain_, self.closed_ends_)

    @property
    def domain_(self) -> np.ndarray:
        return np.array([(float(b.domain.start), float(b.domain.end)) for b in self.function_.bases])

    def mean(self) -> float:
        """Return the model's mean for independent uniform inputs on `domain_`, by exact integrals."""
        return self._averaged().mean()

    def variance(self) -> float:
        """Return the model's variance, for the inputs of `mean`."""
        return self._averaged().variance()

    def sobol_indices(self) -> SobolIndices:
        """Return each variable's first-order and total index, for the inputs of `mean`."""
        return self._averaged().sobol_indices()

    def refine(self, X: Any, y: Any, digits: int) -> "Refinement":
        """Return the model refitted at `digits` digits to samples that have that many, in its own ranks."""
        from exacttensor.learn.refinement import refine

        if not all(isinstance(basis, Legendre) for basis in self._function().bases):
            raise InputError("a model with a column on an asinh scale cannot be refined; fit with a degree")
        return refine(self._function(), X, y, digits)

    def summary(self) -> str:
        """Return the model's size and error, and each variable's domain, degree and Sobol indices, as text."""
        function, step = self._function(), self.history_[self.history_.selected]
        variance, doubt = function.variance(), self._doubt()
        shares = None
        with suppress(InputError):  # a constant has no indices
            shares = None if doubt else function.sobol_indices()
        moments = f"mean {function.mean():.8g}, variance {variance:.8g}"
        rows = [
            (
                name,
                f"[{start:.8g}, {end:.8g}]",
                f"{step.sizes[j] - 1}{'' if isinstance(function.bases[j], Legendre) else ' in asinh'}",
                *((f"{shares.first_order[j]:.6f}", f"{shares.total[j]:.6f}") if shares else (None, None)),
            )
            for j, (name, (start, end)) in enumerate(zip(self.variable_names(), self.domain_, strict=True))
        ]
        rank = self.cp_.rank if self.cp_ else max(function.tensor.ranks)
        return "\n".join(
            [
                f"Ranks up to {rank}, storage {step.storage:,}",
                f"Held-out error, over the root mean square of the target: {self.error_:.3g} (an estimate)",
                f"The same over its standard deviation (the mean alone scores 1): {self.unexplained_:.3g}",
                f"No mean or Sobol indices, since {doubt}"
                if doubt
                else f"For independent uniform inputs on the domain below: {moments}",
                str(Table(("variable", "domain", "degree", "Sobol first order", "Sobol total"), rows)),
            ]
        )

    def plot_tree(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the learned tree with its ranks, and the variables' names if they have any."""
        from exacttensor.tensors.plots import plot_tree

        tensor = self._function().tensor
        return plot_tree(tensor.tree, tensor.ranks, axes, getattr(self, "feature_names_in_", None))

    def _fitted_record(self) -> Record:
        return {
            "function": self.function_.to_record(),
            "cp": self.cp_ and self.cp_.to_record(),
            "closed_ends": self.closed_ends_,
            "target_range": self.target_range_,
            "errors": (self.error_, self.unexplained_),
            "history": self.history_.to_record(),
        }

    def _restore(self, record: Record) -> None:
        self.function_ = TreeFunction.from_record(record["function"])
        self.cp_ = record["cp"] and CPFunction.from_record(record["cp"])
        self.closed_ends_ = record["closed_ends"].reshape(self.function_.dimension, 2)
        if self.function_.dimension != self.n_features_in_:
            raise MismatchError("the function's variables are not the model's features")
        self.history_ = History.from_record(record["history"])
        step = self.history_[self.history_.selected]
        whole(step.storage, "the storage", 1)
        if len([whole(size, "a basis size", 1) for size in step.sizes]) != self.n_features_in_:
            raise MismatchError("the chosen step's variables are not the model's features")
        least, greatest = map(float, record["target_range"])
        self.target_range_ = least, greatest
        self.error_, self.unexplained_ = map(float, record["errors"])

    def _doubt(self) -> str | None:
        """Say why averages over the domain mean nothing, if the model mostly extrapolates there."""
        function, (least, greatest) = self._function(), self.target_range_
        distance = math.hypot(
            function.mean() - (least / 2 + greatest / 2), math.sqrt(abs(function.variance()))
        )
        if self.unexplained_ < _EXACT or not distance > 0.6 * (greatest - least) > 0:
            return None
        return (
            f"the rows fill too little of the domain: across it the model is far outside the targets' range, "
            f"[{least:.6g}, {greatest:.6g}]. The columns may be dependent or far from uniform"
        )

    def _averaged(self) -> TreeFunction:
        if doubt := self._doubt():
            warnings.warn(f"averages are extrapolated, since {doubt}", ExtrapolationWarning, 3)
        return self._function()

    def _function(self) -> TreeFunction:
        check_is_fitted(self, "function_")
        return self.function_

    def _degrees(self, dimension: int) -> list[int]:
        name = "max_degree" if self.degree is None else "degree"
        given = getattr(self, name)
        degrees = list(given) if np.ndim(given) else [given] * dimension
        if len(degrees) != dimension:
            raise MismatchError(f"{name} has {len(degrees)} entries, but the data has {dimension} variables")
        return [whole(degree, name, 0, MAX_DEGREE) for degree in degrees]

    def _search(self, size: float) -> Search:
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise InputError(f"tol must be None or lie between 0 and 1, not {self.tol!r}")
        return Search(
            max_steps=whole(self.max_steps, "max_steps", 0),
            patience=whole(self.patience, "patience", 1),
            max_rank=None if self.max_rank is None else whole(self.max_rank, "max_rank", 1),
            adapt_tree=bool(self.adapt_tree),
            target=(size * (self.tol or _ROUNDING_LEVEL)) ** 2,
            certain=6,
            progress=bool(self.verbose),
        )

    def _held_out(self, count: int) -> int:
        fraction = self.validation_fraction
        if not (isinstance(fraction, Real) and 0 < fraction < 1):
            raise InputError(f"validation_fraction must lie between 0 and 1, not {fraction!r}")
        one_of(self.selection, "selection", ("auto", "validation", "leave-one-out"))
        if self.selection == "validation" or (self.selection == "auto" and count > _FEW_ROWS):
            return min(math.ceil(fraction * count), 20_000)
        if count > MAX_LEAVE_ONE_OUT_ROWS:
            raise LimitError(f"leave-one-out takes up to {MAX_LEAVE_ONE_OUT_ROWS:,} rows; use 'validation'")
        return 0


def _standardised(y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return y over its standard deviation, and that; no square leaves the range of float64."""
    largest = float(np.abs(y).max()) or 1.0
    scale = largest * (float(np.std(y / largest)) or 1.0)
    return y / scale, scale
