"""Finding single variables and pairs that a residual depends on, by testing them all.

A pure interaction has no gradient at a model that ignores both its variables, so sweeps cannot find it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exacttensor.learn.inputs.sampling import SURVEYED_ROWS

_DEGREE = 2


@dataclass(frozen=True)
class Interaction:
    """A product of one or two basis functions, as {variable: degree}, and its coefficient."""

    degrees: dict[int, int]
    coefficient: float


def significant_terms(
    features: Sequence[np.ndarray], sizes: Sequence[int], residual: np.ndarray
) -> list[Interaction]:
    """Return the terms of low degree that correlate with `residual` beyond chance, the surest first.

    Each sum is divided by the root of its own sum of squares, so one odd row cannot make a term. Among m
    such ratios of noise, the largest square is about 2 log m. Cost O(n d²).
    """
    residual, roots = residual[:SURVEYED_ROWS], features[0][:SURVEYED_ROWS, :1]
    labels = [(j, k) for j, size in enumerate(sizes) for k in range(1, min(size, _DEGREE + 1))]
    columns = [features[j][:SURVEYED_ROWS, 1 : min(size, _DEGREE + 1)] for j, size in enumerate(sizes)]
    table = np.column_stack([columns[0] / roots, *columns[1:], np.ones(len(residual))])
    weighted = table * (roots * residual[:, None])
    sums = table.T @ weighted
    scores = sums**2 / ((table**2).T @ weighted**2 + 1e-300)
    owners = np.array([j for j, _ in labels] + [len(sizes)])
    tests = np.where(owners == len(sizes), len(owners), len(owners) ** 2 / 2)
    excess = np.where(owners[:, None] < owners, scores - 2 * np.log(tests) - 3, 0)
    terms = []
    for flat in np.argsort(-excess, axis=None)[: min(np.count_nonzero(excess > 0), len(owners))]:
        pair = divmod(int(flat), len(owners))
        product = roots[:, 0] * table[:, pair[0]] * table[:, pair[1]]
        degrees = dict(labels[index] for index in pair if index < len(labels))
        terms.append(Interaction(degrees, sums[pair] / (product @ product)))
    return terms
