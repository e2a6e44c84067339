"""CP tensors: sums of outer products."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import Arithmetic, Array, chosen, from_spec
from exacttensor.arithmetic.interface import once_each
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.wide_range import (
    REACH,
    RESCALING,
    WIDE,
    Scaling,
    WideArray,
    has_range,
    in_range,
)
from exacttensor.checks import Tolerance, generator, whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.storage.archive import Record
from exacttensor.tensors import arguments, cp_least_squares
from exacttensor.tensors.arguments import TreeLike
from exacttensor.tensors.cores.algebra import exported, with_exponent
from exacttensor.tensors.cores.modes import product
from exacttensor.tensors.cores.terms import khatri_rao, levelled, long_product
from exacttensor.tensors.evaluate import plain_array
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.norms import norm_from_square
from exacttensor.tensors.operations import LowRankTensor
from exacttensor.tensors.tree_tensor import TreeTensor


class CPTensor(LowRankTensor):
    """2^exponent · Σᵢ weights[l, i] · `factors[0][:, i]` ⊗ … ⊗ `factors[d−1][:, i]`, for each output l.

    `factors[j]` is (size_j, rank), and `weights` is (outputs, rank). With one output the weights are taken into
    the first factor. The factors are copied, rounded once into the arithmetic, and read-only; one array given for
    several variables is kept once. `arrays` holds them in the arithmetic's working numbers.
    """

    kind: ClassVar[str] = "cp-tensor"

    def __init__(
        self,
        factors: Iterable[ArrayLike],
        arithmetic: Arithmetic | None = None,
        exponent: int = 0,
        *,
        weights: ArrayLike | None = None,
        digits: int | None = None,
    ) -> None:
        self.arithmetic, self.exponent = chosen(arithmetic, digits), arguments.exponent(exponent)
        given: list[Any] = list(factors)
        self.arrays = tuple(once_each(self.arithmetic.array, given))
        self._weights: tuple[Array, ...] = ()
        if not self.arrays:
            raise InputError("a CP tensor needs at least one factor")
        for variable, factor in enumerate(self.arrays):
            if factor.ndim != 2 or not factor.size or factor.shape[1] != self.rank:
                raise MismatchError(
                    f"factor {variable} has shape {factor.shape}; each must be (size, rank), with one rank"
                )
            factor.flags.writeable = False
        if weights is not None:
            rows = arguments.cp_weights(weights, self.rank, self.arithmetic)
            if len(rows) > 1:
                self._weights = (rows,)
            else:
                weighted = self._times([rows], self.exponent)
                self.arrays, self.exponent = weighted.arrays, weighted.exponent

    @classmethod
    def random(
        cls,
        shape: Sequence[int],
        rank: int,
        *,
        seed: int | np.random.Generator = 0,
        outputs: int = 1,
        arithmetic: Arithmetic | None = None,
        digits: int | None = None,
    ) -> Self:
        """Return a tensor of normal factors and weights, with a norm near 1."""
        arithmetic, rng, rank = chosen(arithmetic, digits), generator(seed), whole(rank, "the CP rank", 1)
        sizes, outputs = [whole(size, "a size", 1) for size in shape], whole(outputs, "outputs", 1)
        check_entries(rank * (sum(sizes) + outputs), arithmetic, "the tensor")
        factors = [rng.standard_normal((size, rank)) / math.sqrt(size) for size in sizes]
        return cls(
            factors, arithmetic, weights=rng.standard_normal((outputs, rank)) / math.sqrt(outputs * rank)
        )

    @cached_property
    def factors(self) -> tuple[Array, ...]:
        return arguments.handed_out(self.arrays, self.arithmetic)

    @property
    def weights(self) -> Array:
        return arguments.handed_out([self._weight_rows], self.arithmetic)[0]

    @property
    def _weight_rows(self) -> Array:
        return self._weights[0] if self._weights else self.arithmetic.ones((1, self.rank))

    @property
    def _all(self) -> list[Array]:
        """The factors, and after them any weights, which act as the factor of one more variable."""
        return [*self.arrays, *self._weights]

    def _like(self, factors: Sequence[Array], exponent: int, dimension: int | None = None) -> Self:
        """Return a tensor in this arithmetic; a factor past `dimension`, by default this one's, is its weights."""
        count = self.dimension if dimension is None else dimension
        return type(self)(
            factors[:count], self.arithmetic, exponent, weights=next(iter(factors[count:]), None)
        )

    def _in_range(
        self, build: Callable[[Scaling], list[Array]], exponent: int, dimension: int | None = None
    ) -> Self:
        """Return `_like` of the factors that `build` gives with no overflow or underflow."""
        factors, shift = in_range(
            lambda scaling: (build(scaling), 0), self.arithmetic, lambda: levelled(build(WIDE))
        )
        return self._like(factors, exponent + shift, dimension)

    @property
    def rank(self) -> int:
        return self.arrays[0].shape[1]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.arrays)

    @property
    def outputs(self) -> int:
        return len(self._weights[0]) if self._weights else 1

    @property
    def storage(self) -> int:
        """The number of stored entries."""
        return sum(factor.size for factor in self._all)

    def __repr__(self) -> str:
        outputs = f"outputs={self.outputs}, " if self._weights else ""
        sizes = f"dimension={self.dimension}, rank={self.rank}, {outputs}storage={self.storage}"
        return f"CPTensor({sizes}, {self.arithmetic})"

    def astype(self, arithmetic: Arithmetic | None = None, *, digits: int | None = None) -> Self:
        """Return the tensor with each entry rounded once into another arithmetic."""
        target, factors, shift = chosen(arithmetic, digits), self._all, 0
        if has_range(target) and not has_range(self.arithmetic):
            split: Any = partial(self.arithmetic.split, axis=0)
            parts = once_each(split, factors)
            if max(np.abs(shifts).max() for _, shifts in parts) > REACH:
                factors, shift = levelled([WideArray.of(target.array(one), shifts) for one, shifts in parts])
        weights = factors[-1] if self._weights else None
        return type(self)(factors[: self.dimension], target, self.exponent + shift, weights=weights)

    def to_tree(self, tree: TreeLike = None, tol: Tolerance = None) -> TreeTensor:
        """Return the tensor on a tree, with no rank above the CP rank; with `tol`, truncated to it."""
        result = TreeTensor.from_factors(self.arrays, self._weight_rows, tree, self.arithmetic)
        result = result.with_cores(result.arrays, self.exponent)
        return result if tol is None else result.truncate(tol)

    def apply(self, matrices: Mapping[int, ArrayLike]) -> Self:
        given = arguments.variable_matrices(matrices, self.shape, self.arithmetic)

        def build(scaling: Scaling) -> list[Array]:
            return [
                self._product(given[variable], factor, scaling) if variable in given else factor
                for variable, factor in enumerate(self._all)
            ]

        return self._in_range(build, self.exponent)

    def _product(self, rows: Array, factor: Array, scaling: Scaling) -> Array:
        return scaling.checked(product(rows, scaling.lift(factor), self.arithmetic), rows, factor)

    def picked(self, positions: Mapping[int, Array]) -> Self:
        return self._like(
            [one[positions.get(v, slice(None))] for v, one in enumerate(self._all)], self.exponent
        )

    def output(self, index: int | slice | Sequence[int]) -> Self:
        rows = arguments.selection(index, self.outputs, "output")
        return self._like([*self.arrays, self._weight_rows[rows]], self.exponent)

    def conjugate(self) -> Self:
        return self._like(once_each(self.arithmetic.conjugate, self._all), self.exponent)

    def rank_one(self, vectors: Sequence[Array]) -> Self:
        return type(self)([vector[:, None] for vector in vectors], self.arithmetic)

    def contract_rows(self, rows: Iterable[Array]) -> Scaled:
        """Return Σᵢ Πⱼ rows[j] · `factors[j][:, i]`, for `rows[j]` of shape (…, size_j), in O(d r b) a value."""

        def values(row: Array, factor: Array) -> Array:
            found = in_range(
                partial(self._product, np.reshape(row, (-1, len(factor))), factor), self.arithmetic
            )
            return found.reshape(*np.shape(row)[:-1], self.rank)

        return self._sum_of_terms(values(*pair) for pair in zip(rows, self.arrays, strict=True))

    def weighted_total(self, vectors: Sequence[Array]) -> Scaled:
        return self.contract_rows(vectors)

    def scaled_entries(self, indices: ArrayLike) -> Scaled:
        rows, batch = arguments.indices(indices, self.shape)
        return self._sum_of_terms(
            factor[rows[:, variable].astype(np.intp)].reshape(*batch, self.rank)
            for variable, factor in enumerate(self.arrays)
        )

    def _sum_of_terms(self, factors: Iterable[Array]) -> Scaled:
        """Return the values (…) or (…, outputs), given each variable's values (…, rank)."""
        terms = long_product(factors, self.arithmetic)
        terms = Scaled(terms.working, terms.exponent + np.full(self.rank, self.exponent), self.arithmetic)
        for rows in self._weights:
            terms = Scaled(terms.working[..., None, :], terms.exponent[..., None, :], self.arithmetic)
            terms = terms * Scaled(rows, 0, self.arithmetic)
        return terms.sum(-1)

    def _overlaps(self, other: Self) -> tuple[Array, Any]:
        arithmetic = self.arithmetic
        (mine, rows), (theirs, columns) = self._balanced, other._balanced
        pairs = long_product(map(arithmetic.matmul, map(arithmetic.adjoint, mine), theirs), arithmetic)
        pairs = Scaled(pairs.working[None, None], pairs.exponent + np.add.outer(rows, columns), arithmetic)
        for weights in self._weights:
            pairs = pairs * Scaled(arithmetic.conjugate(weights)[:, None, :, None], 0, arithmetic)
        for weights in other._weights:
            pairs = pairs * Scaled(weights[None, :, None, :], 0, arithmetic)
        total = pairs.sum(-1).sum(-1)
        return total.working, total.exponent

    @cached_property
    def _balanced(self) -> tuple[Sequence[Array], Array]:
        """Factors whose squares stay in range, and the power of two of each term."""
        if not has_range(self.arithmetic):
            return self.arrays, np.full(self.rank, self.exponent)
        factors, exponents = zip(*(self.arithmetic.split(one, axis=0) for one in self.arrays), strict=True)
        return factors, np.sum(exponents, axis=0) + self.exponent

    def scaled_norm(self) -> Scaled:
        """Return the Frobenius norm, in O(d r² b). Terms that cancel cost it half the digits."""
        mantissas, exponents = self._overlaps(self)
        return norm_from_square(Scaled(mantissas.diagonal(), exponents.diagonal(), self.arithmetic).sum())

    @classmethod
    def _sum_of(cls, terms: Sequence[Self], stack: bool) -> Self:
        first, arithmetic = terms[0], terms[0].arithmetic
        lags, ranks = [term.exponent - first.exponent for term in terms], [term.rank for term in terms]
        weights = [np.hstack([term._weight_rows for term in terms])] if first._weights and not stack else []
        if stack:
            weights = [arithmetic.zeros((sum(term.outputs for term in terms), sum(ranks)))]
            corners = np.cumsum([(0, 0), *(term._weight_rows.shape for term in terms)], axis=0)
            for term, (row, column) in zip(terms, corners, strict=False):
                weights[0][row : row + term.outputs, column : column + term.rank] = term._weight_rows

        def joined(parts: Iterable[Sequence[Array]]) -> list[Array]:
            return [*map(np.hstack, zip(*parts, strict=True)), *weights]

        def level(scaling: Scaling) -> tuple[list[Array], int]:
            pairs = zip(terms, lags, strict=True)
            return joined(with_exponent(term.arrays, lag, arithmetic, scaling) for term, lag in pairs), 0

        def lagging() -> tuple[list[Array], int]:
            leading, *others = joined(term.arrays for term in terms)
            return levelled([WideArray.of(leading, np.repeat(lags, ranks)), *others])

        factors, shift = in_range(level, arithmetic, lagging)
        return first._like(factors, first.exponent + shift)

    def _times(self, factors: Sequence[Array], exponent: int) -> Self:
        """Return the tensor with its leading factors multiplied entrywise by `factors`, and this exponent."""

        def build(scaling: Scaling) -> list[Array]:
            result = self._all
            for variable, factor in enumerate(factors):
                scaling.check_product(result[variable], factor)
                result[variable] = scaling.lift(result[variable]) * factor
            return result

        return self._in_range(build, exponent)

    def _multiple(self, factor: Scaled) -> Self:
        return self._times([np.full((1, 1), factor.working)], self.exponent + factor.exponent)

    def _pairs(self, other: Self) -> tuple[list[Array], list[Array]]:
        """Return the factors of both, with a column for each pair of a term of this one and one of the other."""
        count = self.rank * other.rank
        check_entries(count * (sum(self.shape) + sum(other.shape)), self.arithmetic, "the product")
        mine, theirs = np.divmod(np.arange(count), other.rank)
        return [one[:, mine] for one in self._all], [one[:, theirs] for one in other._all]

    def _hadamard(self, other: Self) -> Self:
        if other.outputs > self.outputs:
            return other._hadamard(self)
        mine, theirs = self._pairs(other)
        return self._like(mine, 0)._times(theirs, self.exponent + other.exponent)

    def paired(self, other: Self, tables: Sequence[Array]) -> Self:
        places = [np.divmod(np.arange(table[0].size), table.shape[2]) for table in tables]
        mine, theirs = ({v: pair[side] for v, pair in enumerate(places)} for side in (0, 1))
        pairs = self.picked(mine)._hadamard(other.picked(theirs))
        return pairs.apply({v: table.reshape(len(table), -1) for v, table in enumerate(tables)})

    def one_of_each(self) -> Self:
        return type(self)([[1 - row, row] for row in np.eye(self.dimension, dtype=int)], self.arithmetic)

    def _tensordot(self, other: Self, pairs: Mapping[int, int]) -> Self:
        mine, theirs = self._pairs(other)
        free = [one for variable, one in enumerate(theirs) if variable not in pairs.values()]

        def build(scaling: Scaling) -> list[Array]:
            factors = mine[: self.dimension]
            for variable, partner in pairs.items():
                sums = self._product(self.arrays[variable].T, other.arrays[partner], scaling)
                factors[variable] = sums.reshape(1, -1)
            return [*factors, *free, *mine[self.dimension :]]

        dimension = self.dimension + other.dimension - len(pairs)
        return self._in_range(build, self.exponent + other.exponent, dimension)

    def _without(self, variables: set[int]) -> Self:
        scales = long_product([self.arrays[variable] for variable in variables], self.arithmetic)
        first, *others = (one for variable, one in enumerate(self._all) if variable not in variables)

        def build(scaling: Scaling) -> list[Array]:
            row = np.full((1, self.rank), scales.working, self.arithmetic.dtype)
            scaling.check_product(first, row := scaling.shifted(row, scales.exponent))
            return [scaling.lift(first) * row, *others]

        return self._in_range(build, self.exponent, self.dimension - len(variables))

    def truncate(self, tol: Tolerance = None, rank: int | None = None) -> Self:
        """Return a tensor of few terms within the relative error `tol`, or the best found of `rank` terms.

        The terms are fitted by alternating least squares, so they need not be the fewest possible.
        """
        target = type(self)(self._all, self.arithmetic, self.exponent).to_tree().truncate()
        fit = cp_least_squares.fewest_terms(target, tol, rank, self.rank)
        return self if fit is None else self._like(fit.factors, fit.exponent)

    def to_dense(self) -> Array:
        """Return all entries, in the numbers that the arithmetic hands out."""
        factors = self._all
        shape, half = [len(factor) for factor in factors], len(factors) // 2
        check_entries(math.prod(shape), self.arithmetic, "the dense array")
        (left, rows), (right, columns) = (
            khatri_rao(part, self.rank, self.arithmetic) for part in (factors[:half], factors[half:])
        )
        exponents = rows + columns
        vanishes = (left == 0).all(axis=0) | (right == 0).all(axis=0)
        top = int(exponents[~vanishes].max(initial=exponents.min()))
        weighted = self.arithmetic.ldexp(left, np.minimum(exponents - top, 0))
        entries = self.arithmetic.matmul(weighted, right.T).reshape(shape)
        return plain_array(entries, top + self.exponent, self.arithmetic)

    def to_factors(self) -> list[Array]:
        """Return plain (size, rank) factors that have taken in the exponent, for other libraries.

        With several outputs, the weights follow as the factor of the output axis.
        """

        def export(factors: Sequence[Array], shift: int, scaling: Scaling) -> list[Array]:
            return exported([one.copy() for one in factors], self.exponent + shift, self.arithmetic, scaling)

        plain = partial(export, self._all, 0)
        return in_range(plain, self.arithmetic, lambda: export(*levelled(self._all), RESCALING))

    def to_record(self) -> Record:
        factors = [self.arithmetic.pack(factor) for factor in self.arrays]
        record = {"arithmetic": self.arithmetic.spec(), "exponent": self.exponent, "factors": factors}
        return record | ({"weights": self.arithmetic.pack(self._weights[0])} if self._weights else {})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        arithmetic = from_spec(record["arithmetic"])
        weights = arithmetic.unpack(record["weights"]) if "weights" in record else None
        return cls(map(arithmetic.unpack, record["factors"]), arithmetic, record["exponent"], weights=weights)
