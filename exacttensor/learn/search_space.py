"""Reading the settings that the tree estimators share: the starting tree, the domain and held-out rows."""

from typing import Any

import numpy as np

from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError, LimitError, MismatchError
from exacttensor.tensors import arguments
from exacttensor.tensors.tree import DimensionTree

MAX_END = 1e307
"""So that the length of a domain is a float."""


def starting_tree(tree: Any, dimension: int, rng: np.random.Generator) -> DimensionTree:
    """Return the tree meant by "balanced", "linear", "random" (a permuted linear one) or nested lists."""
    if tree is None or isinstance(tree, str):
        if tree not in ("balanced", "linear", "random"):
            raise InputError(f"tree must be 'balanced', 'linear', 'random' or nested lists, not {tree!r}")
        order = rng.permutation(dimension).tolist() if tree == "random" else None
        return (DimensionTree.balanced if tree == "balanced" else DimensionTree.linear)(dimension, order)
    return arguments.tree(tree, dimension)


def given_domains(domain: Any, dimension: int) -> list[Interval | None]:
    """Return an interval for each variable, or None for "from the data", given one for all or one each."""
    if domain is None or isinstance(domain, str | Interval):
        return [None if domain is None else _interval(domain)] * dimension
    if not np.iterable(domain):
        raise InputError(
            f"domain must be two ends, or a list with two ends for each variable, not {domain!r}"
        )
    items = list(domain)
    if not any(map(_is_interval, items)):
        return [_interval(items)] * dimension
    if len(items) != dimension:
        raise MismatchError(f"domain has {len(items)} intervals, but the data has {dimension} variables")
    return [None if item is None else _interval(item) for item in items]


def _interval(domain: Any) -> Interval:
    interval = Interval.of(domain)
    if any(end.is_finite and abs(float(end)) > MAX_END for end in (interval.start, interval.end)):
        raise LimitError(f"a finite end of a domain is at most {MAX_END:g} in size")
    return interval


def _is_interval(item: Any) -> bool:
    if isinstance(item, str):
        return item in ("line", "half-line")
    return item is None or isinstance(item, Interval) or np.iterable(item)


def split_rows(count: int, held_out: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled row numbers to fit and to hold out; a single row serves as both."""
    order = rng.permutation(count)
    held_out = max(min(held_out, count - 1), 1)
    return order[held_out:] if count > 1 else order, order[:held_out]
