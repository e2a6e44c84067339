"""The tree tensor: the operations that trains, Tucker and hierarchical Tucker tensors all share."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from exacttensor.arithmetic import RATIONALS, Array
from exacttensor.arithmetic.scaled import Scaled, plain
from exacttensor.arithmetic.wide_range import lifted, rescaled
from exacttensor.checks import whole
from exacttensor.errors import InputError
from exacttensor.tensors import arguments
from exacttensor.tensors.arguments import Ranks
from exacttensor.tensors.container import CoreContainer
from exacttensor.tensors.cores import algebra, factor_lists, gauge, truncation
from exacttensor.tensors.cores import entries as lookup
from exacttensor.tensors.cores import evaluate as samples
from exacttensor.tensors.cores.modes import checked_product, unfold
from exacttensor.tensors.tree import DimensionTree

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Truncation:
    """A truncated tensor, and its distance from the original over the original's norm (rounding apart)."""

    tensor: "TreeTensor"
    relative_error: Any


class TreeTensor(CoreContainer):
    """2^exponent times the contraction of one core per node of a dimension tree.

    `cores[node]` is (size, rank) at a leaf and (rank of each child…, rank) inside. The root's rank is the
    output axis; results have that axis, last, only if it is longer than 1. Operations return new tensors,
    which may share cores, so treat cores as read-only.
    """

    kind: ClassVar[str] = "tree-tensor"
    __array_ufunc__ = None  # a numpy scalar on the left then defers to __rmul__
    __iter__ = None

    def to_train(self) -> list[Array]:
        """Return the (left rank, size, right rank) cores of teneva and TensorLy, changing tree if need be."""
        linear = self.to_tree(DimensionTree.linear(self.dimension))

        def sweep(cores: Sequence[Array], shift: int, guard: bool) -> list[Array]:
            train = factor_lists.as_train(cores, self.arithmetic)
            return algebra.exported(train, linear.exponent + shift, self.arithmetic, not guard)

        return gauge.guarded_by_gauge(sweep, linear.tree, linear.cores, self.arithmetic)

    def scaled_entries(self, indices: Any) -> Scaled:
        """Return the entries at `indices`, of shape (…, d), as mantissas and exponents."""
        rows, batch = arguments.indices(indices, self.shape)
        values = lookup.entries(self.tree, self.cores, self.arithmetic, rows, self.shape)
        return samples.shaped(Scaled(*values, self.arithmetic), self.exponent, batch)

    def entries(self, indices: Any) -> Any:
        """Return the entries at `indices`, of shape (…, d)."""
        rows, batch = arguments.indices(indices, self.shape)
        values = lookup.entries(self.tree, self.cores, self.arithmetic, rows, self.shape)
        mantissas, exponents = samples.in_batch(values, self.exponent, batch)
        return plain(mantissas, exponents, self.arithmetic)

    def __getitem__(self, index: Any) -> Any:
        """Index as a numpy array with integers and slices; an integer removes its variable."""
        if type(index) is tuple and len(index) == self.dimension and set(map(type, index)) == {int}:
            with suppress(IndexError):  # named below
                values = lookup.total(self.tree, self.cores, self.arithmetic, index)
                return plain(*samples.in_batch(values, self.exponent, ()), self.arithmetic)
        cores, fixed = list(self.cores), set()
        for variable, part in enumerate(arguments.index_parts(index, self.dimension)):
            if not isinstance(part, slice):
                fixed.add(variable)
            if part != slice(None):
                node = self.tree.leaf[variable]
                cores[node] = cores[node][arguments.selection(part, len(cores[node]), "index")]
        return self.with_cores(cores)._without(fixed)

    def apply(self, matrices: Mapping[int, Any]) -> Self:
        """Return the tensor with the (new size, size) matrix `matrices[variable]` applied to each variable."""
        checked = arguments.variable_matrices(matrices, self.shape, self.arithmetic)

        def build(wide: bool) -> tuple[list[Array], int]:
            cores = list(self.cores)
            for variable, matrix in checked.items():
                node = self.tree.leaf[variable]
                cores[node] = checked_product(matrix, lifted(cores[node], wide), self.arithmetic)
            return cores, 0

        return self.with_cores(*gauge.guarded_cores(build, self.tree, self.arithmetic))

    def contract(self, vectors: Mapping[int, Any]) -> Any:
        """Sum each given variable against its vector. The others keep their order; with none, get a number."""
        if len(arguments.by_variable(vectors)) == self.dimension:
            return self.scaled_total(vectors).value()
        return self.apply({variable: [vector] for variable, vector in vectors.items()})._without(set(vectors))

    def scaled_total(self, vectors: Mapping[int, Any]) -> Scaled:
        """Return `contract` with a vector for every variable, as a mantissa and an exponent."""
        return self.weighted_total(arguments.vectors(vectors, self.shape, self.arithmetic))

    def weighted_total(self, vectors: Sequence[Array]) -> Scaled:
        """Return `scaled_total` for a list of vectors in this arithmetic, which are not checked."""
        values = lookup.total(self.tree, self.cores, self.arithmetic, vectors)
        return Scaled(*samples.in_batch(values, self.exponent, ()), self.arithmetic)

    def _without(self, variables: set[int]) -> Any:
        if len(variables) == self.dimension:
            return self.entries([0] * self.dimension)
        tree, cores, shift = algebra.eliminate(self.tree, self.cores, variables, self.arithmetic)
        return self.with_cores(cores, shift, tree)

    @classmethod
    def sum_of(cls, terms: Iterable["TreeTensor"], stack: bool = False) -> "TreeTensor":
        """Return the sum of tensors on one tree, whose ranks add; with `stack`, their outputs side by side."""
        terms = list(terms)
        if not terms or not isinstance(terms[0], TreeTensor):
            raise InputError("a sum needs at least one tensor, and only tree tensors")
        first = terms[0]
        for term in terms[1:]:
            arguments.check_alike(first, term, outputs=not stack)
        cores, exponents = [term.cores for term in terms], [term.exponent for term in terms]
        total, exponent = algebra.scaled_sum(first.tree, cores, exponents, first.arithmetic, stack)
        return first.with_cores(total, exponent - first.exponent)

    def __add__(self, other: "TreeTensor") -> "TreeTensor":
        return self.sum_of([self, other]) if isinstance(other, TreeTensor) else NotImplemented

    def __sub__(self, other: "TreeTensor") -> "TreeTensor":
        return self + -other if isinstance(other, TreeTensor) else NotImplemented

    def __neg__(self) -> "TreeTensor":
        with self.arithmetic.context():
            return self.with_cores([*self.cores[:-1], self.arithmetic.settle(-self.cores[-1])])

    def __mul__(self, other: Any) -> "TreeTensor":
        """Return the multiple by a number or a `Scaled`, or the Hadamard product with a tensor."""
        if isinstance(other, TreeTensor):
            arguments.check_alike(self, other, outputs=1 not in (self.outputs, other.outputs))
            cores, shift = algebra.hadamard(self.tree, self.cores, other.cores, self.arithmetic)
            return self.with_cores(cores, shift + other.exponent)
        factor = arguments.factor(other, self.arithmetic)

        def build(wide: bool) -> tuple[list[Array], int]:
            root, shift = (
                (lifted(self.cores[-1], wide), 0) if wide else rescaled(self.cores[-1], self.arithmetic)
            )
            return [*self.cores[:-1], self.arithmetic.settle(root * factor.mantissa)], shift + factor.exponent

        return self.with_cores(*gauge.guarded_cores(build, self.tree, self.arithmetic))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "TreeTensor":
        divisor = arguments.factor(other, self.arithmetic)
        if self.arithmetic.sign(divisor.mantissa) == 0:
            raise InputError("cannot divide a tensor by zero")
        with self.arithmetic.context():
            return self * Scaled(1 / divisor.mantissa, -divisor.exponent, self.arithmetic)

    def _inner(self, other: "TreeTensor") -> tuple[Any, Any]:
        arguments.check_alike(self, other, outputs=False)
        mantissas, exponents = algebra.overlaps(self.tree, self.cores, other.cores, self.arithmetic)
        keep = tuple([0 if outputs == 1 else slice(None) for outputs in mantissas.shape])
        exponents = exponents if isinstance(exponents, int) else exponents[keep]
        return mantissas[keep], exponents + self.exponent + other.exponent

    def scaled_inner(self, other: "TreeTensor") -> Scaled:
        """Return the inner product; between tensors with several outputs, the matrix of them."""
        return Scaled(*self._inner(other), self.arithmetic)

    def inner(self, other: "TreeTensor") -> Any:
        """Return the value of `scaled_inner`."""
        return plain(*self._inner(other), self.arithmetic)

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
        from exacttensor.tensors.trees.search import moved_to

        return moved_to(self, arguments.tree(tree, self.dimension), tol)

    def search_tree(self, tol: Any = None, max_moves: int = 20_000) -> "TreeTensor":
        """Return the tensor, within `tol`, on the cheapest tree that `max_moves` local moves find."""
        from exacttensor.tensors.trees.search import search_tree

        return search_tree(self, tol, whole(max_moves, "max_moves", 0))

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the tree with its ranks."""
        from exacttensor.tensors.plots import plot_tree

        return plot_tree(self.tree, self.ranks, axes)

    def plot_singular_values(self, nodes: Sequence[int] | None = None, axes: "Axes | None" = None) -> "Axes":
        """Draw the singular values at `nodes`, by default all but the root."""
        from exacttensor.tensors.plots import plot_singular_values

        return plot_singular_values(self, nodes, axes)
