"""An exact operator in tree form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from exacttensor.arithmetic import Arithmetic
from exacttensor.errors import MismatchError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.series import Series
from exacttensor.tensors.tree import DimensionTree


class Transfer(NamedTuple):
    """One summand of a node's channel: a coefficient times the product of one channel of each child."""

    channel: int
    children: tuple[int, ...]
    coefficient: Any


@dataclass(frozen=True, repr=False)
class TreeOperator:
    """Each node carries a few operators on the variables below it, its channels.

    `leaves[variable]` lists a leaf's channels. `transfers[node]` builds an interior node's channels from
    its children's, and is empty at a leaf. Channel 0 of every node is the identity. The root has two
    channels: the identity and the whole operator. After `plus`, some of the leaves' channels are a `Series`.
    """

    tree: DimensionTree
    leaves: tuple[tuple[LocalOperator, ...], ...]
    transfers: tuple[tuple[Transfer, ...], ...]

    @cached_property
    def bond(self) -> tuple[int, ...]:
        """The number of channels of each node."""
        return tuple(
            transfers[-1].channel + 1 if variable is None else len(self.leaves[variable])
            for variable, transfers in zip(self.tree.variable, self.transfers, strict=True)
        )

    @cached_property
    def rounded(self) -> dict[Arithmetic, Any]:
        """The transfers in each arithmetic that they have been rounded into."""
        return {}

    def plus(self, function: TreeFunction) -> "TreeOperator":
        """Return the sum with multiplication by a function on the same tree, whose ranks are added to the bonds."""
        if function.tree != self.tree:
            raise MismatchError(
                "the potential is a function on another tree, and the states must lie on that"
            )
        leaves: list[tuple[Any, ...]] = list(self.leaves)
        transfers, arithmetic = list(self.transfers), function.arithmetic
        *cores, root = function.tensor.arrays
        with arithmetic.context():
            cores = [
                arithmetic.settle(core) for core in (*cores, arithmetic.ldexp(root, function.tensor.exponent))
            ]
        for node, (core, variable) in enumerate(zip(cores, self.tree.variable, strict=True)):
            if variable is None:
                channels = np.moveaxis(arithmetic.export(core), -1, 0)
                first = [
                    1 if node == self.tree.root else self.bond[node],
                    *(self.bond[c] for c in self.tree.children[node]),
                ]
                places = (np.indices(channels.shape).reshape(core.ndim, -1).T + first).tolist()
                added = zip(places, channels.ravel().tolist(), strict=True)
                transfers[node] += tuple(
                    Transfer(place[0], tuple(place[1:]), value)
                    for place, value in added
                    if value != 0 or place is places[-1]  # the last one tells the number of channels
                )
            elif node == self.tree.root:
                leaves[0] = leaves[0][0], Series(function.bases[0], core[:, 0], leaves[0][1])
            else:
                leaves[variable] += tuple(Series(function.bases[variable], column) for column in core.T)
        return TreeOperator(self.tree, tuple(leaves), tuple(transfers))

    def __repr__(self) -> str:
        entries = sum(map(len, self.transfers))
        return f"TreeOperator(dimension={len(self.leaves)}, largest bond={max(self.bond)}, entries={entries})"
