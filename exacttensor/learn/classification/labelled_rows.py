"""The rows that a classifier learns from, with their classes and weights."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from exacttensor.checks import row_weights
from exacttensor.errors import InputError
from exacttensor.learn.inputs.sampling import ENOUGH_HELD_OUT, copy_groups

FOLDS = 4


@dataclass(frozen=True)
class LabelledRows:
    """X (n, d), each row's position in `classes`, and positive `weights`."""

    X: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, sample_weight: ArrayLike | None) -> "LabelledRows":
        """Return the rows of positive weight."""
        weights = row_weights(sample_weight, len(X))
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])
        if not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y holds one class, {classes[0]}; a classifier needs two or more")
        return cls(X, labels, weights, classes)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.X[rows], self.labels[rows], self.weights[rows], self.classes)

    def normalised(self) -> "LabelledRows":
        """Return the rows with weights of mean one."""
        return replace(self, weights=self.weights / self.weights.mean())

    def without_copies(self) -> "LabelledRows":
        """Return distinct rows in sorted order, each with the total weight of its copies. Discrete data stays."""
        rows = self[np.lexsort([self.labels, *self.X.T])]
        if (groups := copy_groups(rows.X)) is None:
            return self if (rows.X[1:] == rows.X[:-1]).all(axis=1).any() else rows
        firsts = np.flatnonzero(np.diff(groups, prepend=-1) | np.diff(rows.labels, prepend=-1))
        return replace(rows[firsts], weights=np.add.reduceat(rows.weights, firsts))

    def shares(self) -> np.ndarray:
        """Return each class's share of the weight."""
        return np.bincount(self.labels, self.weights, len(self.classes)) / self.weights.sum()

    def targets(self, smoothing: float = 0.0, dtype: DTypeLike = float) -> np.ndarray:
        """Return (n, classes): each row's weight at its class, but for a share that is spread over all."""
        targets = np.full((len(self), len(self.classes)), smoothing / len(self.classes), dtype, order="F")
        targets[np.arange(len(self)), self.labels] += 1 - smoothing
        targets *= self.weights.astype(dtype)[:, None]
        return targets

    def brier(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's weight times the squared error of its probabilities."""
        errors = probabilities - (self.labels[:, None] == np.arange(len(self.classes)))
        return (errors**2).sum(axis=1) * self.weights

    def folds(self, rng: np.random.Generator) -> np.ndarray:
        """Return masks (k, n) of a quarter of each class; as few as hold enough rows. A class of one is in none."""
        order = rng.permutation(len(self))
        folds = np.argsort(order[np.argsort(self.labels[order], kind="stable")]) % FOLDS
        folds[np.bincount(self.labels)[self.labels] == 1] = -1
        return folds == np.arange(min(FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / len(self))))[:, None]
