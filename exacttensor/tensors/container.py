"""Holding the cores of a tree tensor: building them from other formats, converting them back, saving them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod, sqrt
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, from_spec
from exacttensor.arithmetic.interface import once_per_content
from exacttensor.checks import generator
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors import arguments
from exacttensor.tensors.arguments import Ranks
from exacttensor.tensors.cores import convert as precision
from exacttensor.tensors.cores import dense, factor_lists, gauge, truncation
from exacttensor.tensors.cores import evaluate as samples
from exacttensor.tensors.cores.ranks import Budget
from exacttensor.tensors.tree import DimensionTree

if TYPE_CHECKING:
    from exacttensor.tensors.cp import CPTensor


class CoreContainer(Saveable):
    """The data of a `TreeTensor`, without its operations."""

    def __init__(
        self, tree: DimensionTree, cores: Iterable[Any], arithmetic: Arithmetic = FLOAT64, exponent: int = 0
    ) -> None:
        self._hold(
            arguments.tree(tree), map(arithmetic.array, cores), arithmetic, arguments.exponent(exponent)
        )
        arguments.check_cores(self.tree, self.cores)

    def _hold(
        self, tree: DimensionTree, cores: Iterable[Array], arithmetic: Arithmetic, exponent: int = 0
    ) -> Self:
        self.tree, self.cores, self.arithmetic, self.exponent = tree, tuple(cores), arithmetic, exponent
        return self

    def with_cores(self, cores: Iterable[Array], shift: int = 0, tree: DimensionTree | None = None) -> Self:
        """Return a tensor like this on other cores, times 2^shift. They are neither copied nor checked."""
        tree = self.tree if tree is None else tree
        return object.__new__(type(self))._hold(tree, cores, self.arithmetic, self.exponent + int(shift))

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
        return object.__new__(cls)._hold(DimensionTree.linear(len(train)), on_tree, arithmetic)

    @classmethod
    def from_tucker(cls, core: Any, factors: Sequence[Any], arithmetic: Arithmetic = FLOAT64) -> Self:
        """Return the tensor of TensorLy's Tucker pair: a core, and a (size, rank) factor per variable."""
        core = arithmetic.array(core)
        cores = [*factors, core[..., None] if core.ndim == len(factors) else core]
        if len(factors) == 1:
            lone: Any = cls(DimensionTree.tucker(1), cores[1:], arithmetic)
            return lone.apply({0: factors[0]})
        return cls(DimensionTree.tucker(len(factors)), cores, arithmetic)

    @classmethod
    def from_factors(
        cls,
        factors: Sequence[Any],
        weights: Any = None,
        tree: DimensionTree | None = None,
        arithmetic: Arithmetic = FLOAT64,
    ) -> Self:
        """Return Σₖ weights[k] ⊗ⱼ factors[j][:, k]. Vectors give a tensor of rank one."""
        matrices, weights = arguments.cp_factors(factors, weights, arithmetic)
        tree = arguments.tree(tree, len(matrices))
        cores, exponent = factor_lists.cp_cores(tree, matrices, weights, arithmetic)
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
        cores = [rng.standard_normal(one) / sqrt(prod(one[:-1])) for one in shapes]
        return object.__new__(cls)._hold(
            tree, cores if arithmetic is FLOAT64 else map(arithmetic.array, cores), arithmetic
        )

    @property
    def dimension(self) -> int:
        return self.tree.dimension

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The size of each variable."""
        return tuple([len(self.cores[node]) for node in self.tree.leaf])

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
        return samples.plain_array(
            values[..., 0] if self.outputs == 1 else values, self.exponent + exponent, self.arithmetic
        )

    def to_tucker(self) -> tuple[Array, list[Array]]:
        """Return TensorLy's Tucker pair: the core and the (size, rank) factors."""
        tensor = self
        if self.arithmetic is FLOAT64 and not self._has_moderate_leaves():
            tensor = self.with_cores(*gauge.orthogonalise(self.tree, self.cores))
        leaves = [tensor.cores[node] for node in self.tree.leaf]
        nodes = zip(tensor.cores, self.tree.children, strict=True)
        inner = [core if below else self.arithmetic.eye(core.shape[1]) for core, below in nodes]
        return tensor.with_cores(inner).to_dense(), [self.arithmetic.export(leaf.copy()) for leaf in leaves]

    def _has_moderate_leaves(self) -> bool:
        """Say whether the Tucker core is so near the tensor in size that float64 holds what matters of it."""
        columns = (np.frexp(np.abs(self.cores[node]).max(axis=0))[1] for node in self.tree.leaf)
        return sum(int(np.abs(exponents).max()) for exponents in columns) < 200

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
