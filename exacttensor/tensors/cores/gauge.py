"""Changes of gauge on a list of cores. The tensor that they stand for does not change.

With the centre at a node, every other core is an isometry from the edge that leads to the centre.
Over the rationals "isometry" becomes "injective", which is what exact ranks need.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Protocol

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, Floating
from exacttensor.arithmetic.wide_range import RESCALING, WIDE, Result, Scaling, WideArray, in_range, rescaled
from exacttensor.errors import InputError, NotExactError
from exacttensor.tensors.cores.gram_shortcuts import quick_factors
from exacttensor.tensors.cores.modes import fold, is_identity, mode_product, unfold
from exacttensor.tensors.tree import DimensionTree


class Links(Protocol):
    """The edges of a rooted tree: a `DimensionTree`, or a `Network` that is being rearranged."""

    @property
    def children(self) -> Any: ...
    @property
    def parent(self) -> Any: ...
    @property
    def root(self) -> int: ...


def require_floating(arithmetic: Arithmetic, task: str) -> Floating:
    """Return `arithmetic` if it has square roots and singular values, which `task` needs."""
    if isinstance(arithmetic, Floating):
        return arithmetic
    error = NotExactError if arithmetic == RATIONALS else InputError
    raise error(f"{task} needs floating arithmetic; convert with astype(floating(digits)) first")


def edge_axis(tree: Links, node: int, neighbour: int) -> int:
    """Return the axis of `node`'s core that leads to the adjacent node `neighbour`."""
    return -1 if tree.parent[node] == neighbour else tree.children[node].index(neighbour)


def path(tree: Links, source: int, target: int) -> list[int]:
    """Return the nodes from `source` to `target`, both included, in time linear in their number."""
    if source == target:
        return [source]
    if tree.parent[source] == target or tree.parent[target] == source:
        return [source, target]
    climbs, places = ([source], [target]), ({source: 0}, {target: 0})
    while True:
        for side in (0, 1):
            top = climbs[side][-1]
            if top in places[1 - side]:
                return climbs[0][: places[0][top]] + climbs[1][places[1][top] :: -1]
            if top != tree.root:
                places[side][tree.parent[top]] = len(climbs[side])
                climbs[side].append(tree.parent[top])


def factorise(matrix: Array, arithmetic: Arithmetic) -> tuple[Array, Array]:
    """Return `(basis, weights)` with product `matrix`: QR, or an exact rank factorisation."""
    if arithmetic != RATIONALS:
        return require_floating(arithmetic, "orthogonalisation").qr(matrix)
    basis, weights = RATIONALS.rank_factorisation(matrix)
    if basis.shape[1] == 0:  # a core keeps at least one channel
        return RATIONALS.zeros((matrix.shape[0], 1)), RATIONALS.zeros((1, matrix.shape[1]))
    return basis, weights


def triangle(matrix: Array, arithmetic: Arithmetic) -> Array:
    """Return R with RᴴR = matrixᴴ matrix and no more rows than columns."""
    if matrix.shape[0] <= matrix.shape[1]:
        return matrix
    return require_floating(arithmetic, "orthogonalisation").triangle(matrix)


def move_centre(
    tree: Links, cores: list[Array], source: int, target: int, arithmetic: Arithmetic = FLOAT64
) -> None:
    """Move the centre from `source` to `target`, adjacent or not, replacing entries of `cores`."""
    for node, neighbour in pairwise(path(tree, source, target)):
        axis = edge_axis(tree, node, neighbour)
        basis, weights = factorise(unfold(cores[node], axis), arithmetic)
        cores[node] = fold(basis, cores[node].shape, axis)
        cores[neighbour] = mode_product(
            cores[neighbour], weights, edge_axis(tree, neighbour, node), arithmetic
        )


def absorb(core: Array, factors: Sequence[Array | None], arithmetic: Arithmetic) -> Array:
    """Return `core` with `factors[axis]` applied along each leading axis; None leaves an axis alone."""
    for axis, factor in enumerate(factors):
        if factor is not None and not is_identity(factor):
            core = mode_product(core, factor, axis, arithmetic)
    return core


def orthogonalise(
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic = FLOAT64,
    centre: int | None = None,
    *,
    root_only: bool = False,
) -> tuple[list[Array], int]:
    """Return new cores with their centre at `centre` (the root), and the power of two taken out.

    With `root_only` the isometries are not formed, and only the last core means anything. Cores may be
    `WideArray`s.
    """
    root = tree.root

    def contract(scaling: Scaling) -> tuple[list[Array], int]:
        result, exponent = list(cores), 0
        pending: dict[int, Array] = {}
        for node, children in enumerate(tree.children[:-1]):
            if not children and is_identity(cores[node]):
                continue
            factors = [pending.pop(child, None) for child in children]
            core = absorb(scaling.lift(cores[node]), factors, arithmetic)
            matrix, columns = scaling.split(unfold(core, -1), 0)
            if root_only:
                weights = triangle(matrix, arithmetic)
            else:
                quick = quick_factors(matrix) if arithmetic is FLOAT64 else None
                matrix, weights = quick or factorise(matrix, arithmetic)
            weights = scaling.shifted(weights, columns)
            pending[node], shift = scaling.rescaled_columns(weights, cores[node], *factors)
            result[node], exponent = matrix.reshape((*core.shape[:-1], -1)), exponent + shift
        factors = [pending.get(child) for child in tree.children[root]]
        core = absorb(scaling.lift(cores[root]), factors, arithmetic)
        core, shift = scaling.split(scaling.checked(core, cores[root], *factors))
        result[root], level = rescaled(core, arithmetic)
        return result, exponent + shift + level

    result, exponent = contract(WIDE) if WideArray in map(type, cores) else in_range(contract, arithmetic)
    if centre is not None:
        move_centre(tree, result, root, centre, arithmetic)
    return result, exponent


def cores_in_range(
    build: Callable[[Scaling], tuple[list[Array], int]],
    tree: DimensionTree,
    arithmetic: Arithmetic,
    fallback: Callable[[], tuple[list[Array], int]] | None = None,
) -> tuple[list[Array], int]:
    """Return `in_range` of an algorithm that gives cores and a power of two, as plain cores.

    They keep their gauge if each fits float64 with one exponent, and are orthogonalised if not.
    """

    def narrowed() -> tuple[list[Array], int]:
        cores, exponent = build(WIDE) if fallback is None else fallback()
        parts: list[Any] = [
            core.narrowed(leaf=not children) if isinstance(core, WideArray) else (core, 0)
            for core, children in zip(cores, tree.children, strict=True)
        ]
        if any(part is None for part in parts):
            cores, shift = orthogonalise(tree, cores, arithmetic)
            return cores, exponent + shift
        return [core for core, _ in parts], exponent + sum(shift for _, shift in parts)

    return in_range(build, arithmetic, narrowed)


def in_safe_gauge(
    algorithm: Callable[[Sequence[Array], int, Scaling], Result],
    tree: DimensionTree,
    cores: Sequence[Array],
    arithmetic: Arithmetic,
) -> Result:
    """Return `algorithm(cores, 0, scaling)`; near the ends of float64's range, on isometries and their power."""
    return in_range(
        lambda scaling: algorithm(cores, 0, scaling),
        arithmetic,
        lambda: algorithm(*orthogonalise(tree, cores, arithmetic), RESCALING),
    )
