"""Holding the cores of a tree tensor: building them from other formats, converting them back, saving them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod, sqrt
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, chosen, from_spec
from exacttensor.arithmetic.interface import once_per_content
from exacttensor.arithmetic.wide_range import has_range
from exacttensor.checks import Tolerance, generator
from exacttensor.storage.archive import Record
from exacttensor.tensors import arguments, convert
from exacttensor.tensors.arguments import Ranks, TreeLike
from exacttensor.tensors.cores import dense, factor_lists, gauge, truncation
from exacttensor.tensors.cores.modes import is_identity
from exacttensor.tensors.cores.ranks import Budget
from exacttensor.tensors.evaluate import plain_array
from exacttensor.tensors.operations import LowRankTensor
from exacttensor.tensors.tree import DimensionTree


def _is_bare(core: Any) -> bool:
    return type(core) is np.ndarray and core.ndim == 2 and core.size > 0 and is_identity(core)


def _taken(cores: Iterable[ArrayLike], arithmetic: Arithmetic) -> list[Array]:
    """Return a user's cores in an arithmetic. Identities, which contractions skip, stay out of limbs."""
    if not arithmetic.has_limbs:
        return list(map(arithmetic.array, cores))
    return [arithmetic.array(core) if _is_bare(core) else arithmetic.held(core) for core in cores]


class CoreContainer(LowRankTensor):
    """The data of a `TreeTensor`, without its operations.

    `held` has the cores as they were made. At N digits they may be in limbs, and reach flint only when asked for.
    """

    def __init__(
        self,
        tree: TreeLike,
        cores: Iterable[ArrayLike],
        arithmetic: Arithmetic | None = None,
        exponent: int = 0,
        *,
        digits: int | None = None,
    ) -> None:
        arithmetic = chosen(arithmetic, digits)
        tree = arguments.tree(tree)
        self._hold(tree, _taken(cores, arithmetic), arithmetic, arguments.exponent(exponent))
        arguments.check_cores(self.tree, self.held)

    def _hold(
        self, tree: DimensionTree, cores: Iterable[Array], arithmetic: Arithmetic, exponent: int = 0
    ) -> Self:
        self.tree, self.held, self.arithmetic, self.exponent = tree, tuple(cores), arithmetic, exponent
        if not arithmetic.has_limbs:
            self.arrays = self.lifted = self.held
        return self

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """The cores in the arithmetic's working numbers."""
        return tuple(map(np.asarray, self.held))

    @cached_property
    def lifted(self) -> tuple[Array, ...]:
        """The cores in the form that is quickest to contract: at N digits, large ones in limbs."""
        return tuple(core if _is_bare(core) else self.arithmetic.lifted(core) for core in self.held)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "tree": self.tree,
            "held": self.arrays,
            "arithmetic": self.arithmetic,
            "exponent": self.exponent,
        }

    def with_cores(self, cores: Iterable[Array], shift: int = 0, tree: DimensionTree | None = None) -> Self:
        """Return a tensor like this on other cores, times 2^shift. They are neither copied nor checked."""
        tree = self.tree if tree is None else tree
        return object.__new__(type(self))._hold(tree, cores, self.arithmetic, self.exponent + int(shift))

    @classmethod
    def from_dense(
        cls,
        array: ArrayLike,
        tree: TreeLike = None,
        tol: Tolerance = None,
        ranks: Ranks = None,
        *,
        arithmetic: Arithmetic | None = None,
        digits: int | None = None,
        output_axis: bool = False,
    ) -> Self:
        """Return the HOSVD of an array, with `tol` and `ranks` as for `hosvd`; lossless over the rationals."""
        arithmetic = chosen(arithmetic, digits)
        values = arguments.dense(array, arithmetic, output_axis)
        tree = arguments.tree(tree, values.ndim - 1)
        with arithmetic.context():
            budget = Budget(arithmetic, tol, len(tree) - 1)
            cores, exponent = dense.compress(values, tree, budget, arguments.rank_limits(ranks, tree))
            if not budget.exact:
                truncation.shed(tree, cores, arithmetic)
            budget.warn_if_missed()
        return cls(tree, cores, arithmetic, exponent)

    @classmethod
    def from_train(
        cls, cores: Iterable[ArrayLike], arithmetic: Arithmetic | None = None, *, digits: int | None = None
    ) -> Self:
        """Return the tensor of a list of (left rank, size, right rank) cores, as in teneva and TensorLy."""
        arithmetic = chosen(arithmetic, digits)
        train = _taken(cores, arithmetic)
        on_tree = factor_lists.train_cores(train, arithmetic)
        return object.__new__(cls)._hold(DimensionTree.linear(len(train)), on_tree, arithmetic)

    @classmethod
    def from_tucker(
        cls,
        core: ArrayLike,
        factors: Sequence[ArrayLike],
        arithmetic: Arithmetic | None = None,
        *,
        digits: int | None = None,
    ) -> Self:
        """Return the tensor of TensorLy's Tucker pair: a core, and a (size, rank) factor per variable."""
        arithmetic = chosen(arithmetic, digits)
        core = arithmetic.array(core)
        cores = [*factors, core[..., None] if core.ndim == len(factors) else core]
        if len(factors) == 1:
            return cls(DimensionTree.tucker(1), cores[1:], arithmetic).apply({0: factors[0]})
        return cls(DimensionTree.tucker(len(factors)), cores, arithmetic)

    @classmethod
    def from_factors(
        cls,
        factors: Sequence[ArrayLike],
        weights: ArrayLike | None = None,
        tree: TreeLike = None,
        arithmetic: Arithmetic | None = None,
        *,
        digits: int | None = None,
    ) -> Self:
        """Return Σₖ weights[k] ⊗ⱼ `factors[j][:, k]`. Vectors give rank one, and rows of weights give outputs."""
        arithmetic = chosen(arithmetic, digits)
        matrices, weights = arguments.cp_factors(factors, weights, arithmetic)
        tree = arguments.tree(tree, len(matrices))
        cores, exponent = factor_lists.cp_cores(tree, matrices, weights, arithmetic)
        return cls(tree, cores, arithmetic, exponent)

    @classmethod
    def from_cp(cls, tensor: LowRankTensor, tree: TreeLike = None) -> Self:
        """Return a CP tensor on a tree, with no rank above the CP rank."""
        return tensor.to_tree(tree)

    @classmethod
    def random(
        cls,
        shape: Sequence[int],
        ranks: Ranks,
        tree: TreeLike = None,
        *,
        seed: int | np.random.Generator = 0,
        outputs: int = 1,
        arithmetic: Arithmetic | None = None,
        digits: int | None = None,
    ) -> Self:
        """Return a tensor of normal cores and norm near 1, with `ranks` lowered to what the shape allows."""
        tree = arguments.tree(tree, len(shape))
        arithmetic, rng = chosen(arithmetic, digits), generator(seed)
        shapes = arguments.core_shapes(tree, shape, ranks, outputs, arithmetic)
        cores = [rng.standard_normal(one) / sqrt(prod(one[:-1])) for one in shapes]
        return object.__new__(cls)._hold(
            tree, cores if arithmetic is FLOAT64 else _taken(cores, arithmetic), arithmetic
        )

    @cached_property
    def cores(self) -> tuple[Array, ...]:
        """The core of each node, as users get numbers."""
        return arguments.handed_out(self.arrays, self.arithmetic)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The size of each variable."""
        return tuple([len(self.held[node]) for node in self.tree.leaf])

    @property
    def ranks(self) -> tuple[int, ...]:
        """The rank of each node; the last is the number of outputs."""
        return tuple(core.shape[-1] for core in self.held)

    @property
    def outputs(self) -> int:
        return self.held[-1].shape[-1]

    @property
    def storage(self) -> int:
        """The number of entries in all cores, apart from the identity leaves of a train, which hold no data."""
        seconds = [children[-1] for _, children in self.tree.joints if len(children) == 2]
        is_train = len(seconds) == self.dimension - 1 and not any(
            self.tree.children[leaf] for leaf in seconds
        )
        bare = [self.held[leaf] for leaf in seconds if is_train and is_identity(self.held[leaf])]
        return sum(core.size for core in self.held) - sum(core.size for core in bare)

    def __repr__(self) -> str:
        outputs = f", {self.outputs} outputs" if self.outputs > 1 else ""
        return (
            f"TreeTensor(dimension {self.dimension}, sizes up to {max(self.shape)}, ranks up to "
            f"{max(self.ranks[:-1], default=1)}{outputs}, storage {self.storage:,}, {self.arithmetic})"
        )

    def astype(self, arithmetic: Arithmetic | None = None, *, digits: int | None = None) -> Self:
        """Return the tensor in another arithmetic, rounding each core unless that would spoil the tensor."""
        arithmetic = chosen(arithmetic, digits)
        cores, shift = convert.converted(self.tree, self.arrays, self.arithmetic, arithmetic)
        return type(self)(self.tree, cores, arithmetic, self.exponent + shift)

    def output(self, index: int | slice | Sequence[int]) -> Self:
        picked = arguments.selection(index, self.outputs, "output")
        return self.with_cores([*self.held[:-1], np.asarray(self.held[-1])[..., picked]])

    def to_dense(self) -> Array:
        """Return the full array, as users get numbers. Too large a one raises `LimitError`."""
        values, exponent = dense.expand(self.tree, self.arrays, self.arithmetic)
        return plain_array(
            values[..., 0] if self.outputs == 1 else values, self.exponent + exponent, self.arithmetic
        )

    def to_tucker(self) -> tuple[Array, list[Array]]:
        """Return TensorLy's Tucker pair: the core and the (size, rank) factors."""
        tensor = self
        if has_range(self.arithmetic) and not self._has_moderate_leaves():
            tensor = self.with_cores(*gauge.orthogonalise(self.tree, self.arrays, self.arithmetic))
        leaves = [tensor.arrays[node] for node in self.tree.leaf]
        nodes = zip(tensor.arrays, self.tree.children, strict=True)
        inner = [core if below else self.arithmetic.eye(core.shape[1]) for core, below in nodes]
        return tensor.with_cores(inner).to_dense(), [self.arithmetic.export(leaf.copy()) for leaf in leaves]

    def _has_moderate_leaves(self) -> bool:
        """Say whether the Tucker core is so near the tensor in size that float64 holds what matters of it."""
        columns = (np.frexp(np.abs(self.arrays[node]).max(axis=0))[1] for node in self.tree.leaf)
        return sum(int(np.abs(exponents).max()) for exponents in columns) < 200

    def to_record(self) -> Record:
        return {
            "tree": self.tree.to_record(),
            "arithmetic": self.arithmetic.spec(),
            "exponent": self.exponent,
            "cores": once_per_content(self.arithmetic.pack, self.arrays),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        arithmetic = from_spec(record["arithmetic"])
        cores = once_per_content(arithmetic.unpack, record["cores"])
        return cls(DimensionTree.from_record(record["tree"]), cores, arithmetic, record["exponent"])
