"""Minimising the mean of any contrast γ(y, f(x)), by Newton's method in the space of functions.

About the present values p, each row's contrast is replaced by a parabola w (z − f)²/2 with the same slope. That
is a weighted least-squares problem for the *working response* z, which the usual search solves.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import sympy
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from exacttensor.checks import suggestion
from exacttensor.errors import InputError
from exacttensor.formulas import values
from exacttensor.formulas.reader import Formula
from exacttensor.learn.regression.refits import Fit
from exacttensor.learn.regression.rows import Sample

ContrastFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], ArrayLike]

_NAMED: dict[str, ContrastFunction] = {
    "absolute": lambda y, f: np.abs(y - f),
    "poisson": lambda y, f: np.exp(f) - np.where(y >= 0, y, np.nan) * f,
    "logistic": lambda y, f: np.logaddexp(0, f) - np.where((y >= 0) & (y <= 1), y, np.nan) * f,
}
_SEARCHES, _STEPS = 8, 12
_SETTLED = 0.4
"""Searching ends once it moves the values by less than this share of the working residuals."""


def read_contrast(contrast: str | ContrastFunction) -> ContrastFunction:
    """Return the function of a name, of "quantile(q)" or "huber(width)", or of a formula in y and f."""
    if callable(contrast):
        return contrast
    if not isinstance(contrast, str):
        raise InputError(f"contrast is a name, a formula in y and f, or a function, not {contrast!r}")
    if contrast in _NAMED:
        return _NAMED[contrast]
    if found := re.fullmatch(
        r"\s*(quantile|huber)\s*\(\s*([0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)\s*\)\s*", contrast
    ):
        c = float(found[2])
        if not 0 < c < (1 if found[1] == "quantile" else np.inf):
            raise InputError(
                f"the number in the contrast {contrast!r} must be positive, and a quantile below 1"
            )
        if found[1] == "quantile":
            return lambda y, f: (y - f) * (c - (y < f))
        return lambda y, f: np.where(abs(y - f) < c, (y - f) ** 2 / 2, c * (abs(y - f) - c / 2))
    symbols = sympy.symbols("y f", real=True)
    try:
        expression = values.to_sympy(Formula(contrast).evaluate(dict(zip("yf", symbols, strict=True))))
    except InputError as error:
        names = ["squared", *_NAMED, "quantile(0.9)", "huber(1)"]
        hint = suggestion(contrast, names) or f"; give a formula in y and f, or one of {', '.join(names)}"
        raise type(error)(f"the contrast {contrast[:60]!r}: {error}{hint}") from None
    return sympy.lambdify(symbols, expression, ["scipy", "numpy"])


class ContrastFit(NamedTuple):
    """A model, the last working response, and estimates of the mean contrast of it and of the best constant."""

    fit: Fit
    working: Sample
    risks: tuple[float, float]


class _Risk:
    """The weighted mean contrast of a sample, and its parabolas."""

    def __init__(self, contrast: ContrastFunction, sample: Sample) -> None:
        self.contrast, self.sample, self.weights = (
            contrast,
            sample,
            sample.roots**2 / np.mean(sample.roots**2),
        )
        self.width = float(np.median(np.abs(sample.y - np.median(sample.y)))) or float(sample.y.std()) or 1.0

    def each(self, f: np.ndarray) -> np.ndarray:
        """Return each row's weighted contrast; infinity where it is undefined."""
        with np.errstate(all="ignore"):
            losses = np.asarray(self.contrast(self.sample.y.copy(), f.copy()), float)
        if losses.shape != f.shape:
            raise InputError(f"a contrast returns one number a row, of shape {f.shape}, not {losses.shape}")
        return np.where(np.isfinite(losses), losses, np.inf) * self.weights

    def best_constant(self) -> float:
        """Return the constant of least risk, from the best of some candidates and its neighbours."""

        def risk(constant: float) -> float:
            return float(self.each(np.full(len(self.weights), constant)).mean())

        powers = 4.0 ** np.arange(-6, 26)
        candidates = np.unique([0, *powers, *-powers, *np.quantile(self.sample.y, np.linspace(0, 1, 21))])
        margin = np.abs(candidates).max()
        candidates = np.r_[-2 * margin, candidates, 2 * margin]
        risks = np.array(list(map(risk, candidates)))
        if (best := int(risks.argmin())) in (0, len(risks) - 1) or risks[best + 1] == risks[best] == risks[
            -1
        ]:
            cause = (
                "has no least value in f" if np.isfinite(risks[best]) else "is not finite at these targets"
            )
            raise InputError(f"the contrast {cause}")
        with np.errstate(invalid="ignore"):
            found = minimize_scalar(risk, bounds=candidates[[best - 1, best + 1]], options={"xatol": 0})
        return float(found.x if found.fun < risks[best] else candidates[best])

    @np.errstate(all="ignore")
    def parabolas(self, f: np.ndarray) -> Sample:
        """Return the working response about the values f, with its weights.

        Curvatures are second differences over a share of the working residuals. That of a kink is shared by all
        rows, as in Fisher's scoring, and that of a smooth contrast is each row's own.
        """
        level = self.each(f)

        def differences(step: float) -> tuple[np.ndarray, np.ndarray]:
            steps = (f + np.maximum(step, 4 * np.spacing(np.abs(f)))) - f
            above, below = self.each(f + steps), self.each(f - steps)
            return (above - below) / (2 * steps), ((above - 2 * level + below) / steps**2).clip(0)

        for _ in range(600):
            (slopes, finest), (_, narrow), (_, wide) = (differences(self.width / n) for n in (3000, 30, 1))
            # Rows that sit on a kink, as tied targets do at the start, would shrink the width to nothing.
            if not (on_kink := finest > 50 * narrow).all() and np.ptp(f) == 0:
                wide = np.where(on_kink, 0, wide)
            if not 0 < (mean := wide.mean()) < np.inf:
                self.width *= 3 if mean == 0 else 1 / 4
                continue
            wanted = np.sqrt(np.mean(slopes**2)) / mean * len(f) ** -0.2
            if wanted < 1e-14 * np.abs(f).max() or self.width / 2 < wanted < 2 * self.width or not wanted:
                break
            self.width = np.sqrt(self.width) * np.sqrt(wanted)
        if not (0 < mean < np.inf and np.isfinite(slopes).all()):
            raise InputError(
                "the contrast has no finite slope and curvature at the model's values; write it for any f"
            )
        smooth, spread = np.minimum(narrow, wide), np.mean(slopes**2) or 1.0
        weights = np.maximum(smooth + (wide - smooth).mean(), mean * (slopes**2 / spread).clip(1e-6, 1))
        return replace(self.sample, y=f - slopes / weights, roots=np.sqrt(weights / weights.max()))


def fit_contrast(regress: Callable[[Sample], Fit], sample: Sample, contrast: ContrastFunction) -> ContrastFit:
    """Return a model of least mean contrast. Each search for its ranks is followed by Newton steps within them."""
    risk = _Risk(contrast, sample)
    present = np.full(len(sample.y), risk.best_constant())
    constant = float(risk.each(present).mean())
    for _ in range(_SEARCHES):
        working, before = risk.parabolas(present), present
        fit = searched = regress(working)
        present, length = fit.values(sample.X), 1.0
        for _ in range(_STEPS):
            aim = risk.parabolas(present)
            trial = fit.refitted(replace(aim, y=present + length * (aim.y - present)), length)
            if risk.each(moved := trial.values(sample.X)).mean() < risk.each(present).mean():
                fit, present = trial, moved
            elif (length := length / 2) < 0.2:
                break
        move, noise = (np.hypot.reduce(working.roots * (one - present)) for one in (before, aim.y))
        if move <= _SETTLED * noise or searched.unexplained < 1e-9:
            break
    held = searched.held_out_rows
    estimate = risk.each(working.y - searched.held_out_errors)[held].sum() / risk.weights[held].sum()
    return ContrastFit(fit, working, (float(estimate), constant))
