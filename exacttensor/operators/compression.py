"""A sum of products as a tree operator with the fewest channels, by exact elimination from the leaves up.

Nodes are visited in post-order. At each stage the operator is a sum of terms, each a rational number
times (channels of finished subtrees) × (factors of leaves still to come) × (an irrational constant).
The terms that touch a node form a matrix, with what lies below the node as rows and all the rest as
columns, and its rank factorisation gives the node's channels. A term waits at the next node that it
touches, so the cost follows the size of the operator, not the dimension times the number of terms.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import sympy

from exacttensor.formulas.rationals import Rational, quotient
from exacttensor.formulas.sum_of_products import (
    Expansion,
    collect,
    split_irrational,
)
from exacttensor.operators.elimination import Matrix, Outer, Vector, rank_factorisation
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.tree_operator import Transfer, TreeOperator
from exacttensor.tensors.tree import DimensionTree

Rest: TypeAlias = tuple[int, int, Any]
"""A term but for its rational coefficient: finished channels, factors to come, irrational or None."""


class _Lists:
    """Linked lists of (node, item), each list numbered once, so that a term of any length hashes at once."""

    def __init__(self, past_the_end: int) -> None:
        self.cells: list[tuple[int, Any, int]] = [(past_the_end, None, 0)]
        self._numbers: dict[tuple[int, Any, int], int] = {}

    def push(self, node: int, item: Any, tail: int) -> int:
        cell = (node, item, tail)
        number = self._numbers.setdefault(cell, len(self.cells))
        if number == len(self.cells):
            self.cells.append(cell)
        return number


def compress(operator: Expansion, tree: DimensionTree) -> TreeOperator:
    """Return an operator in normal form on a tree. Nothing is dropped or rounded.

    With rational coefficients every bond is the least possible. Irrational ones are opaque symbols.
    """
    root = tree.root
    lists = _Lists(root)
    cells = lists.cells
    above = [*tree.parent[:root], root]
    waiting: list[dict[Rest, Rational]] = [{} for _ in range(root + 1)]
    for monomial, value in operator.items():
        irrational, factors = split_irrational(monomial)
        ahead = 0
        for node, factor in sorted([(tree.leaf[variable], f) for variable, f in factors], reverse=True):
            ahead = lists.push(node, factor, ahead)
        waiting[cells[ahead][0]][0, ahead, irrational] = value

    leaves: list[tuple[LocalOperator, ...]] = [()] * tree.dimension
    transfers: list[tuple[Transfer, ...]] = [()] * (root + 1)
    for node, variable in enumerate(tree.variable):
        matrix: Matrix = {}
        for (finished, ahead, irrational), value in waiting[node].items():
            if variable is not None:
                _, below, ahead = cells[ahead]
            else:
                channels = []
                while finished and above[cells[finished][0]] == node:
                    child, channel, finished = cells[finished]
                    channels.append((child, channel))
                below = tuple(channels)
            matrix.setdefault((below, None), {})[finished, ahead, irrational] = value
        waiting[node] = {}

        products = _whole(matrix) if node == root else _fewest_products(matrix)
        if variable is None:
            transfers[node] = _transfers(tree.children[node], [channel for channel, _ in products])
        else:
            products = products if node == root else list(map(_normalised, products))
            leaves[variable] = (IDENTITY, *(_local(channel) for channel, _ in products))
        for channel, (_, rest) in enumerate(products, start=1):
            for (finished, ahead, irrational), value in rest.items():
                key = (lists.push(node, channel, finished), ahead, irrational)
                waiting[min(above[node], cells[ahead][0])][key] = value
    return TreeOperator(tree, tuple(leaves), tuple(transfers))


def _fewest_products(matrix: Matrix) -> list[Outer]:
    """Return the shortest factorisation with none, the finished terms' or all irrationals taken in."""
    products = rank_factorisation(matrix)
    if len(products) > 1 and any(rest[2] is not None for entries in matrix.values() for rest in entries):
        for moves in (lambda finished, ahead: not (finished or ahead), lambda finished, ahead: True):
            if len(products) > 1:
                products = min(products, rank_factorisation(_absorbed(matrix, moves)), key=len)
    return products


def _absorbed(matrix: Matrix, moves: Callable[[int, int], bool]) -> Matrix:
    """Return the matrix with the irrational constants of some columns moved to the rows."""
    result: Matrix = {}
    for (below, _), entries in matrix.items():
        for (finished, ahead, irrational), value in entries.items():
            inside, outside = (irrational, None) if moves(finished, ahead) else (None, irrational)
            result.setdefault((below, inside), {})[finished, ahead, outside] = value
    return result


def _whole(matrix: Matrix) -> list[Outer]:
    channel = {(below, rest[2]): value for (below, _), row in matrix.items() for rest, value in row.items()}
    return [(channel, {})]


def _normalised(product: Outer) -> Outer:
    """Scale a leaf's channel to start with 1, so that variables alike up to a factor share their matrices."""
    channel, rest = product
    first = next(iter(channel.values()))
    if first == 1:
        return product
    return {key: quotient(value, first) for key, value in channel.items()}, {
        key: value * first for key, value in rest.items()
    }


def _coefficients(channel: Vector) -> dict[Any, sympy.Expr]:
    """Return the exact coefficient of each product in a channel."""
    return collect((below, irrational, value) for (below, irrational), value in channel.items())


def _transfers(children: tuple[int, ...], channels: list[Vector]) -> tuple[Transfer, ...]:
    entries = [Transfer(0, (0,) * len(children), sympy.S.One)]
    for index, channel in enumerate(channels, start=1):
        for below, coefficient in _coefficients(channel).items():
            taken = dict(below)
            entries.append(Transfer(index, tuple([taken.get(child, 0) for child in children]), coefficient))
    return tuple(entries)


def _local(channel: Vector) -> LocalOperator:
    return LocalOperator.of(_coefficients(channel).items())
