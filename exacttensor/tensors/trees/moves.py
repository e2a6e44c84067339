"""Local changes of a tensor's tree, and the change from one tree to another by a series of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.tensors.cores.gauge import move_centre, path
from exacttensor.tensors.cores.modes import mode_product, unfold
from exacttensor.tensors.cores.ranks import Budget
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree

Move = tuple[int, tuple[int, ...] | None]
"""`(node, members)`: see `Shape.apply`."""


@dataclass
class Shape:
    """A tree that can be rearranged. Nodes keep their numbers, which are therefore not in post-order."""

    children: list[tuple[int, ...]]
    parent: list[int]
    variable: list[int | None]
    root: int

    @classmethod
    def of(cls, tree: DimensionTree) -> "Shape":
        return cls(list(tree.children), list(tree.parent), list(tree.variable), tree.root)

    def copy(self) -> "Shape":
        return Shape(self.children.copy(), self.parent.copy(), self.variable.copy(), self.root)

    def apply(self, node: int, members: tuple[int, ...] | None) -> None:
        """Dissolve the interior `node` into its parent, then gather the siblings `members` under it.

        With `members` None it is only dissolved. A `node` one past the last is new, and only gathers.
        """
        if node == len(self.children):
            self.children.append(())
            self.variable.append(None)
            self.parent.append(self.parent[(members or ())[0]])
        upper = self.parent[node]
        legs = self.legs(node)
        for leg in legs:
            self.parent[leg] = upper
        self.children[node] = members or ()
        if members:
            legs = tuple(node if leg == members[0] else leg for leg in legs if leg not in members[1:])
            for member in members:
                self.parent[member] = node
        self.children[upper] = legs

    def legs(self, node: int) -> tuple[int, ...]:
        """Return the children that the parent of `node` would have if `node` were dissolved."""
        siblings = self.children[self.parent[node]]
        return tuple(
            leg for child in siblings for leg in (self.children[node] if child == node else (child,))
        )


@dataclass
class Network:
    """Cores on a `Shape`, with their orthogonality centre."""

    shape: Shape
    cores: list[Array]
    centre: int
    arithmetic: Arithmetic = FLOAT64

    @classmethod
    def of(cls, tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic = FLOAT64) -> "Network":
        """Return the network of cores that are centred at the root."""
        return cls(Shape.of(tree), list(cores), tree.root, arithmetic)

    def copy(self) -> "Network":
        return replace(self, shape=self.shape.copy(), cores=self.cores.copy())

    def move_centre(self, target: int) -> None:
        move_centre(self.shape, self.cores, self.centre, target, self.arithmetic)
        self.centre = target

    def joined_size(self, node: int) -> int:
        """Return the number of entries of a node's core contracted with its parent's."""
        core = self.cores[node]
        return core.size * self.cores[self.shape.parent[node]].size // core.shape[-1] ** 2

    def apply(self, node: int, members: tuple[int, ...] | None, budget: Budget) -> None:
        """Make the move of `Shape.apply`, truncating the one new edge. The centre ends at the parent."""
        shape, cores = self.shape, self.cores
        if node == len(cores):
            upper = shape.parent[(members or ())[0]]
            self.move_centre(upper)
            legs, joined = shape.children[upper], cores[upper]
            cores.append(joined)
        else:
            upper = shape.parent[node]
            if self.centre != node:
                self.move_centre(upper)
            legs, axis = shape.legs(node), shape.children[upper].index(node)
            check_entries(self.joined_size(node), self.arithmetic, "a core on the way to the new tree")
            joined = mode_product(cores[upper], unfold(cores[node], -1), axis, self.arithmetic)
            joined = joined.reshape(*joined.shape[:axis], *cores[node].shape[:-1], *joined.shape[axis + 1 :])
        shape.apply(node, members)
        self.centre = upper
        if members is None:
            cores[upper] = joined
            return
        others = [leg for leg in shape.children[upper] if leg != node]
        joined = joined.transpose(*(legs.index(leg) for leg in (*members, *others)), -1)
        inside, outside = joined.shape[: len(members)], joined.shape[len(members) :]
        basis, weights = budget.split(joined.reshape(prod(inside), -1))
        cores[node] = basis.reshape(*inside, -1)
        axes = list(range(1, len(outside) + 1))
        axes.insert(shape.children[upper].index(node), 0)
        cores[upper] = weights.reshape(-1, *outside).transpose(axes)

    def finish(self) -> tuple[DimensionTree, list[Array], list[int]]:
        """Return the tree, its cores centred at the root, and each new node's old number."""
        self.move_centre(self.shape.root)
        tree, order = DimensionTree.from_children(self.shape.children, self.shape.variable, self.shape.root)
        return tree, [self.cores[old] for old in order], order


def made_binary(shape: Shape) -> Iterator[Move]:
    """Make moves on `shape`, and yield them, until each interior node has two children."""
    for node in range(len(shape.children)):
        while len(shape.children[node]) > 2:
            move = len(shape.children), shape.children[node][:2]
            shape.apply(*move)
            yield move


def brought_together(shape: Shape, mover: int, target: int) -> Iterator[Move]:
    """Make moves on a binary `shape`, and yield them, until the disjoint subtrees given are siblings."""
    route = path(shape, mover, target)[1:]
    for step, ahead in pairwise(route[1:]):
        joint = shape.parent[mover]
        if shape.parent[step] == joint:  # going down
            move: Move = step, (mover, ahead)
        elif shape.parent[step] == ahead:  # going up
            move = joint, tuple(leg for leg in shape.legs(joint) if leg != mover)
        else:  # over the top
            move = joint, (mover, ahead)
        shape.apply(*move)
        yield move


def plan(source: DimensionTree, target: DimensionTree) -> list[Move]:
    """Return moves that turn `source` into `target`, up to the order of children."""
    shape = Shape.of(source)
    moves = list(made_binary(shape))
    found: list[int] = []  # the node of `shape` that stands for each node of the target
    extra: list[int] = []
    for children, variable in zip(target.children, target.variable, strict=True):
        gathered, *rest = [found[child] for child in children] or [source.leaf[variable or 0]]
        for count, child in enumerate(rest):
            if count:
                extra.append(gathered)
            moves += brought_together(shape, child, gathered)
            gathered = shape.parent[child]
        found.append(gathered)
    return moves + [(node, None) for node in extra]


def arranged(tree: DimensionTree, cores: Sequence[Array], target: DimensionTree) -> list[Array]:
    """Return the cores on `target`, which is `tree` up to the order of children."""
    found: list[int] = []
    result = []
    for children, variable in zip(target.children, target.variable, strict=True):
        node = tree.parent[found[children[0]]] if children else tree.leaf[variable or 0]
        axes = [tree.children[node].index(found[child]) for child in children] or [0]
        found.append(node)
        result.append(cores[node].transpose(*axes, -1))
    return result
