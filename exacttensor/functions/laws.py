"""The laws that a user may state for an input, and quadrature rules for them."""

import re
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from exacttensor.checks import one_of
from exacttensor.errors import InputError, LimitError
from exacttensor.formulas.numbers import exact_number

MAX_ATOMS = 100_000
_FAMILIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "normal": ("mean, deviation", lambda stats, mean, deviation: stats.norm(mean, deviation)),
    "lognormal": ("mu, sigma", lambda stats, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu))),
    "uniform": ("start, end", lambda stats, start, end: stats.uniform(start, end - start)),
    "triangular": ("start, mode, end", lambda stats, a, m, b: stats.triang((m - a) / (b - a), a, b - a)),
    "gumbel": ("mode, scale", lambda stats, mode, scale: stats.gumbel_r(mode, scale)),
    "weibull": ("shape, scale", lambda stats, shape, scale: stats.weibull_min(shape, scale=scale)),
}
_TAILS = 2.0 ** -np.arange(6, 44)


class FrozenDistribution(Protocol):
    """A distribution of `scipy.stats` with its parameters set."""

    dist: Any


Law: TypeAlias = str | FrozenDistribution


def _distribution(text: str) -> Any:
    """Return the scipy distribution of text such as "normal(0, 1)"."""
    from scipy import stats

    if not (found := re.fullmatch(r"\s*([\w-]+)\s*\((.*)\)\s*", text)):
        forms = ", ".join(f"{name}({parameters})" for name, (parameters, _) in _FAMILIES.items())
        raise InputError(f"{text!r} is no law; the laws are uniform, data, {forms}")
    parameters, make = _FAMILIES[one_of(found[1].lower(), "law", _FAMILIES)]
    numbers = np.array([float(exact_number(part.strip())) for part in found[2].split(",")])
    if len(numbers) != len(parameters.split(",")):
        raise InputError(f"the law {text!r} takes these numbers: {parameters}")
    return make(stats, *numbers)


def is_law(value: Any) -> bool:
    """Return whether a value is a frozen scipy law, or text such as "normal(0, 1)"."""
    return (
        value.partition("(")[0].strip().lower() in _FAMILIES
        if isinstance(value, str)
        else hasattr(value, "dist")
    )


def law_name(law: Any) -> str:
    """Return a law as short text."""
    if not hasattr(law, "dist"):
        return str(law)
    arguments = [*map(str, law.args), *(f"{name}={value}" for name, value in law.kwds.items())]
    return f"{law.dist.name}({', '.join(arguments)})"


def quadrature(law: Any, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points and probabilities that integrate a function which is smooth between `breaks`.

    `law` is text or a frozen scipy distribution. Gauss panels divide its probability, and halve into the tails.
    """
    with np.errstate(all="ignore"):  # scipy answers impossible parameters with NaN
        frozen = _distribution(law) if isinstance(law, str) else law
        if not hasattr(frozen, "dist") or np.ndim(frozen.median()):
            raise InputError(
                f"a law is text, such as 'normal(0, 1)', or a frozen scipy.stats law, not {law!r}"
            )
        least, greatest = frozen.ppf([_TAILS[-1], 1 - _TAILS[-1]])
    if not -np.inf < least <= greatest < np.inf:
        raise InputError(f"the law {law!r} has impossible parameters")
    if hasattr(frozen.dist, "xk"):  # made from a table, whose values need not be whole
        return frozen.dist.xk + (frozen.support()[0] - frozen.dist.xk[0]), frozen.dist.pk
    if hasattr(frozen, "pmf"):
        if greatest - least > MAX_ATOMS:
            raise LimitError(f"a discrete law may span {MAX_ATOMS:,} values")
        points = least + np.arange(round(greatest - least) + 1)
        return points, frozen.cdf(points + 0.5) - frozen.cdf(points - 0.5)
    cuts = np.concatenate([_TAILS, 1 - _TAILS, np.arange(1, 32) / 32, frozen.cdf(breaks)])
    edges = np.unique(cuts.clip(_TAILS[-1], 1 - _TAILS[-1]))[:, None]
    nodes, weights = np.polynomial.legendre.leggauss(12)
    halves = np.diff(edges, axis=0) / 2
    return frozen.ppf(edges[:-1] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()
