"""The alternating sweep: a centre walks round a tree tensor, and one core at a time is replaced.

Every core but the centre's is an isometry towards it, so the centre's core holds the tensor's coordinates in
an orthonormal frame. The `Sweep` owns the walk, the move of the centre and the cached messages, which express
a problem in that frame. A solver is a `LocalUpdate`. This one fits a tensor of given ranks to `target`:

    class Fit(LocalUpdate):
        def update(self, sweep, leg):
            return overlap.projected(sweep.centre, sweep.environments(overlap))

    overlap = Overlap(tree, arithmetic, ket=target.cores)
    sweep = Sweep(tree, start.orthogonalised().cores, arithmetic, [overlap])
    sweep.run(Fit())
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.tensors.cores.gauge import factorise, path
from exacttensor.tensors.cores.modes import fold, mode_product, unfold
from exacttensor.tensors.messages import MessagePass
from exacttensor.tensors.tree import DimensionTree

Move: TypeAlias = tuple[int, int | None]
"""A node at which the centre stops, and the neighbour to which it goes on; None ends the walk."""


@dataclass(frozen=True, eq=False)
class Split:
    """The centre's core as an isometry that stays behind, times the weights that go on along one leg.

    `weights` is (new rank, old rank). With a leading axis it carries several states, and that axis then leads
    the next centre's core. `messages` holds those of the isometry's messages that are already known.
    """

    isometry: Array
    weights: Array
    messages: Mapping[MessagePass, Any] = field(default_factory=dict)


class LocalUpdate:
    """What a solver does at each stop of a sweep. By default the tensor stays as it is."""

    def update(self, sweep: "Sweep", leg: int | None) -> Array:
        """Return the centre's new core. It will next be split along `leg`, unless that is None."""
        return sweep.core

    def split(self, sweep: "Sweep", leg: int) -> Split:
        """Return the centre's core split along `leg`. This is where a rank can change."""
        isometry, weights = factorise(unfold(sweep.core, leg), sweep.arithmetic)
        return Split(fold(isometry, sweep.core.shape, leg), weights)

    def on_edge(self, sweep: "Sweep", edge: int, weights: Array) -> Array:
        """Return new weights while they cross the edge above the node `edge`, where both messages are valid."""
        return weights


_UNCHANGED = LocalUpdate()


class Sweep:
    """The cores of a tensor, its centre, and for each of `passes` the messages that lead towards the centre.

    `cores` start as isometries towards the root. The leaves in `whole` keep their whole basis: they are
    taken into their parents and get no stop of their own. `known` gives upward messages that are at hand, for
    cores whose whole leaves are identities. Use a sweep inside the context of its arithmetic.
    """

    def __init__(
        self,
        tree: DimensionTree,
        cores: Sequence[Array],
        arithmetic: Arithmetic,
        passes: Iterable[MessagePass] = (),
        whole: Collection[int] = (),
        known: Mapping[MessagePass, Sequence[Any]] | None = None,
    ) -> None:
        self.tree, self.cores, self.arithmetic = tree, list(cores), arithmetic
        self.centre, self.whole = tree.root, frozenset(whole) - {tree.root}
        self.up: dict[MessagePass, list[Any]] = {rule: list(up) for rule, up in (known or {}).items()}
        self.down: dict[MessagePass, list[Any]] = {}
        for leaf in () if known else self.whole:
            parent, core = tree.parent[leaf], self.cores[leaf]
            self.cores[parent] = mode_product(self.cores[parent], core, self.leg(parent, leaf), arithmetic)
            self.cores[leaf] = arithmetic.eye(len(core))
        for rule in passes:
            self.down[rule] = [None] * tree.root + [rule.top()]
            if rule not in self.up:
                self.up[rule] = [*rule.upward(self.cores[:-1], rescale=False)[0], None]

    @property
    def core(self) -> Array:
        """The centre's core, the only one that may be replaced."""
        return self.cores[self.centre]

    @core.setter
    def core(self, core: Array) -> None:
        self.cores[self.centre] = core

    def leg(self, node: int, neighbour: int) -> int:
        """Return the leg of a node that leads to a neighbour."""
        children = self.tree.children[node]
        return children.index(neighbour) if neighbour in children else len(children) or 1

    def edge(self, leg: int) -> int:
        """Return the edge along a leg of the centre, which is named after its lower node."""
        children = self.tree.children[self.centre]
        return children[leg] if leg < len(children) else self.centre

    def environments(self, rule: MessagePass) -> list[Any]:
        """Return the message of one pass that arrives along each leg of the centre."""
        return rule.environments(self.centre, self.up[rule], self.down[rule][self.centre])

    def move(self, neighbour: int, update: LocalUpdate = _UNCHANGED) -> None:
        """Move the centre along one edge, and renew the messages on it."""
        node, leg = self.centre, self.leg(self.centre, neighbour)
        edge, split = self.edge(leg), update.split(self, leg)
        fresh, stale = (self.up, self.down) if edge == node else (self.down, self.up)
        for rule, messages in fresh.items():
            known = split.messages.get(rule)
            messages[edge] = (
                rule.message(node, leg, split.isometry, self.environments(rule)) if known is None else known
            )
        weights = update.on_edge(self, edge, split.weights)
        for messages in stale.values():
            messages[edge] = None
        arriving, axis = self.cores[neighbour], self.leg(neighbour, node)
        self.cores[node], self.centre = split.isometry, neighbour
        if weights.ndim == 2:
            self.core = mode_product(arriving, weights, axis, self.arithmetic)
        else:
            self.core = np.stack([mode_product(arriving, one, axis, self.arithmetic) for one in weights])

    def move_to(self, node: int, update: LocalUpdate = _UNCHANGED) -> None:
        """Move the centre to any node, with no stop on the way."""
        for _, neighbour in pairwise(path(self.tree, self.centre, node)):
            self.move(neighbour, update)

    def visit(self, nodes: Iterable[int], update: LocalUpdate = _UNCHANGED) -> Iterator[int]:
        """Make each node the centre in turn, and yield it. Nodes in order, or reversed, cost O(d) moves."""
        for node in nodes:
            self.move_to(node, update)
            yield node

    def tour(self) -> list[Move]:
        """Return the walk from the root down and up every edge, but for those of whole leaves."""
        moves: list[Move] = []
        stack = [(self.tree.root, iter(self.tree.children[self.tree.root]))]
        while stack:
            node, children = stack[-1]
            child = next((child for child in children if child not in self.whole), None)
            if child is None:
                stack.pop()
                moves.append((node, stack[-1][0] if stack else None))
            else:
                moves.append((node, child))
                stack.append((child, iter(self.tree.children[child])))
        return moves

    def run(self, update: LocalUpdate, moves: Iterable[Move] | None = None) -> None:
        """Update and split at each stop of `moves`, by default the `tour`, which ends at the root."""
        for node, neighbour in self.tour() if moves is None else moves:
            self.move_to(node)
            self.core = update.update(self, None if neighbour is None else self.leg(node, neighbour))
            if neighbour is not None:
                self.move(neighbour, update)
