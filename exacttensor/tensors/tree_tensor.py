"""The tree tensor: the container that trains, Tucker and hierarchical Tucker tensors all are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, from_spec
from exacttensor.arithmetic.interface import once_per_content
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.checks import generator, whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors import algebra, arguments, dense, factor_lists, gauge, precision, samples, truncation
from exacttensor.tensors.arguments import Ranks
from exacttensor.tensors.modes import product, unfold
from exacttensor.tensors.ranks import Budget
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.wide import rescaled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from exacttensor.tensors.cp import CPTensor


@dataclass(frozen=True)
class Truncation:
    """A truncated tensor, and its distance from the original over the original's norm (rounding apart)."""

    tensor: "TreeTensor"
    relative_error: Any


class TreeTensor(Saveable):
    """2^exponent times the contraction of one core per node of a dimension tree.

    `cores[node]` is (size, rank) at a leaf and (rank of each child…, rank) inside. The root's rank is the
    output axis; results have that axis, last, only if it is longer than 1. Operations return new tensors,
    which may share cores, so treat cores as read-only.
    """

    kind: ClassVar[str] = "tree-tensor"
    __array_ufunc__ = None  # a numpy scalar on the left then defers to __rmul__
    __iter__ = None

    def __init__(
        self, tree: DimensionTree, cores: Iterable[Any], arithmetic: Arithmetic = FLOAT64, exponent: int = 0
    ) -> None:
        self.tree, self.arithmetic = arguments.tree(tree), arithmetic
        self.cores = tuple(arithmetic.array(core) for core in cores)
        self.exponent = arguments.exponent(exponent)
        arguments.check_cores(self.tree, self.cores)

    def with_cores(self, cores: Iterable[Array], shift: int = 0, tree: DimensionTree | None = None) -> Self:
        """Return a tensor like this on other cores, times 2^shift. They are neither copied nor checked."""
        result = object.__new__(type(self))
        result.tree, result.arithmetic = tree or self.tree, self.arithmetic
        result.cores, result.exponent = tuple(cores), self.exponent + int(shift)
        return result

    @classmethod
    def from_dense(
        cls,
        array: Any,
        tree: DimensionTree | None = None,
        tol: Any = None,
        ranks: Ranks = None,
        *,
        arithmetic: Arithmetic | None = None,
        digits: int | None = None,
        output_axis: bool = False,
    ) -> Self:
        """Return the HOSVD of an array, with `tol` and `ranks` as for `hosvd`; lossless over the rationals."""
        arithmetic = arguments.arithmetic(arithmetic, digits)
        array = arguments.dense(array, arithmetic, output_axis)
        tree = arguments.tree(tree, array.ndim - 1)
        with arithmetic.context():
            budget = Budget(arithmetic, tol, len(tree) - 1)
            cores, exponent = dense.compress(array, tree, budget, arguments.rank_limits(ranks, tree))
            if not budget.exact:
                truncation.shed(tree, cores, arithmetic)
            budget.warn_if_missed()
        return cls(tree, cores, arithmetic, exponent)

    @classmethod
    def from_train(cls, cores: Iterable[Any], arithmetic: Arithmetic = FLOAT64) -> Self:
        """Return the tensor of a list of (left rank, size, right rank) cores, as in teneva and TensorLy."""
        train = [arithmetic.array(core) for core in cores]
        on_tree = factor_lists.train_cores(train, arithmetic)
        return cls(DimensionTree.linear(len(train)), on_tree, arithmetic)

    @classmethod
    def from_tucker(cls, core: Any, factors: Sequence[Any], arithmetic: Arithmetic = FLOAT64) -> Self:
        """Return the tensor of TensorLy's Tucker pair: a core, and a (size, rank) factor per variable."""
        core = arithmetic.array(core)
        cores = [*factors, core[..., None] if core.ndim == len(factors) else core]
        if len(factors) == 1:
            cores = [arithmetic.tensordot(arithmetic.array(factors[0]), cores[-1], 1)]
        return cls(DimensionTree.tucker(len(factors)), cores, arithmetic)

    @classmethod
    def from_factors(
        cls,
        factors: Sequence[Any],
        weights: Any = None,
        tree: DimensionTree | None = None,
        arithmetic: Arithmetic = FLOAT64,
    ) -> Self:
        """Return Σₖ weights[k] ⊗ⱼ factors[j][:, k], as in TensorLy. Vectors give a tensor of rank one."""
        matrices = arguments.cp_factors(factors, weights, arithmetic)
        tree = arguments.tree(tree, len(matrices))
        cores, exponent = factor_lists.cp_cores(tree, matrices, arithmetic)
        return cls(tree, cores, arithmetic, exponent)

    @classmethod
    def from_cp(cls, tensor: "CPTensor", tree: DimensionTree | None = None) -> Self:
        """Return a CP tensor on a tree, with no rank above the CP rank."""
        result = cls.from_factors(tensor.factors, None, tree, tensor.arithmetic)
        return result.with_cores(result.cores, tensor.exponent)

    @classmethod
    def random(
        cls,
        shape: Sequence[int],
        ranks: Ranks,
        tree: DimensionTree | None = None,
        *,
        seed: Any = 0,
        outputs: int = 1,
        arithmetic: Arithmetic = FLOAT64,
    ) -> Self:
        """Return a tensor of normal cores and norm near 1, with `ranks` lowered to what the shape allows."""
        tree = arguments.tree(tree, len(shape))
        rng = generator(seed)
        shapes = arguments.core_shapes(tree, shape, ranks, outputs, arithmetic)
        cores = [rng.standard_normal(one) / np.sqrt(np.prod(one[:-1])) for one in shapes]
        return cls(tree, cores, arithmetic)

    @property
    def dimension(self) -> int:
        return self.tree.dimension

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The size of each variable."""
        return tuple(len(self.cores[node]) for node in self.tree.leaf)

    @property
    def ranks(self) -> tuple[int, ...]:
        """The rank of each node; the last is the number of outputs."""
        return tuple(core.shape[-1] for core in self.cores)

    @property
    def outputs(self) -> int:
        return self.cores[-1].shape[-1]

    @property
    def storage(self) -> int:
        """The number of entries in all cores."""
        return sum(core.size for core in self.cores)

    def __repr__(self) -> str:
        outputs = f", {self.outputs} outputs" if self.outputs > 1 else ""
        return (
            f"TreeTensor(dimension {self.dimension}, sizes up to {max(self.shape)}, ranks up to "
            f"{max(self.ranks[:-1], default=1)}{outputs}, storage {self.storage:,}, {self.arithmetic})"
        )

    def astype(self, arithmetic: Arithmetic) -> Self:
        """Return the tensor in another arithmetic, rounding each core unless that would spoil the tensor."""
        arithmetic = arguments.arithmetic(arithmetic, None)
        cores, shift = precision.converted(self.tree, self.cores, self.arithmetic, arithmetic)
        return type(self)(self.tree, cores, arithmetic, self.exponent + shift)

    def output(self, index: int | slice | Sequence[int]) -> Self:
        """Return one output as a scalar tensor, or several."""
        chosen = arguments.selection(index, self.outputs, "output")
        return self.with_cores([*self.cores[:-1], self.cores[-1][..., chosen]])

    def to_dense(self) -> Array:
        """Return the full array, of floats, `mpf` or `Fraction`. Too large a one raises `LimitError`."""
        values, exponent = dense.expand(self.tree, self.cores, self.arithmetic)
        return samples.plain_array(self._trimmed(values), self.exponent + exponent, self.arithmetic)

    def to_train(self) -> list[Array]:
        """Return the (left rank, size, right rank) cores of teneva and TensorLy, changing tree if need be."""
        linear = self.to_tree(DimensionTree.linear(self.dimension))
        cores = algebra.with_exponent(linear.cores, linear.exponent, self.arithmetic)
        return [self.arithmetic.export(core) for core in factor_lists.as_train(cores, self.arithmetic)]

    def to_tucker(self) -> tuple[Array, list[Array]]:
        """Return TensorLy's Tucker pair: the core and the (size, rank) factors."""
        leaves = [self.cores[node] for node in self.tree.leaf]
        inner = [core if below else self.arithmetic.eye(core.shape[1]) for core, below in self._nodes()]
        return self.with_cores(inner).to_dense(), [self.arithmetic.export(leaf.copy()) for leaf in leaves]

    def _nodes(self) -> Iterable[tuple[Array, tuple[int, ...]]]:
        return zip(self.cores, self.tree.children, strict=True)

    def _trimmed(self, values: Array) -> Array:
        return values[..., 0] if self.outputs == 1 else values

    def scaled_entries(self, indices: Any) -> Scaled:
        """Return the entries at `indices`, of shape (…, d), as mantissas and exponents."""
        rows, batch = arguments.indices(indices, self.shape)
        result = samples.entries(self.tree, self.cores, self.arithmetic, rows)
        return samples.shaped(result, self.exponent, batch)

    def entries(self, indices: Any) -> Any:
        """Return the entries at `indices`, of shape (…, d)."""
        return self.scaled_entries(indices).value()

    def __getitem__(self, index: Any) -> Any:
        """Index as a numpy array with integers and slices; an integer removes its variable."""
        parts = arguments.index_parts(index, self.dimension)
        cores = list(self.cores)
        for node, part in zip(self.tree.leaf, parts, strict=True):
            cores[node] = cores[node][arguments.selection(part, len(cores[node]), "index")]
        return self.with_cores(cores)._without(
            {v for v, part in enumerate(parts) if not isinstance(part, slice)}
        )

    def apply(self, matrices: Mapping[int, Any]) -> Self:
        """Return the tensor with the (new size, size) matrix `matrices[variable]` applied to each variable."""
        cores = list(self.cores)
        for variable, matrix in matrices.items():
            matrix = arguments.variable_matrix(variable, matrix, self.shape, self.arithmetic)
            node = self.tree.leaf[variable]
            cores[node] = product(matrix, cores[node], self.arithmetic)
        return self.with_cores(cores)

    def contract(self, vectors: Mapping[int, Any]) -> Any:
        """Sum each given variable against its vector. The others keep their order; with none, get a number."""
        return self.apply({variable: [vector] for variable, vector in vectors.items()})._without(set(vectors))

    def scaled_total(self, vectors: Mapping[int, Any]) -> Scaled:
        """Return `contract` with a vector for every variable, as a mantissa and an exponent."""
        if len(vectors) != self.dimension:
            raise MismatchError(f"the tensor has {self.dimension} variables, but got {len(vectors)} vectors")
        return self.apply({v: [vector] for v, vector in vectors.items()}).scaled_entries([0] * self.dimension)

    def _without(self, variables: set[int]) -> Any:
        if len(variables) == self.dimension:
            return self.entries([0] * self.dimension)
        tree, cores, shift = algebra.eliminate(self.tree, self.cores, variables, self.arithmetic)
        return self.with_cores(cores, shift, tree)

    @classmethod
    def sum_of(cls, terms: Sequence["TreeTensor"], stack: bool = False) -> "TreeTensor":
        """Return the sum of tensors on one tree, whose ranks add; with `stack`, their outputs side by side."""
        if not terms:
            raise InputError("a sum needs at least one tensor")
        first = terms[0]
        for term in terms[1:]:
            arguments.check_alike(first, term, outputs=not stack)
        top = max(term.exponent for term in terms)
        cores = [algebra.with_exponent(term.cores, term.exponent - top, first.arithmetic) for term in terms]
        total = algebra.direct_sum(first.tree, cores, first.arithmetic, stack)
        return first.with_cores(total, top - first.exponent)

    def __add__(self, other: "TreeTensor") -> "TreeTensor":
        return self.sum_of([self, other]) if isinstance(other, TreeTensor) else NotImplemented

    def __sub__(self, other: "TreeTensor") -> "TreeTensor":
        return self + -other if isinstance(other, TreeTensor) else NotImplemented

    def __neg__(self) -> "TreeTensor":
        return self * -1

    def __mul__(self, other: Any) -> "TreeTensor":
        """Return the multiple by a number or a `Scaled`, or the Hadamard product with a tensor."""
        if isinstance(other, TreeTensor):
            arguments.check_alike(self, other, outputs=1 not in (self.outputs, other.outputs))
            cores, shift = algebra.hadamard(self.tree, self.cores, other.cores, self.arithmetic)
            return self.with_cores(cores, shift + other.exponent)
        factor = arguments.factor(other, self.arithmetic)
        root, shift = rescaled(self.cores[-1], self.arithmetic)
        with self.arithmetic.context():
            root = self.arithmetic.settle(root * factor.mantissa)
        return self.with_cores([*self.cores[:-1], root], shift + factor.exponent)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "TreeTensor":
        divisor = arguments.factor(other, self.arithmetic)
        if self.arithmetic.sign(divisor.mantissa) == 0:
            raise InputError("cannot divide a tensor by zero")
        with self.arithmetic.context():
            return self * Scaled(1 / divisor.mantissa, -divisor.exponent, self.arithmetic)

    def scaled_inner(self, other: "TreeTensor") -> Scaled:
        """Return the inner product; between tensors with several outputs, the matrix of them."""
        arguments.check_alike(self, other, outputs=False)
        result = algebra.overlaps(self.tree, self.cores, other.cores, self.arithmetic)
        keep = tuple(0 if tensor.outputs == 1 else slice(None) for tensor in (self, other))
        exponent = result.exponent if isinstance(result.exponent, int) else result.exponent[keep]
        return Scaled(result.mantissa[keep], exponent + self.exponent + other.exponent, self.arithmetic)

    def inner(self, other: "TreeTensor") -> Any:
        """Return the value of `scaled_inner`."""
        return self.scaled_inner(other).value()

    def scaled_norm(self) -> Scaled:
        """Return the Frobenius norm over all outputs. It stays accurate for a difference of close tensors."""
        norm = algebra.norm(self.tree, self.cores, self.arithmetic)
        return Scaled(norm.mantissa, norm.exponent + self.exponent, self.arithmetic)

    def norm(self) -> Any:
        """Return the value of `scaled_norm`. An irrational one over the rationals raises `NotExactError`."""
        return self.scaled_norm().value()

    def normalised(self) -> "TreeTensor":
        """Return the tensor divided by its norm."""
        return self / self.scaled_norm()

    def orthogonalised(self, centre: int | None = None) -> Self:
        """Return the same tensor with every core but that of `centre` (the root) an isometry towards it."""
        gauge.require_floating(self.arithmetic, "orthogonalisation")
        if centre is not None:
            whole(centre, "the centre", 0, self.tree.root)
        return self.with_cores(*gauge.orthogonalise(self.tree, self.cores, self.arithmetic, centre))

    def singular_values(self, relative: bool = False) -> list[Array]:
        """Return the descending singular values at each node; if `relative`, divided by the norm."""
        centred = self.orthogonalised()
        if relative:
            centred = centred.normalised()
        spectra = truncation.singular_values(self.tree, centred.cores, self.arithmetic)
        return [samples.plain_array(values, centred.exponent, self.arithmetic) for values in spectra]

    def hosvd(self, tol: Any = None, ranks: Ranks = None) -> Truncation:
        """Truncate to the relative error `tol` and to at most `ranks`: one, one per node, or {node: rank}.

        Without `tol`, rounding noise is dropped too; `tol=0` keeps it. The result is centred at the root.
        """
        limits = arguments.rank_limits(ranks, self.tree)
        cores, shift, budget = truncation.truncate(self.tree, self.cores, self.arithmetic, tol, limits)
        with self.arithmetic.context():
            budget.warn_if_missed()
        return Truncation(self.with_cores(cores, shift), self.arithmetic.export(budget.error))

    def truncate(self, tol: Any = None, ranks: Ranks = None) -> "TreeTensor":
        """Return the tensor of `hosvd`. Over the rationals, with no argument, reduce to the exact ranks."""
        if self.arithmetic == RATIONALS and not tol and ranks is None:
            return self.with_cores(truncation.reduce_exactly(self.tree, self.cores, RATIONALS))
        return self.hosvd(tol, ranks).tensor

    def exact_ranks(self) -> tuple[int, ...]:
        """Return the exact α-rank of each node. Floating entries count as their exact binary values."""
        reduced = self.astype(RATIONALS).truncate()
        output_rank = len(RATIONALS.rank_factorisation(unfold(reduced.cores[-1], -1))[1])
        return (*reduced.ranks[:-1], output_rank) if output_rank else (0,) * len(self.tree)

    def to_tree(self, tree: DimensionTree, tol: Any = None) -> "TreeTensor":
        """Return the tensor on another tree, within the relative error `tol`; exactly, over the rationals."""
        from exacttensor.tensors.tree_search import moved_to

        return moved_to(self, arguments.tree(tree, self.dimension), tol)

    def search_tree(self, tol: Any = None, max_moves: int = 20_000) -> "TreeTensor":
        """Return the tensor, within `tol`, on the cheapest tree that `max_moves` local moves find."""
        from exacttensor.tensors.tree_search import search_tree

        return search_tree(self, tol, whole(max_moves, "max_moves", 0))

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the tree with its ranks."""
        from exacttensor.tensors.plots import plot_tree

        return plot_tree(self.tree, self.ranks, axes)

    def plot_singular_values(self, nodes: Sequence[int] | None = None, axes: "Axes | None" = None) -> "Axes":
        """Draw the singular values at `nodes`, by default all but the root."""
        from exacttensor.tensors.plots import plot_singular_values

        return plot_singular_values(self, nodes, axes)

    def to_record(self) -> Record:
        return {
            "tree": self.tree.to_record(),
            "arithmetic": self.arithmetic.spec(),
            "exponent": self.exponent,
            "cores": once_per_content(self.arithmetic.pack, self.cores),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        arithmetic = from_spec(record["arithmetic"])
        cores = once_per_content(arithmetic.unpack, record["cores"])
        return cls(DimensionTree.from_record(record["tree"]), cores, arithmetic, record["exponent"])
