"""The law of a table's columns, from the density of the model's variables, which include flags for atoms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import cast

import numpy as np

from exacttensor.errors import LimitError, MismatchError
from exacttensor.learn.density.mixtures.blend import Blend
from exacttensor.learn.density.variables.axes import Axis, ContinuousAxis, DiscreteAxis
from exacttensor.learn.growth.history import History
from exacttensor.learn.inputs.sampling import SURVEYED_ROWS

MAX_CUMULATED_ATOMS = 10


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
        inner = inner[:SURVEYED_ROWS]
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
