"""Dimension trees: nested partitions of the variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any

from exacttensor.checks import whole
from exacttensor.errors import InputError


@dataclass(frozen=True, repr=False)
class DimensionTree:
    """A rooted tree whose leaves are the variables 0 … d − 1.

    Nodes are numbered in post-order: a subtree is a run of consecutive nodes that ends at its top, and the
    root is last. `children[node]` is empty at a leaf, and `variable[node]` is None elsewhere.
    """

    children: tuple[tuple[int, ...], ...]
    variable: tuple[int | None, ...]

    @classmethod
    def from_children(
        cls, children: Sequence[Sequence[int]], variable: Sequence[int | None], root: int
    ) -> tuple["DimensionTree", list[int]]:
        """Return the tree below `root`, whose nodes have any numbering, and each new node's old number."""
        order: list[int] = []
        stack = [root]
        while stack and len(order) <= len(children):
            order.append(stack.pop())
            stack.extend(children[order[-1]])
        order.reverse()
        new = {old: node for node, old in enumerate(order)}
        if len(new) < len(order):
            raise InputError("a node appears twice in a dimension tree")
        if any(len(children[old]) == 1 for old in order):
            raise InputError("an interior node of a dimension tree needs at least two children")
        leaves = [variable[old] for old in order if not children[old]]
        if set(leaves) != set(range(len(leaves))):
            raise InputError(f"the leaves of a tree must be the variables 0 to {len(leaves) - 1}, once each")
        tree = cls(
            tuple(tuple(new[child] for child in children[old]) for old in order),
            tuple(None if children[old] else variable[old] for old in order),
        )
        return tree, order

    @classmethod
    def from_nested(cls, nested: Any) -> "DimensionTree":
        """Return the tree written as nested lists of variables, such as `[[0, 1], [2, [3, 4]]]`."""
        items = [nested]
        children: list[range] = []
        variable: list[int | None] = []
        seen: set[int] = set()
        for item in items:
            while True:
                if isinstance(item, list | tuple):
                    if id(item) in seen:
                        raise InputError("a list appears twice in a dimension tree")
                    seen.add(id(item))
                if not isinstance(item, list | tuple | range) or len(item) != 1:
                    break
                item = item[0]
            if isinstance(item, Integral):
                children.append(range(0))
                variable.append(int(item))
            elif isinstance(item, list | tuple | range) and item:
                children.append(range(len(items), len(items) + len(item)))
                variable.append(None)
                items.extend(item)
            else:
                raise InputError(f"a tree is nested lists of variable numbers, but it holds {item!r}")
        return cls.from_children(children, variable, 0)[0]

    @classmethod
    def linear(cls, dimension: int, order: Sequence[int] | None = None) -> "DimensionTree":
        """Return the tree [[[0, 1], 2], …] of a tensor train, with the variables in `order`."""
        train = _train(whole(dimension, "dimension", 1))
        return train if order is None else train.permuted(order)

    @classmethod
    def balanced(cls, dimension: int, order: Sequence[int] | None = None, arity: int = 2) -> "DimensionTree":
        """Return the tree that splits the variables into `arity` even runs, again and again."""
        whole(arity, "arity", 2)

        def divide(variables: list[int]) -> Any:
            if len(variables) <= arity:
                return variables
            ends = [-(-len(variables) * part // arity) for part in range(arity + 1)]
            return [divide(variables[ends[part] : ends[part + 1]]) for part in range(arity)]

        return cls.from_nested(divide(_ordered(dimension, order)))

    @classmethod
    def tucker(cls, dimension: int, order: Sequence[int] | None = None) -> "DimensionTree":
        """Return the tree in which every variable is a child of the root."""
        return cls.from_nested(_ordered(dimension, order))

    def permuted(self, permutation: Sequence[int]) -> "DimensionTree":
        """Return the same shape with each variable v replaced by `permutation[v]`."""
        new = _ordered(self.dimension, permutation)
        return DimensionTree(self.children, tuple(None if v is None else new[v] for v in self.variable))

    def __len__(self) -> int:
        return len(self.children)

    @property
    def root(self) -> int:
        return len(self.children) - 1

    @cached_property
    def dimension(self) -> int:
        return len(self.leaf)

    @cached_property
    def leaf(self) -> tuple[int, ...]:
        """The node of each variable."""
        nodes = {variable: node for node, variable in enumerate(self.variable) if variable is not None}
        return tuple(nodes[variable] for variable in range(len(nodes)))

    @cached_property
    def parent(self) -> tuple[int, ...]:
        """The parent of each node; −1 for the root."""
        parents = [-1] * len(self)
        for node, children in enumerate(self.children):
            for child in children:
                parents[child] = node
        return tuple(parents)

    @cached_property
    def first(self) -> tuple[int, ...]:
        """The first node of each subtree, which is therefore `range(first[node], node + 1)`."""
        first: list[int] = []
        for node, children in enumerate(self.children):
            first.append(first[children[0]] if children else node)
        return tuple(first)

    @cached_property
    def joints(self) -> tuple[tuple[int, tuple[int, ...]], ...]:
        """Each interior node in order, with its children."""
        return tuple((node, children) for node, children in enumerate(self.children) if children)

    def variables(self, node: int) -> tuple[int, ...]:
        """Return the variables below a node, from left to right."""
        return tuple(v for v in self.variable[self.first[node] : node + 1] if v is not None)

    def to_record(self) -> dict[str, Any]:
        return {"children": self.children, "variable": self.variable}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "DimensionTree":
        tree, order = cls.from_children(record["children"], record["variable"], len(record["children"]) - 1)
        if order != list(range(len(record["children"]))):
            raise InputError("the nodes of a stored tree are not in post-order")
        return tree

    def __repr__(self) -> str:
        parts: list[str] = []
        stack: list[int | str] = [self.root]
        while stack:
            item = stack.pop()
            if isinstance(item, str):
                parts.append(item)
            elif not self.children[item]:
                parts.append(str(self.variable[item]))
            else:
                stack.append("]")
                for child in reversed(self.children[item]):
                    stack += [child, ", "]
                stack[-1] = "["
        return f"DimensionTree({''.join(parts)})"


@lru_cache(maxsize=16)
def _train(dimension: int) -> DimensionTree:
    children: list[tuple[int, ...]] = [()]
    variable: list[int | None] = [0]
    for leaf in range(1, dimension):
        children += [(), (2 * leaf - 2, 2 * leaf - 1)]
        variable += [leaf, None]
    return DimensionTree(tuple(children), tuple(variable))


def _ordered(dimension: int, order: Sequence[int] | None) -> list[int]:
    variables = list(range(whole(dimension, "dimension", 1)))
    if order is not None and sorted(order) != variables:
        raise InputError(f"the order must be a permutation of 0 to {dimension - 1}")
    return variables if order is None else [int(variable) for variable in order]
