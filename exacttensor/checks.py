"""Checks of the plain arguments that every layer takes: counts, names, lists and seeds."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any, SupportsFloat, TypeAlias, TypeVar

import numpy as np

from exacttensor.errors import InputError, LimitError, MismatchError

MAX_RANGE = 10_000_000

Item = TypeVar("Item")
Seed: TypeAlias = "int | Sequence[int] | np.random.Generator | np.random.RandomState | None"
Tolerance: TypeAlias = SupportsFloat | str | None
"""A relative error, in any number type or as text, since it may lie below the range of float64."""


def whole(value: Any, name: str, least: int, most: int | None = None) -> int:
    """Return `value` as an int from `least` to `most`. One above `most` raises `LimitError`."""
    span = f"of at least {least}" if most is None else f"from {least} to {most}"
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    number = int(value)
    if number < least:
        raise InputError(f"{name} must be a whole number {span}, not {number}")
    if most is not None and number > most:
        raise LimitError(f"{name} must be a whole number {span}; {number} is past that limit")
    return number


def positive(value: Any, name: str, below: float = math.inf, or_zero: bool = False) -> float:
    """Return a real number of any type as a float above zero, or from zero on, and under `below`."""
    span = f"in {'[' if or_zero else '('}0, {below:g})"
    wanted = "positive" if span == "in (0, inf)" else f"a number {span}"
    try:
        number = math.nan if isinstance(value, str | bool | np.complexfloating) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    except OverflowError:
        number = math.inf
    if number in (0, math.inf) and 0 < value < below:
        raise LimitError(f"{name} is outside the range of float64")
    if not (0 < number < below or (or_zero and number == 0)):
        raise InputError(f"{name} must be {wanted}, not {value!r}")
    return number


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`; the error names the closest choice, or else all."""
    if isinstance(value, str) and value in choices:
        return value
    hint = suggestion(str(value), choices) or f"; choose from {', '.join(choices)}"
    raise InputError(f"unknown {name} {value!r}{hint}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean …?" for the known word closest to a misspelt one, or nothing."""
    by_spelling = {name.lower(): name for name in sorted(known)}
    close = get_close_matches(word.lower(), by_spelling, n=1)
    return f"; did you mean {by_spelling[close[0]]!r}?" if close else ""


def as_list(value: Any) -> list[Any] | None:
    """Return the entries of a list, tuple, range, numpy array or sympy matrix; None for anything else."""
    if isinstance(value, range) and value[MAX_RANGE:]:
        raise LimitError(f"a range has at most {MAX_RANGE:,} entries")
    if isinstance(value, list | tuple | range):
        return list(value)
    return value.tolist() if getattr(value, "shape", ()) and hasattr(value, "tolist") else None


def for_each(value: Any, dimension: int, read: Callable[[Any], Item], noun: str = "value") -> list[Item]:
    """Read one value for all variables, or a list with one for each. An error names the entry."""
    entries = as_list(value)
    if entries is None:
        return [read(value)] * dimension
    if len(entries) != dimension:
        raise MismatchError(f"give one {noun} or a list of {dimension}, not of {len(entries)}")
    results: list[Item] = []
    try:
        results.extend(map(read, entries))
    except InputError as error:
        raise type(error)(f"entry {len(results)}: {error}") from None
    return results


def generator(seed: Seed) -> np.random.Generator:
    """Return a generator from whatever numpy takes as a seed, or from scikit-learn's `RandomState`."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"a seed is a whole number of at least 0, a generator or None, not {seed!r}"
        ) from None


def row_weights(weights: Any, count: int) -> np.ndarray:
    """Return `sample_weight` as `count` floats; None gives ones."""
    try:
        weights = np.ones(count) if weights is None else np.asarray(weights, float)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers") from None
    if weights.shape != (count,):
        raise MismatchError(f"sample_weight has shape {weights.shape}, but there are {count} rows")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("sample_weight must be finite and not negative, and not every weight may be zero")
    return weights
