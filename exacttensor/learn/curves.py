"""Random curves: a truncated Karhunen–Loève expansion, and a tree density of its scores."""

from copy import copy
from numbers import Integral, Real
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64
from exacttensor.checks import Seed
from exacttensor.errors import InputError, MismatchError
from exacttensor.learn.density.estimator import Density
from exacttensor.learn.inputs.columns import as_data_frame
from exacttensor.learn.learner import Learner
from exacttensor.storage.archive import Record

if TYPE_CHECKING:
    import pandas as pd

_EXPANSION = ("mean", "modes", "deviations", "variance_share")


class Curves(Learner):
    """A curve as mean + Σᵢ σᵢ Xᵢ φᵢ. The scores Xᵢ are uncorrelated, but their density need be no product.

    Parameters
    ----------
    modes : how many modes to keep, or, between 0 and 1, the share of the variance that they must hold.
    density : the `TreeDensity` to fit to the scores; None takes its defaults.
    random_state : a seed, a generator or None, for a density that has none of its own.

    Attributes
    ----------
    mean_ : the mean curve.
    modes_ : (modes, points), the orthonormal φᵢ.
    deviations_ : the σᵢ, descending.
    variance_share_ : the share of the variance that the modes hold.
    density_ : the fitted density of the scores, each of which has variance 1.
    """

    kind: ClassVar[str] = "karhunen-loeve"
    _density_class: ClassVar[type[Density]] = Density

    def __init__(
        self, modes: float = 0.9, *, density: Density | None = None, random_state: Seed = None
    ) -> None:
        self.modes = modes
        self.density = density
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn from curves on one grid, a row each."""
        from sklearn.decomposition import PCA

        curves = self._validated(X, dtype=np.float64, ensure_min_samples=2)
        if not np.ptp(curves, axis=0).any():
            raise InputError("all curves are the same, so they have no modes")
        analysis = PCA(svd_solver="full").fit(curves)
        count = self._count(analysis.explained_variance_ratio_)
        self.mean_, self.modes_ = analysis.mean_, analysis.components_[:count].copy()
        self.deviations_ = np.sqrt(analysis.explained_variance_[:count])
        self.variance_share_ = float(analysis.explained_variance_ratio_[:count].sum())
        density = self._density_class() if self.density is None else self.density.unfitted()
        if density.random_state is None:
            density.random_state = self.random_state
        self.density_ = density.fit(self._scores(curves))
        return self

    def _count(self, shares: np.ndarray) -> int:
        present = int((shares > 1e-20).sum())  # the rest is rounding
        if isinstance(self.modes, Integral) and 1 <= int(self.modes) <= present:
            return int(self.modes)
        if isinstance(self.modes, Real) and 0 < self.modes < 1:
            return min(int(np.searchsorted(shares.cumsum(), self.modes)) + 1, present)
        raise InputError(
            f"modes is a share of the variance between 0 and 1, or a count up to the {present} that these "
            f"curves have, not {self.modes!r}"
        )

    def _scores(self, curves: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # `array` refuses what is not finite
            scores = (curves - self.mean_) @ self.modes_.T / self.deviations_
            # A repeated curve is an atom, so its scores must not depend on how a batch was rounded.
            return FLOAT64.array(scores.round(10))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the (n, modes) scores of curves."""
        self._check_fitted("density_")
        return self._scores(self._validated(X, dtype=np.float64, reset=False))

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the curves that have these scores."""
        self._check_fitted("density_")
        scores = FLOAT64.array(np.asarray(X, float))
        if scores.shape[1:] != (len(self.modes_),):
            raise MismatchError(
                f"there are {len(self.modes_)} modes, but the scores have the shape {scores.shape}"
            )
        return self.mean_ + (scores * self.deviations_) @ self.modes_

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return the log density of each curve's scores; what lies outside the modes does not count."""
        scores = self.transform(X)
        return self.density_.score_samples(scores)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, *, as_frame: bool = False
    ) -> "np.ndarray | pd.DataFrame":
        """Return (n_samples, points) new curves."""
        self._check_fitted("density_")
        curves = self.inverse_transform(self.density_.sample(n_samples, random_state))
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return as_data_frame(curves, names, [None] * len(names)) if as_frame else curves

    def to_record(self) -> Record:
        bare = copy(self)
        bare.density = None  # the fitted density carries its settings
        return Learner.to_record(bare)

    def _fitted_record(self) -> Record:
        return {name: getattr(self, f"{name}_") for name in _EXPANSION} | {
            "density": self.density_.to_record()
        }

    def _restore(self, record: Record) -> None:
        self.mean_, self.modes_, self.deviations_, self.variance_share_ = (
            record[name] for name in _EXPANSION
        )
        self.density_ = self._density_class.from_record(record["density"])
        self.density = self.density_.unfitted()
        modes, points = self.density_.n_features_in_, self.n_features_in_
        shapes = [FLOAT64.array(part).shape for part in (self.mean_, self.modes_, self.deviations_)]
        if shapes != [(points,), (modes, points), (modes,)] or not self.deviations_.all():
            raise MismatchError("the modes do not fit the curves and the density")
