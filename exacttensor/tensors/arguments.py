"""Reading the arguments of tensor operations, with errors that name what is wrong."""

from collections.abc import Iterable, Mapping, Sequence
from math import frexp, prod
from numbers import Integral, Number
from typing import Any, TypeAlias

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.conversion import nearest
from exacttensor.arithmetic.interface import once_each
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.wide_range import has_range
from exacttensor.checks import one_of, whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree

Ranks: TypeAlias = int | Sequence[int] | Mapping[int, int] | None
TreeLike: TypeAlias = DimensionTree | str | Sequence[Any] | None
Variables: TypeAlias = int | Iterable[int]
Pairs: TypeAlias = Variables | Mapping[int, int]


def handed_out(arrays: Sequence[Array], arithmetic: Arithmetic) -> tuple[Array, ...]:
    """Return cores or factors as users get them, each once."""
    return tuple(once_each(arithmetic.export, arrays))


def is_number(value: Any) -> bool:
    """Say whether an operand stands for one number, in any arithmetic."""
    kinds = ("is_commutative", "_mpf_", "_mpc_", "denominator")
    return isinstance(value, Number | str | Scaled) or any(hasattr(value, name) for name in kinds)


def variables(given: Variables, dimension: int) -> list[int]:
    """Return distinct variables in ascending order, from one or from several."""
    listed = given if isinstance(given, Iterable) else [given]
    return sorted({whole(variable, "a variable", 0, dimension - 1) for variable in listed})


def pairs(given: Pairs, left: Sequence[int], right: Sequence[int]) -> dict[int, int]:
    """Return {variable of one tensor: variable of another}, which must agree in size, for these shapes."""
    if not isinstance(given, Mapping):
        given = {variable: variable for variable in variables(given, len(left))}
    for mine, theirs in given.items():
        if _size(mine, left) != _size(theirs, right):
            raise MismatchError(f"variable {mine} has size {left[mine]}, but its partner has {right[theirs]}")
    if len(set(given.values())) < len(given):
        raise InputError("a variable can be contracted only once")
    return {int(mine): int(theirs) for mine, theirs in given.items()}


def exponent(value: Any) -> int:
    """Return a tensor's power of two."""
    return whole(value, "the exponent", -(2**53), 2**53)


def tree(
    value: TreeLike, dimension: int | None = None, rng: np.random.Generator | None = None
) -> DimensionTree:
    """Return the tree that a `tree=` argument means: a `DimensionTree`, nested lists, a name, or None for "linear".

    The names are "linear", "balanced", "tucker" and, given `rng`, "random": a linear tree in a random order.
    """
    if dimension is not None and (value is None or isinstance(value, str)):
        names = ["linear", "balanced", "tucker", *(["random"] if rng else [])]
        name = one_of("linear" if value is None else value, "tree", names)
        if rng and name == "random":
            return DimensionTree.linear(dimension, rng.permutation(dimension).tolist())
        return getattr(DimensionTree, name)(dimension)
    result = value if isinstance(value, DimensionTree) else DimensionTree.from_nested(value)
    if dimension is not None and result.dimension != dimension:
        raise MismatchError(f"the tree has {result.dimension} variables, but {dimension} are needed")
    return result


def check_cores(tree: DimensionTree, cores: Sequence[Array]) -> None:
    """Raise unless the shapes of `cores` fit each other on `tree`."""
    if len(cores) != len(tree):
        raise MismatchError(f"the tree has {len(tree)} nodes, but there are {len(cores)} cores")
    for node, (core, children) in enumerate(zip(cores, tree.children, strict=True)):
        wanted = tuple([cores[child].shape[-1] for child in children])
        if not core.size or (core.shape[:-1] != wanted if children else core.ndim != 2):
            layout = ", ".join(map(str, wanted)) or "size"
            raise MismatchError(f"the core of node {node} has shape {core.shape}, but needs ({layout}, rank)")


def rank_limits(ranks: Ranks, tree: DimensionTree) -> list[int | None]:
    """Return the largest rank allowed at each node, None where there is no limit."""
    if ranks is None:
        return [None] * len(tree)
    if isinstance(ranks, Mapping):
        given = {
            whole(node, "a node", 0, tree.root): whole(rank, "a rank", 1) for node, rank in ranks.items()
        }
        return [given.get(node) for node in range(len(tree))]
    if not isinstance(ranks, Sequence | np.ndarray):
        return [whole(ranks, "a rank", 1)] * len(tree)
    if len(ranks) != len(tree):
        raise MismatchError(f"the tree has {len(tree)} nodes, but there are {len(ranks)} ranks")
    return [whole(rank, "a rank", 1) for rank in ranks]


def core_shapes(
    tree: DimensionTree, shape: Sequence[int], ranks: Ranks, outputs: int, arithmetic: Arithmetic
) -> list[list[int]]:
    """Return the shape of each core, with `ranks` lowered until a generic tensor attains them."""
    sizes = [whole(size, "a size", 1) for size in shape]
    limits = [*rank_limits(ranks, tree)[:-1], whole(outputs, "outputs", 1)]
    if None in limits:
        raise InputError("a random tensor needs a rank at every node")
    chosen: list[Any] = limits

    def leading(node: int) -> list[int]:
        return [chosen[child] for child in tree.children[node]] or [sizes[tree.variable[node] or 0]]

    for node in range(tree.root):
        chosen[node] = min(chosen[node], prod(leading(node)))
    for node in reversed(range(tree.root)):
        upper = tree.parent[node]
        chosen[node] = min(chosen[node], prod(leading(upper)) * chosen[upper] // chosen[node])
    shapes = [[*leading(node), chosen[node]] for node in range(len(tree))]
    check_entries(sum(map(prod, shapes)), arithmetic, "the tensor")
    return shapes


def dense(array: Any, arithmetic: Arithmetic, output_axis: bool) -> Array:
    """Return a dense tensor in `arithmetic`, with an output axis last."""
    if np.ma.is_masked(array):
        raise InputError("the array has masked entries; fill them first")
    check_entries(array.size if isinstance(array, np.ndarray) else 0, arithmetic, "the array")
    values = arithmetic.array(array)
    values = values if output_axis else values[..., None]
    if values.ndim < 2 or not values.size:
        raise InputError(
            f"a tensor needs at least one variable and one entry, but has shape {np.shape(array)}"
        )
    return values


def cp_factors(factors: Sequence[Any], weights: Any, arithmetic: Arithmetic) -> tuple[list[Array], Any]:
    """Return (size, rank) factors, and the weight of each term or None."""
    matrices = [arithmetic.array(factor) for factor in factors]
    matrices = [matrix[:, None] if matrix.ndim == 1 else matrix for matrix in matrices]
    if not matrices or any(m.ndim != 2 or not m.size or m.shape[1] != matrices[0].shape[1] for m in matrices):
        raise MismatchError("CP factors are (size, rank) matrices with one rank, at least one of them")
    return matrices, None if weights is None else cp_weights(weights, matrices[0].shape[1], arithmetic)


def cp_weights(weights: Any, rank: int, arithmetic: Arithmetic) -> Array:
    """Return the (outputs, rank) weights of CP terms; a vector means one output."""
    rows = arithmetic.array(weights)
    if rows.ndim not in (1, 2) or rows.shape[-1] != rank or not rows.size:
        raise MismatchError(f"the CP rank is {rank}, but the weights are {rows.shape}")
    return rows.reshape(-1, rank)


def factor(value: Any, arithmetic: Arithmetic) -> Scaled:
    """Return a number of any size as a mantissa in `arithmetic` and an exponent."""
    exponent = 0
    if isinstance(value, Scaled):
        value, exponent = value.working, int(value.exponent)
    if arithmetic != FLOAT64:
        number = Scaled(arithmetic.scalar(value), exponent, arithmetic)
        if not has_range(arithmetic):
            return number
        number = number.normalised()
        return Scaled(number.working, int(number.exponent), arithmetic)
    if isinstance(value, float | int) and -1e15 < value < 1e15:
        fraction, shift = frexp(value)
        return Scaled(fraction, exponent + shift)
    sign, mantissa, shift, length = nearest(value, 53)
    return Scaled((-1) ** sign * int(mantissa) / 2**length, exponent + shift + length, arithmetic)


def by_variable(given: Mapping[int, Any]) -> Mapping[int, Any]:
    """Return `given` if it is a mapping."""
    if not hasattr(given, "items"):
        raise InputError(f"expected a mapping such as {{variable: array}}, not a {type(given).__name__}")
    return given


def variable_matrices(
    given: Mapping[int, Any], shape: Sequence[int], arithmetic: Arithmetic
) -> dict[int, Array]:
    """Return (new size, size) matrices in `arithmetic` for some variables of a tensor of this shape."""
    result = {}
    for variable, values in by_variable(given).items():
        size, matrix = _size(variable, shape), arithmetic.array(values)
        if matrix.ndim != 2 or matrix.shape[1] != size or not len(matrix):
            raise MismatchError(f"variable {variable} has size {size}, but got {matrix.shape}")
        result[variable] = matrix
    return result


def vectors(given: Mapping[int, Any], shape: Sequence[int], arithmetic: Arithmetic) -> list[Array]:
    """Return a vector in `arithmetic` for each variable of a tensor of this shape."""
    if len(given) != len(shape):
        raise MismatchError(f"the tensor has {len(shape)} variables, but got {len(given)} vectors")
    result: list[Any] = [None] * len(shape)
    for variable, values in by_variable(given).items():
        size, vector = _size(variable, shape), arithmetic.array(values)
        if vector.shape != (size,):
            raise MismatchError(f"variable {variable} has size {size}, but got {vector.shape}")
        result[variable] = vector
    return result


def _size(variable: Any, shape: Sequence[int]) -> int:
    if type(variable) is int and 0 <= variable < len(shape):
        return shape[variable]
    return shape[whole(variable, "a variable", 0, len(shape) - 1)]


def selection(index: Any, size: int, name: str) -> Array:
    """Return the positions, at least one, that an integer, a slice or a list picks among `size`."""
    try:
        chosen = np.atleast_1d(np.arange(size)[index])
    except (IndexError, TypeError, ValueError):
        raise InputError(f"{name} {index!r} is not within 0 to {size - 1}") from None
    if chosen.ndim != 1 or not chosen.size:
        raise InputError(f"{name} {index!r} selects nothing")
    return chosen


def index_parts(index: Any, dimension: int) -> list[Any]:
    """Return an integer or a slice for each variable, from what stood between square brackets."""
    parts = list(index) if isinstance(index, tuple) else [index]
    gap = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    if not all(issubclass(kind, (int, slice, Integral)) for kind in set(map(type, before + after))):
        raise InputError("index a tensor with integers and slices; entries(indices) takes arrays")
    if len(before + after) > dimension:
        raise MismatchError(f"the tensor has {dimension} variables, but got {len(before + after)} indices")
    return [*before, *[slice(None)] * (dimension - len(before + after)), *after]


def indices(values: Any, shape: Sequence[int]) -> tuple[Array, tuple[int, ...]]:
    """Return multi-indices as (n, d) rows, and the shape of the batch. Negative ones count from the end."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise MismatchError(
            f"the tensor has {len(shape)} variables, but the indices differ in length"
        ) from None
    if array.shape[-1:] != (len(shape),):
        raise MismatchError(
            f"the tensor has {len(shape)} variables, but the indices have shape {array.shape}"
        )
    rows = array if array.ndim == 2 else array.reshape(-1, len(shape))
    if not rows.size:
        return rows, array.shape[:-1]
    if rows.dtype.kind not in "iu":
        raise InputError(f"indices must be integers, not {array.dtype}")
    signed = rows.astype(np.intp, copy=False)
    unsigned = signed.view(np.uintp)  # negative ones become huge
    if unsigned.item(unsigned.argmax()) >= min(shape):
        sizes = np.array(shape)
        for row, variable in np.argwhere((rows >= sizes) | (rows < -sizes))[:1]:
            raise InputError(
                f"index {rows[row, variable]} is outside variable {variable}, of size {shape[variable]}"
            )
        signed = signed % sizes
    return signed, array.shape[:-1]
