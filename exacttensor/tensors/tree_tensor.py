"""The tree tensor: the operations that trains, Tucker and hierarchical Tucker tensors all share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import RATIONALS, Array, Scalar
from exacttensor.arithmetic.scaled import Scaled, plain
from exacttensor.arithmetic.wide_range import Scaling
from exacttensor.checks import Tolerance, whole
from exacttensor.errors import MismatchError
from exacttensor.tensors import arguments, entries, evaluate, norms
from exacttensor.tensors.arguments import Ranks, TreeLike
from exacttensor.tensors.container import CoreContainer
from exacttensor.tensors.cores import algebra, factor_lists, gauge, pairing, truncation
from exacttensor.tensors.cores.modes import product, unfold
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.trees import search

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Truncation:
    """A truncated tensor, and its distance from the original over the original's norm (rounding apart)."""

    tensor: "TreeTensor"
    relative_error: Scalar


class TreeTensor(CoreContainer):
    """2^exponent times the contraction of one core per node of a dimension tree.

    `cores[node]` is (size, rank) at a leaf and (rank of each child…, rank) inside. The root's rank is the
    output axis; results have that axis, last, only if it is longer than 1. Operations return new tensors,
    which may share cores, so treat cores as read-only.
    """

    kind: ClassVar[str] = "tree-tensor"
    _was_read = False

    def to_train(self) -> list[Array]:
        """Return the (left rank, size, right rank) cores of teneva and TensorLy, changing tree if need be."""
        linear = self.to_tree(DimensionTree.linear(self.dimension))

        def export(cores: Sequence[Array], shift: int, scaling: Scaling) -> list[Array]:
            train = factor_lists.as_train(cores, self.arithmetic, scaling)
            return algebra.exported(train, linear.exponent + shift, self.arithmetic, scaling)

        return gauge.in_safe_gauge(export, linear.tree, linear.arrays, self.arithmetic)

    def _entry(self, index: Sequence[int]) -> evaluate.Values:
        # The first entry takes only its own slices out of limbs. A second is a sign that many will follow.
        cores, self._was_read = self.arrays if self._was_read else self.held, True
        return entries.total(self.tree, cores, self.arithmetic, index)

    def _entries(self, rows: Array) -> evaluate.Values:
        if len(rows) == 1:
            return self._entry(rows[0].tolist())
        # Converting a core to limbs costs as much as reading each of its slices a dozen times.
        cores = self.lifted if len(rows) > 12 * max(self.shape) else self.held
        return entries.entries(self.tree, cores, self.arithmetic, rows)

    def scaled_entries(self, indices: ArrayLike) -> Scaled:
        rows, batch = arguments.indices(indices, self.shape)
        values = self._entries(rows)
        return evaluate.shaped(Scaled(*values, self.arithmetic), self.exponent, batch)

    def entries(self, indices: ArrayLike) -> Any:
        rows, batch = arguments.indices(indices, self.shape)
        values = self._entries(rows)
        mantissas, exponents = evaluate.in_batch(values, self.exponent, batch)
        return plain(mantissas, exponents, self.arithmetic)

    def __getitem__(self, index: Any) -> Any:
        if type(index) is tuple and len(index) == self.dimension and set(map(type, index)) == {int}:
            with suppress(IndexError):  # named below
                return plain(*evaluate.in_batch(self._entry(index), self.exponent, ()), self.arithmetic)
        return super().__getitem__(index)

    def picked(self, positions: Mapping[int, Array]) -> Self:
        pairs = zip(self.arrays, self.tree.variable, strict=True)
        return self.with_cores(
            core if v is None or v not in positions else core[positions[v]] for core, v in pairs
        )

    def conjugate(self) -> Self:
        return self.with_cores(map(self.arithmetic.conjugate, self.arrays))

    def rank_one(self, vectors: Sequence[Array]) -> Self:
        return self.from_factors(vectors, None, self.tree, self.arithmetic)

    def apply(self, matrices: Mapping[int, ArrayLike]) -> Self:
        given = arguments.variable_matrices(matrices, self.shape, self.arithmetic)

        def build(scaling: Scaling) -> tuple[list[Array], int]:
            cores = list(self.held)
            for variable, matrix in given.items():
                leaf = np.asarray(cores[node := self.tree.leaf[variable]])
                cores[node] = scaling.checked(
                    product(matrix, scaling.lift(leaf), self.arithmetic), matrix, leaf
                )
            return cores, 0

        return self.with_cores(*gauge.cores_in_range(build, self.tree, self.arithmetic))

    def weighted_total(self, vectors: Sequence[Array]) -> Scaled:
        values = entries.total(self.tree, self.arrays, self.arithmetic, vectors)
        return Scaled(*evaluate.in_batch(values, self.exponent, ()), self.arithmetic)

    def _without(self, variables: set[int]) -> Self:
        tree, cores, shift = algebra.eliminate(self.tree, self.arrays, variables, self.arithmetic)
        return self.with_cores(cores, shift, tree)

    def _partner(self, other: Any, outputs: bool = False) -> Self:
        if self.tree is not super()._partner(other, outputs).tree and self.tree != other.tree:
            raise MismatchError("the trees differ; move one tensor with to_tree(other.tree)")
        return other

    @classmethod
    def _sum_of(cls, terms: Sequence[Self], stack: bool) -> Self:
        first, cores, exponents = terms[0], [term.arrays for term in terms], [term.exponent for term in terms]
        total, exponent = algebra.scaled_sum(first.tree, cores, exponents, first.arithmetic, stack)
        return first.with_cores(total, exponent - first.exponent)

    def __neg__(self) -> Self:
        with self.arithmetic.context():
            return self.with_cores([*self.held[:-1], self.arithmetic.settle(-np.asarray(self.held[-1]))])

    def _hadamard(self, other: Self) -> Self:
        cores, shift = algebra.hadamard(self.tree, self.arrays, other.arrays, self.arithmetic)
        return self.with_cores(cores, shift + other.exponent)

    def _multiple(self, factor: Scaled) -> Self:
        def build(scaling: Scaling) -> tuple[list[Array], int]:
            root, shift = scaling.rescaled(scaling.lift(np.asarray(self.held[-1])))
            return [*self.held[:-1], self.arithmetic.settle(root * factor.working)], shift + factor.exponent

        return self.with_cores(*gauge.cores_in_range(build, self.tree, self.arithmetic))

    def _overlaps(self, other: Self) -> tuple[Array, Any]:
        mantissas, exponents = norms.overlaps(self.tree, self.lifted, other.lifted, self.arithmetic)
        return mantissas, exponents + self.exponent + other.exponent

    def paired(self, other: Self, tables: Sequence[Array]) -> Self:
        cores, shift = pairing.paired(
            self.tree, self.arrays, other.arrays, dict(enumerate(tables)), self.arithmetic
        )
        return self.with_cores(cores, shift + other.exponent)

    def one_of_each(self) -> Self:
        return self.with_cores(pairing.one_of_each(self.tree, self.arithmetic), -self.exponent)

    @property
    def real(self) -> "TreeTensor":
        """The real part, in the real arithmetic; its ranks are twice as large."""
        if not self.arithmetic.is_complex:
            return self
        cores = algebra.real_part(self.tree, self.arrays, self.arithmetic)
        return TreeTensor(self.tree, cores, self.arithmetic.real, self.exponent)

    @property
    def imag(self) -> "TreeTensor":
        """The imaginary part, as `real` gives it."""
        return (self * (-1j if self.arithmetic.is_complex else 0)).real

    def _tensordot(self, other: Self, pairs: Mapping[int, int]) -> Self:
        partners, fresh = {theirs: mine for mine, theirs in pairs.items()}, count(self.dimension)
        labels = [partners[v] if v in partners else next(fresh) for v in range(other.dimension)]
        tree = pairing.grafted(self.tree, other.tree, labels)
        other = other.to_tree(pairing.restricted(tree, labels))
        left = pairing.spread(self.tree, self.arrays, tree, range(self.dimension), self.arithmetic)
        right = pairing.spread(other.tree, other.arrays, tree, labels, self.arithmetic)
        sums = {variable: self.arithmetic.eye(self.shape[variable])[None] for variable in pairs}
        cores, shift = pairing.paired(tree, left, right, sums, self.arithmetic)
        return self.with_cores(cores, shift + other.exponent, tree)

    def scaled_norm(self) -> Scaled:
        """Return the Frobenius norm over all outputs. It stays accurate for a difference of close tensors."""
        norm = norms.norm(self.tree, self.arrays, self.arithmetic)
        return Scaled(norm.working, norm.exponent + self.exponent, norm.arithmetic)

    def orthogonalised(self, centre: int | None = None) -> Self:
        """Return the same tensor with every core but that of `centre` (the root) an isometry towards it."""
        gauge.require_floating(self.arithmetic, "orthogonalisation")
        if centre is not None:
            whole(centre, "the centre", 0, self.tree.root)
        return self.with_cores(*gauge.orthogonalise(self.tree, self.arrays, self.arithmetic, centre))

    def singular_values(self, relative: bool = False) -> list[Array]:
        """Return the descending singular values at each node; if `relative`, divided by the norm."""
        centred = self.orthogonalised()
        if relative:
            centred = centred.normalised()
        spectra = truncation.singular_values(self.tree, centred.arrays, self.arithmetic)
        return [evaluate.plain_array(values, centred.exponent, self.arithmetic.real) for values in spectra]

    def hosvd(self, tol: Tolerance = None, ranks: Ranks = None) -> Truncation:
        """Truncate to the relative error `tol` and to at most `ranks`: one, one per node, or {node: rank}.

        Without `tol`, rounding noise is dropped too; `tol=0` keeps it. The result is centred at the root.
        """
        limits = arguments.rank_limits(ranks, self.tree)
        cores, shift, budget = truncation.truncate(self.tree, self.lifted, self.arithmetic, tol, limits)
        with self.arithmetic.context():
            budget.warn_if_missed()
        return Truncation(self.with_cores(cores, shift), self.arithmetic.real.export(budget.error))

    def truncate(self, tol: Tolerance = None, ranks: Ranks = None) -> Self:
        """Return the tensor of `hosvd`. Over the rationals, with no argument, reduce to the exact ranks."""
        if self.arithmetic == RATIONALS and not tol and ranks is None:
            return self.with_cores(truncation.reduce_exactly(self.tree, self.arrays, RATIONALS))
        return cast(Self, self.hosvd(tol, ranks).tensor)

    def exact_ranks(self) -> tuple[int, ...]:
        """Return the exact α-rank of each node. Floating entries count as their exact binary values."""
        reduced = self.astype(RATIONALS).truncate()
        output_rank = len(RATIONALS.rank_factorisation(unfold(reduced.arrays[-1], -1))[1])
        return (*reduced.ranks[:-1], output_rank) if output_rank else (0,) * len(self.tree)

    def to_tree(self, tree: TreeLike = None, tol: Tolerance = None) -> Self:
        """Return the tensor on another tree, within the relative error `tol`; exactly, over the rationals."""
        return search.moved_to(self, arguments.tree(tree, self.dimension), tol)

    def search_tree(self, tol: Tolerance = None, max_moves: int = 20_000) -> Self:
        """Return the tensor, within `tol`, on the cheapest tree that `max_moves` local moves find."""
        return search.search_tree(self, tol, whole(max_moves, "max_moves", 0))

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the tree with its ranks."""
        from exacttensor.tensors.plots import plot_tree

        return plot_tree(self.tree, self.ranks, axes)

    def plot_singular_values(self, nodes: Sequence[int] | None = None, axes: "Axes | None" = None) -> "Axes":
        """Draw the singular values at `nodes`, by default all but the root."""
        from exacttensor.tensors.plots import plot_singular_values

        tensor = self.truncate().astype(digits=50) if self.arithmetic == RATIONALS else self
        real = tensor.arithmetic.real  # N-digit values may lie below float64's range
        logarithms = [Scaled(real.array(one), 0, real).log() for one in tensor.singular_values(relative=True)]
        return plot_singular_values(self.tree, logarithms, nodes, axes)
