"""Atoms: values, such as no rain or a detection limit, that a continuous variable takes with a positive chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import cast

import numpy as np
import scipy

from exacttensor.errors import LimitError, MismatchError
from exacttensor.learn.density.mixtures.blend import Blend
from exacttensor.learn.density.variables.axes import Axis, ContinuousAxis, DiscreteAxis
from exacttensor.learn.growth.history import History
from exacttensor.tensors.tree import DimensionTree

MAX_CUMULATED_ATOMS = 10
_LEAST_SHARE = 0.01
_OTHER_VALUES = 5
_SWEEPS = 3
_REGRESSED_ROWS = 2000
_DRAWS = 20_000
_JUDGED_ROWS = 5000


def find_atoms(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return those of the ascending `levels` that have far more rows than rounding would give them."""
    if len(levels) <= _OTHER_VALUES:
        return levels[:0]
    # The third highest count within: two atoms may stand out, but three heaps of like size are rounding.
    usual = np.partition(counts[1:-1], -3)[-3]
    found = (counts > 4 * (usual + np.sqrt(usual - 1))) & (counts >= _LEAST_SHARE * counts.sum())
    # Censoring shows at an end, even below the counts of the bulk.
    next_ones = np.array([counts[1:4].max(), counts[-4:-1].max()])
    found[[0, -1]] |= counts[[0, -1]] > 3 * next_ones + 8 * np.sqrt(next_ones)
    return levels[found & (len(levels) - found.sum() >= _OTHER_VALUES)]


def fill(
    points: np.ndarray, gaps: Mapping[int, np.ndarray], axes: Sequence[Axis], rng: np.random.Generator
) -> None:
    """Overwrite the rows `gaps[column]` with likely values, by chained regressions of normal scores.

    Any filling is integrated out again. But one that ignored the other columns would cost a mixture a component
    for each pattern of atoms, and copies of real values would be learned by heart. The flags are the last columns.
    """
    scores = np.zeros(points.shape)
    for column, x in enumerate(points.T):
        real = ~gaps.get(column, np.zeros(len(x), bool))
        _, index, counts = np.unique(x[real], return_inverse=True, return_counts=True)
        scores[real, column] = scipy.special.ndtri((counts.cumsum() - counts / 2) / len(index))[index]
    for _ in range(_SWEEPS):
        for flag, (column, rows) in enumerate(gaps.items(), len(axes) - len(gaps)):
            seen = scores[rng.permutation(np.flatnonzero(~rows))[:_REGRESSED_ROWS]]
            y, centre = seen[:, column].copy(), seen.mean(axis=0)
            seen -= centre
            seen[:, [column, flag]] = 0
            slopes, noise = _regression(seen, y)
            scores[rows, column] = rng.normal((scores @ slopes)[rows] - centre @ slopes, noise)
    for column, rows in gaps.items():
        draws = axes[column].draw(axes[column].marginal[:, None], np.ones((_DRAWS, 1)), rng)
        points[rows, column] = np.quantile(draws, scipy.special.ndtr(scores[rows, column]))


def _regression(rows: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a ridge regression's slopes, and the deviation of its leave-one-out errors."""
    solved = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T)
    return solved @ y, float(np.std((y - rows @ (solved @ y)) / (1 - np.einsum("nj,jn->n", rows, solved))))


def with_flags(tree: DimensionTree, columns: Sequence[int]) -> DimensionTree:
    """Return the tree with a flag beside the leaf of each of these columns."""
    children, variables = list(tree.children), list(tree.variable)
    for flag, column in enumerate(columns, tree.dimension):
        children[tree.leaf[column]], variables[tree.leaf[column]] = (len(children), len(children) + 1), None
        children += [(), ()]
        variables += [column, flag]
    return DimensionTree.from_children(children, variables, tree.root)[0]


@dataclass(frozen=True)
class Law:
    """The density of a table's columns: by counting at atoms, and by Lebesgue measure elsewhere.

    The variables of `blend` are the columns, then a discrete flag for each key of `stand_ins`. A flag is the
    column's value if that is an atom, and else `stand_ins[column]`. At an atom the column's own variable
    means nothing, and is integrated out.
    """

    blend: Blend
    stand_ins: dict[int, float]

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Each column's own variable."""
        return self.blend.tree.visible_axes[: len(self.blend.tree.visible) - len(self.stand_ins)]

    @property
    def flags(self) -> dict[int, int]:
        """The variable of each column's flag."""
        return {column: flag for flag, column in enumerate(self.stand_ins, len(self.axes))}

    @property
    def atoms(self) -> dict[int, list[float]]:
        axes, atoms = self.blend.tree.visible_axes, {}
        for column, flag in self.flags.items():
            axis, stand_in = axes[flag], self.stand_ins[column]
            continuous = 0 <= column < flag and isinstance(axes[column], ContinuousAxis)
            if not (continuous and isinstance(axis, DiscreteAxis) and stand_in in axis.levels):
                raise MismatchError("the atoms do not fit the variables")
            atoms[column] = axis.levels[axis.levels != stand_in].tolist()
        return atoms

    def inner(self, points: np.ndarray) -> np.ndarray:
        """Return the blend's variables at (n, d) points, with NaN for those to integrate out."""
        inner = np.c_[points, points[:, list(self.stand_ins)]]
        for (column, atoms), flag in zip(self.atoms.items(), self.flags.values(), strict=True):
            at_atom = np.isin(points[:, column], atoms)
            inner[at_atom, column], inner[~at_atom, flag] = np.nan, self.stand_ins[column]
        return inner

    def outer(self, inner: np.ndarray) -> np.ndarray:
        """Return the rows that values of the blend's variables stand for; `inner` is overwritten."""
        for column, flag in self.flags.items():
            np.copyto(inner[:, column], inner[:, flag], where=inner[:, flag] != self.stand_ins[column])
        return inner[:, : len(self.axes)]

    def cumulative(self, points: np.ndarray) -> np.ndarray:
        """Return the chance that every column is at most its value, for (n, d) points.

        A column with atoms is at one of them or not, so m such columns take 2ᵐ boxes.
        """
        bounded = [j for j in range(len(self.axes)) if (points[:, j] < np.inf).any()] or [0]
        if len(bounded) < len(self.axes):
            return self.marginal(bounded).cumulative(points[:, bounded])
        if len(self.stand_ins) > MAX_CUMULATED_ATOMS:
            raise LimitError(
                f"a distribution function bounds at most {MAX_CUMULATED_ATOMS} columns with atoms"
            )
        total, axes = np.zeros(len(points)), self.blend.tree.visible_axes
        for at_atoms in product([False, True], repeat=len(self.stand_ins)):
            sides = [axis.below(x) for axis, x in zip(self.axes, points.T, strict=True)]
            for (column, flag), at_atom in zip(self.flags.items(), at_atoms, strict=True):
                levels = cast(DiscreteAxis, axes[flag]).levels
                reached, is_atom = levels <= points[:, [column]], levels != self.stand_ins[column]
                sides.append(np.broadcast_to(reached & is_atom if at_atom else ~is_atom, reached.shape))
                sides[column] = np.where(at_atom, np.inf, sides[column])
            total += self.blend.mass(sides)
        return total.clip(0, 1)

    def without_filling(self, history: History, inner: np.ndarray) -> History:
        """Return the history with the columns' risks: less the part of the filled values in `inner`."""
        inner = inner[:_JUDGED_ROWS]
        shift = np.mean(
            self.blend.log_density(inner) - self.blend.log_density(self.inner(self.outer(inner.copy())))
        )
        steps = (
            replace(one, training=one.training + shift, held_out=one.held_out + shift) for one in history
        )
        return replace(history, steps=tuple(steps))

    def marginal(self, columns: Sequence[int]) -> "Law":
        """Return the law of these columns, in this order."""
        flags = self.flags
        stand_ins = {place: self.stand_ins[j] for place, j in enumerate(columns) if j in flags}
        return Law(self.blend.marginal([*columns, *(flags[j] for j in columns if j in flags)]), stand_ins)

    def conditional(self, values: Mapping[int, float]) -> "Law":
        """Return the law of the other columns, given `values[column]`."""
        given = self.marginal(list(values))
        rest = self.marginal([j for j in range(len(self.axes)) if j not in values])
        row = given.inner(np.array([list(values.values())], float))[0]
        variables = [*values, *(self.flags[j] for j in values if j in self.stand_ins)]
        known = {j: value for j, value in zip(variables, row, strict=True) if not np.isnan(value)}
        kept = [j for j in range(len(self.blend.tree.visible)) if j in known or j not in variables]
        blend = self.blend.marginal(kept).conditional({kept.index(j): value for j, value in known.items()})
        return Law(blend, rest.stand_ins)
