"""Reading the settings that the tree estimators share: the starting tree, the domain and held-out rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exacttensor.bases.interval import Interval, each_domain
from exacttensor.errors import InputError, LimitError
from exacttensor.learn.inputs.columns import in_order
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


def given_domains(domain: Any, names: Sequence[Any]) -> list[Interval | None]:
    """Return an interval for each variable, or None for "from the data", given one, a list or a dict."""
    return each_domain(in_order(domain, names), len(names), _interval)


def _interval(domain: Any) -> Interval | None:
    if domain is None:
        return None
    interval = Interval.of(domain)
    if any(end.is_finite and abs(float(end)) > MAX_END for end in (interval.start, interval.end)):
        raise LimitError(f"a finite end of a domain is at most {MAX_END:g} in size")
    return interval


def split_rows(count: int, held_out: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled row numbers to fit and to hold out; a single row serves as both."""
    order = rng.permutation(count)
    held_out = max(min(held_out, count - 1), 1)
    return order[held_out:] if count > 1 else order, order[:held_out]
