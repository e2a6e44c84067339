"""The operations that CP and tree tensors share, written on the few that each format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64, SYMBOLIC, Arithmetic, Array, Scalar
from exacttensor.arithmetic.scaled import Scaled, plain
from exacttensor.checks import Seed, Tolerance, whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.storage.archive import Saveable
from exacttensor.tensors import arguments, extrema
from exacttensor.tensors.arguments import Pairs, TreeLike, Variables

MAX_POWER = 1024


class LowRankTensor(Saveable, ABC):
    """A tensor of `dimension` variables, times 2^exponent.

    Results have a last axis of outputs only if there are several. Operations return new tensors.
    """

    arithmetic: Arithmetic
    exponent: int
    __array_ufunc__ = None  # a numpy scalar on the left then defers to __rmul__
    __iter__ = None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The size of each variable."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of tensors held side by side."""

    @abstractmethod
    def astype(self, arithmetic: Arithmetic | None = None, *, digits: int | None = None) -> Self:
        """Return the tensor in another arithmetic."""

    @abstractmethod
    def to_tree(self, tree: TreeLike = None, tol: Tolerance = None) -> Any:
        """Return the tensor as a `TreeTensor` on `tree`, within the relative error `tol`."""

    @abstractmethod
    def apply(self, matrices: Mapping[int, ArrayLike]) -> Self:
        """Return the tensor with the (new size, size) matrix `matrices[variable]` applied to each variable."""

    @abstractmethod
    def picked(self, positions: Mapping[int, Array]) -> Self:
        """Return the tensor with only these positions, which may repeat, along some variables."""

    @abstractmethod
    def output(self, index: int | slice | Sequence[int]) -> Self:
        """Return one output as a scalar tensor, or several."""

    @abstractmethod
    def conjugate(self) -> Self:
        """Return the complex conjugate."""

    @abstractmethod
    def rank_one(self, vectors: Sequence[Array]) -> Self:
        """Return the outer product of one vector for each variable, in this tensor's format and arithmetic."""

    @abstractmethod
    def paired(self, other: Self, tables: Sequence[Array]) -> Self:
        """Return Σ ⊗ᵥ tables[v][kᵥ, iᵥ, jᵥ] · self[i] · other[j], for unchecked tables in this arithmetic."""

    @abstractmethod
    def one_of_each(self) -> Self:
        """Return the tensor of shape (2, …, 2) that is 1 where exactly one index is 1, in this format."""

    @abstractmethod
    def scaled_entries(self, indices: ArrayLike) -> Scaled:
        """Return the entries at `indices`, of shape (…, d), as mantissas and exponents."""

    @abstractmethod
    def weighted_total(self, vectors: Sequence[Array]) -> Scaled:
        """Return `scaled_total` for a list of vectors in this arithmetic, which are not checked."""

    @abstractmethod
    def scaled_norm(self) -> Scaled:
        """Return the Frobenius norm over all outputs, as a mantissa and an exponent."""

    @classmethod
    @abstractmethod
    def _sum_of(cls, terms: Sequence[Self], stack: bool) -> Self: ...

    @abstractmethod
    def _hadamard(self, other: Self) -> Self: ...

    @abstractmethod
    def _multiple(self, factor: Scaled) -> Self: ...

    @abstractmethod
    def _overlaps(self, other: Self) -> tuple[Array, Any]:
        """Return the (outputs, other's outputs) inner products as mantissas, and their exponents."""

    @abstractmethod
    def _without(self, variables: set[int]) -> Self:
        """Return the tensor without some, but not all, variables, whose sizes are 1."""

    @abstractmethod
    def _tensordot(self, other: Self, pairs: Mapping[int, int]) -> Self:
        """Return `tensordot` with the contracted variables still there, first among this one's, of size 1."""

    @property
    def dimension(self) -> int:
        return len(self.shape)

    def _partner(self, other: Any, outputs: bool = False) -> Self:
        """Return another operand, which must have this shape and arithmetic and, if asked, as many outputs."""
        self._check_format(other)
        self._check_alike(other)
        if outputs and self.outputs != other.outputs:
            raise MismatchError(f"the tensors have {self.outputs} and {other.outputs} outputs")
        return other

    def _check_alike(self, other: "LowRankTensor") -> None:
        if self.shape != other.shape:
            if self.dimension != other.dimension:
                raise MismatchError(f"the tensors have {self.dimension} and {other.dimension} variables")
            v = next(v for v, size in enumerate(self.shape) if size != other.shape[v])
            raise MismatchError(
                f"the shapes differ: variable {v} has sizes {self.shape[v]} and {other.shape[v]}"
            )

    def _check_format(self, other: Any) -> None:
        if not isinstance(other, type(self)):
            name = self.kind.replace("-", " ").replace("cp", "CP")
            raise MismatchError(f"expected a {name}, got {type(other).__name__}")
        if self.arithmetic != other.arithmetic:
            raise MismatchError(
                f"the arithmetics differ, {self.arithmetic} and {other.arithmetic}; use astype"
            )

    def entries(self, indices: ArrayLike) -> Any:
        """Return the entries at `indices`, of shape (…, d)."""
        return self.scaled_entries(indices).value()

    def __getitem__(self, index: Any) -> Any:
        """Index as a numpy array with integers and slices; an integer removes its variable."""
        parts = list(enumerate(arguments.index_parts(index, self.dimension)))
        positions = {
            v: arguments.selection(part, self.shape[v], "index") for v, part in parts if part != slice(None)
        }
        return self.picked(positions)._dropping({v for v, part in parts if not isinstance(part, slice)})

    def _dropping(self, variables: set[int]) -> Any:
        return (
            self.entries([0] * self.dimension)
            if len(variables) == self.dimension
            else self._without(variables)
        )

    def contract(self, vectors: Mapping[int, ArrayLike]) -> Any:
        """Sum each given variable against its vector. The others keep their order; with none, get a number."""
        if len(arguments.by_variable(vectors)) == self.dimension:
            return self.scaled_total(vectors).value()
        rows: dict[int, Any] = {variable: [vector] for variable, vector in vectors.items()}
        return self.apply(rows)._without(set(vectors))

    def scaled_total(self, vectors: Mapping[int, ArrayLike]) -> Scaled:
        """Return `contract` with a vector for every variable, as a mantissa and an exponent."""
        return self.weighted_total(arguments.vectors(vectors, self.shape, self.arithmetic))

    def sum(self, variables: Variables | None = None) -> Any:
        """Return the sum over some variables, by default all. The others keep their order."""
        chosen = (
            range(self.dimension) if variables is None else arguments.variables(variables, self.dimension)
        )
        return self.contract({variable: np.ones(self.shape[variable], int) for variable in chosen})

    def tensordot(self, other: Self, variables: Pairs) -> Any:
        """Return the product with another tensor, summed over {this one's variable: the other's}.

        A list names variables that have the same number in both. As in numpy, nothing is conjugated, and this
        tensor's other variables come first. With none left, the result is a number. Ranks multiply.
        """
        self._check_format(other)
        pairs = arguments.pairs(variables, self.shape, other.shape)
        if min(self.outputs, other.outputs) > 1:
            raise MismatchError("only one of the two tensors of a contraction may have several outputs")
        return self._tensordot(other, pairs)._dropping(set(pairs))

    @classmethod
    def sum_of(cls, terms: Iterable[Self], stack: bool = False) -> Self:
        """Return the sum of tensors, whose ranks add; with `stack`, their outputs side by side."""
        others = list(terms)
        if not others or not isinstance(first := others.pop(0), cls):
            raise InputError(f"a sum needs at least one tensor, and only {cls.kind.replace('-', ' ')}s")
        return cls._sum_of([first, *(first._partner(term, outputs=not stack) for term in others)], stack)

    def _ones(self) -> Self:
        ones = self.rank_one([self.arithmetic.ones(size) for size in self.shape])
        return ones.output([0] * self.outputs)

    def __add__(self, other: Self | Scalar) -> Self:
        """Return the sum with a tensor, or with a number in every entry."""
        if isinstance(other, LowRankTensor):
            return self._sum_of([self, self._partner(other, outputs=True)], False)
        return self + self._ones() * other if arguments.is_number(other) else NotImplemented

    __radd__ = __add__

    def __sub__(self, other: Self | Scalar) -> Self:
        if isinstance(other, LowRankTensor):
            return self + -other
        return self + self._ones() * -1 * other if arguments.is_number(other) else NotImplemented

    def __rsub__(self, other: Scalar) -> Self:
        return (-self).__add__(other)

    def __neg__(self) -> Self:
        return self * -1

    def __mul__(self, other: Self | Scalar | Scaled) -> Self:
        """Return the multiple by a number or a `Scaled`, or the Hadamard product with a tensor."""
        if isinstance(other, LowRankTensor):
            return self._hadamard(self._partner(other, outputs=1 not in (self.outputs, other.outputs)))
        return self._multiple(arguments.factor(other, self.arithmetic))

    __rmul__ = __mul__

    def __rtruediv__(self, other: Scalar) -> Any:
        return self.map(lambda entries: 1 / entries) * other if arguments.is_number(other) else NotImplemented

    def __truediv__(self, other: Self | Scalar | Scaled) -> Any:
        """Return the multiple by one over a number, or `map` of the quotient by a tensor."""
        if isinstance(other, LowRankTensor):
            return self.map(np.divide, other)
        divisor = arguments.factor(other, self.arithmetic)
        with self.arithmetic.context():
            if (
                divisor.working == 0
                if self.arithmetic == SYMBOLIC
                else self.arithmetic.sign(divisor.working) == 0
            ):
                raise InputError("cannot divide a tensor by zero")
            return self * Scaled(1 / divisor.working, -divisor.exponent, self.arithmetic)

    def __pow__(self, power: int) -> Self:
        """Return the entrywise power, for a whole number. Ranks multiply."""
        result = self if whole(power, "a tensor's power", 0, MAX_POWER) else self._ones()
        for _ in range(power - 1):
            result = result * self
        return result

    def map(
        self,
        function: Callable[..., Any],
        *others: "LowRankTensor",
        tol: float | None = None,
        max_rank: int = 100,
        seed: Seed = 0,
    ) -> Any:
        """Return the tree tensor of `function(entry, entries of others…)`, by cross approximation.

        `function` takes one array for each tensor. `tol` is relative in the Frobenius norm, and by default six
        digits short of the precision. The error is an estimate, and a miss warns.
        """
        for other in others:
            if not isinstance(other, LowRankTensor):
                raise InputError(f"map takes more tensors after the function, not {other!r}; name tol=")
            self._check_alike(other)
        from exacttensor.tensors.cross.on_grid import elementwise

        return elementwise(function, [one._searchable("map") for one in (self, *others)], tol, max_rank, seed)

    def _searchable(self, what: str) -> Any:
        """Return the tensor on a tree, if it has one output and real entries."""
        if self.outputs > 1 or self.arithmetic.is_complex:
            raise InputError(f"{what} takes a real tensor with one output, such as tensor.output(0)")
        return self if hasattr(self, "tree") else self.to_tree()

    def large_entries(self, width: int = extrema.WIDTH) -> Array:
        """Return the indices (n, d) of the few highest local maxima that a beam search of some `width` finds."""
        rough = self._searchable("a search").astype(FLOAT64).orthogonalised()
        return extrema.largest_entries(rough.tree, rough.arrays, whole(width, "width", 1, extrema.MAX_WIDTH))

    def maximum(self, width: int = extrema.WIDTH) -> extrema.Extremum:
        """Search for the largest entry. The value is that of the index found, but a larger one may exist."""
        index = tuple(self.large_entries(width)[0].tolist())
        return extrema.Extremum(self[index], index)

    def minimum(self, width: int = extrema.WIDTH) -> extrema.Extremum:
        """Search for the smallest entry, as `maximum` does."""
        index = (-self).maximum(width).index
        return extrema.Extremum(self[index], index)

    def _inner(self, other: Self) -> tuple[Any, Any]:
        mantissas, exponents = self._overlaps(self._partner(other))
        keep = tuple([0 if outputs == 1 else slice(None) for outputs in mantissas.shape])
        return mantissas[keep], exponents if isinstance(exponents, int) else exponents[keep]

    def scaled_inner(self, other: Self) -> Scaled:
        """Return Σ conj(self) · other; between tensors with several outputs, the matrix of such sums."""
        return Scaled(*self._inner(other), self.arithmetic)

    def inner(self, other: Self) -> Any:
        """Return the value of `scaled_inner`."""
        return plain(*self._inner(other), self.arithmetic)

    def norm(self) -> Scalar:
        """Return the value of `scaled_norm`. An irrational one over the rationals raises `NotExactError`."""
        return self.scaled_norm().value()

    def normalised(self) -> Self:
        """Return the tensor divided by its norm."""
        return self / self.scaled_norm()
