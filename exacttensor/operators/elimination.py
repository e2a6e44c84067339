"""Exact rank factorisation of a sparse rational matrix, kept sparse and safe to round."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, TypeAlias

from flint import fmpq, fmpq_mat

from exacttensor.formulas.rationals import Rational

Vector: TypeAlias = dict[Any, Rational]
Matrix: TypeAlias = dict[Any, Vector]
"""Row by row, without zeros."""

Outer: TypeAlias = tuple[Vector, Vector]
"""A column and a row, standing for their outer product."""

_GROWTH = 2
"""No vector is replaced by a combination with a term more than this many times its own size."""


def rank_factorisation(matrix: Matrix) -> list[Outer]:
    """Return as few outer products as add up to the matrix exactly.

    A least set of rows and columns that covers the entries gives a factorisation with no arithmetic and
    no fill-in, and it is the shortest unless the values are related. Elimination then removes the
    dependent rows, and after them the dependent columns, which leaves both sets independent.
    """
    if len(matrix) <= 1:
        return [({row: 1}, entries) for row, entries in matrix.items()]
    covering = _covering_columns(matrix)
    columns: dict[Hashable, Vector] = {}
    products = []
    for row, entries in matrix.items():
        if entries.keys() <= covering:
            for column, value in entries.items():
                columns.setdefault(column, {})[row] = value
        else:
            products.append(({row: 1}, entries))
    products += [(entries, {column: 1}) for column, entries in columns.items()]
    for _ in ("rows", "columns"):
        products = [(second, first) for first, second in _with_independent_seconds(products)]
    return products


def _covering_columns(matrix: Matrix) -> set[Hashable]:
    """Return the columns of a minimum vertex cover; every row with an entry elsewhere is in it too.

    By König's theorem these are the columns that alternating paths reach from the rows left out of a
    maximum matching, that is, the columns seen by the searches that failed.
    """
    row_of: dict[Hashable, Hashable] = {}
    column_of: dict[Hashable, Hashable] = {}
    covering: set[Hashable] = set()
    for start in sorted(matrix, key=lambda row: len(matrix[row])):
        reached_from: dict[Hashable, Hashable] = {}
        queue, free = [start], None
        for row in queue:
            for column in matrix[row]:
                if column not in reached_from and column not in covering:
                    reached_from[column] = row
                    if column not in row_of:
                        free = column
                        break
                    queue.append(row_of[column])
            if free is not None:
                break
        else:
            covering.update(reached_from)
        while free is not None:
            row = row_of[free] = reached_from[free]
            column_of[row], free = free, column_of.get(row)
    return covering


def _with_independent_seconds(products: list[Outer]) -> list[Outer]:
    """Return the same sum, with each product whose second vector depends on the others merged into them."""
    suspects = _suspects([second for _, second in products]) if len(products) > 1 else []
    if not suspects:
        return products
    firsts = {index: first for index, (first, _) in enumerate(products)}
    for dependent, combination in _dependencies({index: products[index][1] for index in suspects}).items():
        removed = firsts.pop(dependent)
        for index, weight in combination.items():
            merged = dict(firsts[index])
            for key, value in removed.items():
                merged[key] = merged.get(key, 0) + weight * value
            firsts[index] = {key: value for key, value in merged.items() if value}
    return [(first, products[index][1]) for index, first in firsts.items() if first]


def _suspects(vectors: list[Vector]) -> list[int]:
    """Return the indices left after peeling off, again and again, each vector that alone has some entry."""
    counts: Counter[Hashable] = Counter()
    for vector in vectors:
        counts.update(vector.keys())
    suspects = list(range(len(vectors)))
    while True:
        kept = []
        for index in suspects:
            if 1 in map(counts.__getitem__, vectors[index]):
                counts.subtract(vectors[index].keys())
            else:
                kept.append(index)
        if len(kept) in (0, len(suspects)):
            return kept
        suspects = kept


def _dependencies(vectors: dict[int, Vector]) -> dict[int, Vector]:
    """Return each vector outside a well-conditioned basis of them all as a combination of that basis."""
    sizes = {index: fmpq(max(map(abs, vector.values()))) for index, vector in vectors.items()}
    order = sorted(vectors, key=sizes.__getitem__, reverse=True)
    places = {
        key: place for place, key in enumerate({key: 0 for vector in vectors.values() for key in vector})
    }
    dense = fmpq_mat(len(places), len(order))
    for position, index in enumerate(order):
        for key, value in vectors[index].items():
            dense[places[key], position] = value
    echelon, rank = dense.rref()

    basis: list[int] = []
    combinations: dict[int, Vector] = {}
    for position, index in enumerate(order):
        if len(basis) < rank and echelon[len(basis), position]:
            basis.append(index)
        else:
            weights = ((member, echelon[row, position]) for row, member in enumerate(basis))
            combinations[index] = {member: weight for member, weight in weights if weight}
    while combinations:
        growth, entering, leaving = max(
            (abs(weight) * sizes[member] / sizes[index], index, member)
            for index, combination in combinations.items()
            for member, weight in combination.items()
        )
        if growth <= _GROWTH:
            break
        _exchange(combinations, entering, leaving)  # at least doubles the volume, so this ends
    return combinations


def _exchange(combinations: dict[int, Vector], entering: int, leaving: int) -> None:
    """Rewrite the combinations for the basis in which one vector has replaced another."""
    relation = combinations.pop(entering)
    pivot = relation.pop(leaving)
    replacement = {entering: 1 / pivot} | {member: -weight / pivot for member, weight in relation.items()}
    for combination in combinations.values():
        if factor := combination.pop(leaving, 0):
            for member, weight in replacement.items():
                combination[member] = combination.get(member, 0) + factor * weight
    combinations[leaving] = replacement
