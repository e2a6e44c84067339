"""An exact operator in tree form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from exacttensor.operators.local import LocalOperator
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
    channels: the identity and the whole operator.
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

    def __repr__(self) -> str:
        entries = sum(map(len, self.transfers))
        return f"TreeOperator(dimension={len(self.leaves)}, largest bond={max(self.bond)}, entries={entries})"
