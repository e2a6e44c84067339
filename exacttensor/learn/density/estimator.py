"""A probability density learned as a tree tensor network, blended with Gaussian mixtures."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.checks import Seed, generator, one_of, whole
from exacttensor.errors import ExtrapolationWarning, InputError, LimitError, MismatchError, NonFiniteError
from exacttensor.functions.tree import TreeFunction
from exacttensor.learn.density.law import Law
from exacttensor.learn.density.mixtures.blend import Blend
from exacttensor.learn.density.mixtures.gaussians import Gaussians
from exacttensor.learn.density.mixtures.selection import MAX_COMPONENTS
from exacttensor.learn.density.mixtures.stacking import Stack
from exacttensor.learn.density.tree.losses import DensityLoss, LeastSquares, Likelihood, background_share
from exacttensor.learn.density.tree.signed import SignedDensity
from exacttensor.learn.density.tree.squared import SquaredDensity
from exacttensor.learn.density.tree.training import dependence_tree, train
from exacttensor.learn.density.variables import choose_axis as axis_choice
from exacttensor.learn.density.variables.atoms import with_flags
from exacttensor.learn.density.variables.axes import Axis, ContinuousAxis, DiscreteAxis
from exacttensor.learn.density.variables.held_out import held_out_split
from exacttensor.learn.density.variables.read import checked_value, choose_axes
from exacttensor.learn.growth.history import History
from exacttensor.learn.growth.loop import SearchRules
from exacttensor.learn.inputs import columns
from exacttensor.learn.inputs.settings import Domains, Variable
from exacttensor.learn.learner import Learner
from exacttensor.storage.archive import Record
from exacttensor.tabulation import Table, some
from exacttensor.tensors import arguments
from exacttensor.tensors.arguments import TreeLike
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MAX_VARIABLES = 256
MAX_DRAWN = 2**28
_OTHER_SIGN = 1e-17
"""The mass, below rounding, of the sign that a column never had. Such a row scores low, but not −inf."""
_LOSSES: dict[str, type[DensityLoss]] = {"likelihood": Likelihood, "l2": LeastSquares}


@dataclass(eq=False, repr=False)
class Density(Learner):
    """A density whose tree, ranks and degrees are chosen on held-out rows.

    By default it is a weighted sum of a squared tree function and of Gaussian mixtures, each with as much
    weight as it earns on those rows: non-negative, of mass 1, with marginals, conditionals and samples.

    Parameters
    ----------
    loss : "likelihood", or "l2" for the tree function that minimises ‖f‖² − 2 mean f(xᵢ). That one may be
        negative and its mass is only near 1, so it offers values and `function_`, but no samples.
    basis : "hermite", "legendre", "multiwavelet", "discrete" or "auto"; one for all variables, a list, or
        {name or position: basis}. "auto" makes text columns and those with few distinct values discrete,
        and chooses a family for each other one from its samples.
    degree : a fixed polynomial degree (per cell, for multiwavelets). None adapts it to each variable.
        Like the families of `basis`, it shapes the tree and not the mixtures.
    max_degree : the highest degree that is tried.
    domain : the support: (start, end), or a list or {name: pair} with one for each; an end may be infinite.
        None is the line, or its half if the column has one sign, up to an atom at an end of the data. For the
        L² loss it is a box just around the data.
    tree : where the search starts: None joins dependent variables first; or "balanced", "linear",
        "random" (a permuted linear tree), nested lists or a `DimensionTree`.
    adapt_tree : whether the tree may change.
    max_rank : the highest rank; 1 makes the variables independent, so it leaves the mixtures out.
    max_components : the most Gaussians in a mixture; 0 gives the tree alone.
    max_steps : the most adaptation steps on each number of rows.
    random_state : a seed, a generator or None.
    verbose : whether to draw a progress bar on a terminal.

    Attributes
    ----------
    parts_ : the name and the weight of the tree and of each mixture.
    tensor_ : the coefficients of the tree function; `tree_`, `ranks_` and `storage_` are its own.
    axes_ : each variable's functions.
    atoms_ : {position: the values that this continuous variable takes with a positive chance}.
    labels_ : for each column of text, its labels in the order of their codes; None for the others.
    history_ : the models tried, with their training and held-out risks.
    function_ : for the L² loss, the estimate as a `TreeFunction`.
    """

    kind: ClassVar[str] = "tree-density"

    _: KW_ONLY
    loss: str = "likelihood"
    basis: str | Sequence[str] | Mapping[str | int, str] = "auto"
    degree: int | None = None
    max_degree: int = 50
    domain: Domains = None
    tree: TreeLike = None
    adapt_tree: bool = True
    max_rank: int = 32
    max_components: int = 64
    max_steps: int = 40
    random_state: Seed = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn from samples X of shape (n, d). A data frame may have text columns."""
        self._check_settings()
        given = self._training_rows(X, dtype=np.float64)
        if len(given) < 2:
            raise InputError("a density needs more than 1 sample")
        dimension = given.shape[1]
        if dimension > MAX_VARIABLES:
            raise LimitError(f"a density takes at most {MAX_VARIABLES} variables, not {dimension}")
        rng = generator(self.random_state)
        axes, allowed_sizes, points, self._stand_ins = choose_axes(
            given,
            self._names(),
            self.labels_,
            basis=self.basis,
            degree=self.degree,
            max_degree=self.max_degree,
            domain=self.domain,
            uniform=self.loss == "l2",
            rng=rng,
        )
        if self.tree is None:
            tree = dependence_tree(points, rng)
        else:
            tree = with_flags(arguments.tree(self.tree, dimension, rng), list(self._stand_ins))
        search = SearchRules(
            max_steps=self.max_steps,
            patience=3,
            max_rank=self.max_rank,
            max_storage=max(8 * len(points), 100 * len(axes)),
            adapt_tree=bool(self.adapt_tree),
            share=0.03,
            progress=bool(self.verbose),
        )
        split = held_out_split(given, axes[:dimension], rng)
        mixed = self.loss != "l2" and self.max_components and self.max_rank > 1 and len(points) > 2
        if stack := Stack(axes, points, split, self.max_components) if mixed else None:
            search = replace(search, futile=stack.outruns)
        tensor, adapted = train(_LOSSES[self.loss], axes, points, split, tree, allowed_sizes, search, rng)
        self.history_ = adapted.history
        if self.loss == "l2":
            self.model_: Blend | SignedDensity = SignedDensity(tensor, axes)
            return self
        squared = SquaredDensity(tensor, axes, background_share(len(points)), tuple(range(len(axes))))
        self.model_ = Blend(squared, (), np.ones(1))
        if stack:
            self.model_, self.history_ = stack.blended(squared, adapted)
        if self._stand_ins:
            self.history_ = self._law().without_filling(self.history_, points[split.held_out])
        return self

    def _check_settings(self) -> None:
        one_of(self.loss, "loss", _LOSSES)
        if self.degree is not None:
            whole(self.degree, "degree", 0, axis_choice.MAX_DEGREE)
        whole(self.max_degree, "max_degree", 0, axis_choice.MAX_DEGREE)
        whole(self.max_rank, "max_rank", 1)
        whole(self.max_components, "max_components", 0, MAX_COMPONENTS)
        whole(self.max_steps, "max_steps", 0)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return the log density of each row: by Lebesgue measure, but by counting at levels and at atoms."""
        points, mirrored = self._points(X)
        return self.model_.log_density(points) + mirrored * np.log(_OTHER_SIGN)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the mean log density."""
        return float(self.score_samples(X).mean())

    def pdf(self, X: ArrayLike) -> np.ndarray:
        """Return the density at each row; with the L² loss, its negative values too."""
        points, mirrored = self._points(X)
        return self.model_.density(points) * _OTHER_SIGN**mirrored

    def cdf(self, X: ArrayLike) -> np.ndarray:
        """Return for each row the chance that every variable is at most its value; infinity leaves one free.

        Labels count in the order of `labels_`. With the L² loss this is the integral of the estimate.
        """
        self._check_fitted("model_")
        points = self._new_rows(X, ensure_all_finite=False)
        if np.isnan(points).any():
            raise NonFiniteError(
                "a limit of a distribution function is missing; infinity leaves a variable free"
            )
        for x, labels, name in zip(points.T, self.labels_, self._names(), strict=True):
            if labels and (x < 0).any():
                raise InputError(f"variable {name!r} has only the labels {some(labels)}")
        model = self.model_ if isinstance(self.model_, SignedDensity) else self._law()
        return np.concatenate(
            [model.cumulative(block) for block in np.array_split(points, 1 + len(points) // 512)]
        )

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, *, as_frame: bool = False
    ) -> "np.ndarray | pd.DataFrame":
        """Return (n_samples, d) draws. Labels come as their positions in `labels_`, unless `as_frame`.

        Without a `random_state` the estimator's own is used, so a seeded estimator repeats its draws.
        """
        law = self._law("samples")
        # A stream of its own, or the draws would echo data that was made from the same seed.
        rng = generator(self.random_state if random_state is None else random_state).spawn(1)[0]
        count = whole(n_samples, "n_samples", 1, MAX_DRAWN // self.n_features_in_)
        points = law.outer(law.blend.sample(count, rng))
        return columns.as_data_frame(points, self._names(), self.labels_) if as_frame else points

    def marginal(self, variables: Variable | Sequence[Variable]) -> Self:
        """Return the density of some variables, given by name or position, in that order."""
        law = self._law("marginals")
        kept = self._positions([variables] if isinstance(variables, str | int | Integral) else variables)
        return self._derived(law.marginal(kept), kept)

    def conditional(self, given: Mapping[str, float | str] | Mapping[int, float | str]) -> Self:
        """Return the density of the other variables, given {name or position: value}."""
        law = self._law("conditionals")
        positions = self._positions(list(given))
        kept = [position for position in range(self.n_features_in_) if position not in positions]
        if not kept:
            raise InputError("every variable is given, so none is left to have a density")
        names, atoms, rare = self._names(), self.atoms_, False
        values: dict[int, float] = {}
        for position, value in zip(positions, given.values(), strict=True):
            if isinstance(value, Real) and value in atoms.get(position, ()):
                values[position] = float(value)
            else:
                values[position] = checked_value(self.axes_[position], value, names[position])
                rare |= self.axes_[position].is_remote(values[position])
        found = law.conditional(values)
        if rare or found.blend.weights[0] * found.blend.tree.background_share > 0.5:
            message = (
                "the data has almost no rows like the given values, so the conditional density is a guess"
            )
            warnings.warn(message, ExtrapolationWarning, 2)
        return self._derived(found, kept)

    @property
    def _tree_part(self) -> SquaredDensity | SignedDensity:
        return self.model_.tree if isinstance(self.model_, Blend) else self.model_

    @property
    def parts_(self) -> list[tuple[str, float]]:
        if isinstance(self.model_, SignedDensity):
            return [("tree", 1.0)]
        return list(zip(["tree", *map(str, self.model_.mixtures)], self.model_.weights.tolist(), strict=True))

    @property
    def tensor_(self) -> TreeTensor:
        return self._tree_part.tensor

    @property
    def tree_(self) -> DimensionTree:
        return self.tensor_.tree

    @property
    def ranks_(self) -> tuple[int, ...]:
        return self.tensor_.ranks

    @property
    def storage_(self) -> int:
        return self.tensor_.storage

    @property
    def axes_(self) -> tuple[Axis, ...]:
        return self._tree_part.visible_axes[: self.n_features_in_]

    @property
    def atoms_(self) -> dict[int, list[float]]:
        return self._law().atoms if self._stand_ins else {}

    @property
    def function_(self) -> TreeFunction:
        if not isinstance(self.model_, SignedDensity):
            raise AttributeError("only a fit with loss='l2' is a tree function")
        return self.model_.function()

    def summary(self) -> str:
        """Return each variable's functions, the tree, the weights of the parts and the held-out risk."""
        self._check_fitted("model_")
        sizes = [self.tensor_.shape[variable] for variable in self._tree_part.visible]
        rows = list(
            zip(self._tree_part.visible, self._leaf_names(), self._tree_part.visible_axes, sizes, strict=True)
        )
        measure = "L² risk" if isinstance(self.model_, SignedDensity) else "mean −log density"
        return (
            f"{Table(['leaf', 'variable', 'functions', 'size'], rows)}\n"
            f"The tree: {self.tree_}, ranks up to {max(self.ranks_)}, storage {self.storage_:,}\n"
            f"Weights: {', '.join(f'{name} {weight:.3g}' for name, weight in self.parts_)}\n"
            f"Held-out {measure} of the fit: {self.history_[self.history_.selected].held_out:.5g} (an estimate)"
        )

    def plot_tree(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the learned tree with its ranks."""
        from exacttensor.tensors.plots import plot_tree

        self._check_fitted("model_")
        names = dict(zip(self._tree_part.visible, self._leaf_names(), strict=True))
        return plot_tree(
            self.tree_, self.ranks_, axes, [names.get(j, "") for j in range(self.tree_.dimension)]
        )

    def _fitted_record(self) -> Record:
        tree = self._tree_part
        fields = {"tensor": tree.tensor.to_record(), "axes": [axis.to_record() for axis in tree.axes]}
        if isinstance(self.model_, Blend):
            mixtures = [mixture.to_record() for mixture in self.model_.mixtures]
            fields |= {"mixtures": mixtures, "weights": self.model_.weights}
        stand_ins = [list(pair) for pair in self._stand_ins.items()]
        return {"model": vars(tree) | fields, "stand_ins": stand_ins, "history": self.history_.to_record()}

    def _restore(self, record: Record) -> None:
        fields = record["model"]
        tensor, axes = TreeTensor.from_record(fields["tensor"]), tuple(map(Axis.from_record, fields["axes"]))
        if "background_share" in fields:
            tree = SquaredDensity(tensor, axes, fields["background_share"], tuple(fields["visible"]))
            self.model_ = Blend(
                tree, tuple(map(Gaussians.from_record, fields["mixtures"])), fields["weights"]
            )
        else:
            self.model_ = SignedDensity(tensor, axes)
        self._stand_ins = dict(record["stand_ins"])
        visible = self._tree_part.visible_axes
        if tensor.dimension != len(axes) or len(visible) != self.n_features_in_ + len(self.atoms_):
            raise MismatchError("the density's variables are not its tensor's")
        shares = [fields.get("background_share", 0), *(axis.broad_share for axis in axes)]
        point = np.column_stack([axis.within(np.zeros(1, int), generator(0)) for axis in visible])
        if not all(0 <= share <= 1 for share in shares) or np.isnan(self.model_.log_density(point)).any():
            raise MismatchError("the stored parts do not make a density")
        self.labels_ = [axis.labels if isinstance(axis, DiscreteAxis) else None for axis in self.axes_]
        self.history_ = History.from_record(record["history"])

    def _points(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's variables at some rows, and how many values in each were mirrored into the support."""
        self._check_fitted("model_")
        signs = [
            (axis.start == 0) - (axis.end == 0) if isinstance(axis, ContinuousAxis) and axis.signed else 0
            for axis in self.axes_
        ]
        points = self._new_rows(X)
        mirrored = points * signs < 0
        points = np.where(mirrored, -points, points)
        return self._law().inner(points) if self._stand_ins else points, mirrored.sum(axis=1)

    def _law(self, wanted: str = "atoms") -> Law:
        self._check_fitted("model_")
        if isinstance(self.model_, SignedDensity):
            raise InputError(
                f"an L² estimate may be negative, so it has no {wanted}; fit with the default loss"
            )
        return Law(self.model_, self._stand_ins)

    def _names(self) -> list[Variable]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _leaf_names(self) -> list[str]:
        names = list(map(str, self._names()))
        flags = (
            f"{names[j]} = {' or '.join(map('{:g}'.format, atoms))}?" for j, atoms in self.atoms_.items()
        )
        return [*names, *flags]

    def _positions(self, variables: Sequence[Variable]) -> list[int]:
        positions = [columns.position_of(variable, self._names()) for variable in variables]
        if not positions or len(set(positions)) < len(positions):
            raise InputError(f"name at least one variable, and none twice, not {list(variables)}")
        return positions

    def _derived(self, law: Law, kept: list[int]) -> Self:
        result = copy(self)
        result.model_, result._stand_ins, result.n_features_in_ = law.blend, law.stand_ins, len(kept)
        result.labels_ = [self.labels_[position] for position in kept]
        if hasattr(self, "feature_names_in_"):
            result.feature_names_in_ = self.feature_names_in_[kept]
        return result
