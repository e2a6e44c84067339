"""What the adaptation loop asks of a loss."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from exacttensor.tensors.tree_tensor import TreeTensor

SETTLED = 0.02
"""An iteration stops once it gains this share of what its parameters gain by fitting noise."""
MOST_ITERATIONS = 60
"""An iteration of EM or L-BFGS that has not settled by then ends all the same."""
NEGLIGIBLE = 1e-3
"""A gain in a mean log density."""
_TIED = 0.25
"""Risks closer than this many standard errors of their difference count as equal."""


@dataclass(frozen=True)
class Score:
    """How well one model does. Lower is better, and risks may be negative."""

    training: float
    """The mean loss over the rows that were fitted."""
    held_out: np.ndarray
    """One loss a row, from rows that were not fitted or by leave-one-out; the same rows at every call."""
    resolution: float
    """The squared norm that one free coefficient picks up from sampling noise, such as σ²/n."""
    overfit: float = 0.0
    """The squared norm of the part of the model that may be overfitted, where the loss can tell."""

    @property
    def risk(self) -> float:
        """The estimate of the risk on new rows."""
        return float(np.mean(self.held_out))


class SampleLoss(Protocol):
    """A risk over fixed samples, with the means to lower it.

    Tensors are float64 and hold coefficients in nested orthonormal bases. A leaf core with s rows uses
    the first s functions of its variable, so a tensor's shape says which degrees it has.
    """

    def fit(self, tensor: TreeTensor) -> TreeTensor:
        """Return a tensor of lower risk with the same tree, and ranks and shape no larger."""

    def enrich(self, tensor: TreeTensor, rng: np.random.Generator) -> TreeTensor:
        """Return nearly the same function on the same tree with higher ranks, as a start for `fit`."""

    def score(self, tensor: TreeTensor) -> Score:
        """Return the training and held-out losses."""


def clear_gain(gains: np.ndarray, standard_errors: float = _TIED, margin: float = 0.0) -> bool:
    """Say whether the mean of held-out rows' gains passes `margin` by so many of its standard errors."""
    return bool(gains.mean() > margin + standard_errors * gains.std() / np.sqrt(len(gains)))
