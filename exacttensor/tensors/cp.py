"""CP tensors: sums of outer products."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import starmap
from typing import Any, Self

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, from_spec
from exacttensor.arithmetic.interface import once_each
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.wide_range import REACH, WideArray, guarded, lifted, shifted
from exacttensor.errors import InputError, MismatchError
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors import arguments
from exacttensor.tensors.cores.algebra import exported, norm_from_square, with_exponent
from exacttensor.tensors.cores.evaluate import plain_array
from exacttensor.tensors.cores.modes import checked_product
from exacttensor.tensors.limits import check_entries


def long_product(factors: Iterable[Array], arithmetic: Arithmetic) -> Scaled:
    """Return the entrywise product of any number of arrays, each entry with its own exponent."""
    mantissa, exponent = arithmetic.scalar(1), np.int64(0)
    with arithmetic.context():
        for factor in factors:
            if isinstance(factor, WideArray):
                factor, shift = factor.parts()
                exponent = exponent + shift
            mantissa = mantissa * factor
            if arithmetic == FLOAT64:
                mantissa, shift = np.frexp(mantissa)
                exponent = exponent + shift
    return Scaled(mantissa, exponent, arithmetic)


def _levelled(factors: Sequence[Array]) -> tuple[list[Array], int]:
    """Return float64 factors for any, `WideArray`s too, and the power of two that brings the top term near 1.

    Each other term's lag is spread over the variables, so that it underflows only if it is negligible.
    """
    values, shifts = zip(*(WideArray.of(factor).split(0) for factor in factors), strict=True)
    exponents, alive = np.sum(shifts, axis=0)[0], np.all([one.any(axis=0) for one in values], axis=0)
    top = int(exponents[alive].max()) if alive.any() else 0
    lags = (exponents - top) * alive
    return [shifted(one, (lags + k) // len(values)) for k, one in enumerate(values)], top


class CPTensor(Saveable):
    """2^exponent · Σᵢ factors[0][:, i] ⊗ … ⊗ factors[d−1][:, i], with `factors[j]` of shape (size_j, rank).

    The factors are copied, rounded once into `arithmetic`, and read-only. One array given for several
    variables is kept once.
    """

    kind = "cp-tensor"

    def __init__(self, factors: Iterable[Any], arithmetic: Arithmetic = FLOAT64, exponent: int = 0) -> None:
        self.factors = tuple(once_each(arithmetic.array, list(factors)))
        self.arithmetic = arithmetic
        self.exponent = arguments.exponent(exponent)
        if not self.factors:
            raise InputError("a CP tensor needs at least one factor")
        for variable, factor in enumerate(self.factors):
            if factor.ndim != 2 or not factor.size or factor.shape[1] != self.rank:
                raise MismatchError(
                    f"factor {variable} has shape {factor.shape}; each must be (size, rank), with one rank"
                )
            factor.flags.writeable = False

    @property
    def rank(self) -> int:
        return self.factors[0].shape[1]

    @property
    def dimension(self) -> int:
        return len(self.factors)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    @property
    def storage(self) -> int:
        """The number of stored entries."""
        return self.rank * sum(self.shape)

    def __repr__(self) -> str:
        return f"CPTensor(dimension={self.dimension}, rank={self.rank}, storage={self.storage}, {self.arithmetic})"

    def astype(self, arithmetic: Arithmetic) -> "CPTensor":
        """Return the tensor with each entry rounded once into another arithmetic."""
        if arithmetic is FLOAT64 and self.arithmetic is not FLOAT64:
            split: Any = partial(self.arithmetic.split, axis=0)
            parts = once_each(split, self.factors)
            if max(np.abs(shifts).max() for _, shifts in parts) > REACH:
                factors, shift = _levelled(
                    [WideArray.of(FLOAT64.array(one), shifts) for one, shifts in parts]
                )
                return CPTensor(factors, FLOAT64, self.exponent + shift)
        return CPTensor(self.factors, arithmetic, self.exponent)

    def apply(self, matrices: Mapping[int, Array]) -> "CPTensor":
        """Return the tensor with the (new size, size) matrix `matrices[variable]` applied to each variable."""
        given = arguments.variable_matrices(matrices, self.shape, self.arithmetic)

        def build(wide: bool) -> list[Array]:
            return [
                checked_product(given[variable], lifted(factor, wide), self.arithmetic)
                if variable in given
                else factor
                for variable, factor in enumerate(self.factors)
            ]

        return self._guarded(build, self.exponent)

    def _guarded(self, build: Callable[[bool], list[Array]], exponent: int) -> "CPTensor":
        """Return 2^exponent times the factors `build(wide)`, whose second pass may give `WideArray`s."""

        def sweep(wide: bool) -> CPTensor:
            factors, shift = _levelled(build(wide)) if wide else (build(wide), 0)
            return CPTensor(factors, self.arithmetic, exponent + shift)

        return guarded(sweep, self.arithmetic)

    def contract(self, rows: Iterable[Array]) -> Scaled:
        """Return Σᵢ Πⱼ rows[j] · factors[j][:, i], for `rows[j]` of shape (…, size_j), in O(d r b) a value."""

        def values(row: Array, factor: Array) -> Array:
            def sweep(wide: bool) -> Array:
                return checked_product(
                    np.reshape(row, (-1, len(factor))), lifted(factor, wide), self.arithmetic
                )

            return guarded(sweep, self.arithmetic).reshape(*np.shape(row)[:-1], self.rank)

        return self._total(starmap(values, zip(rows, self.factors, strict=True)), -1, self.exponent)

    def scaled_total(self, vectors: Mapping[int, Array]) -> Scaled:
        """Return the sum of the entries, with each variable weighted by its vector."""
        return self.contract(arguments.vectors(vectors, self.shape, self.arithmetic))

    weighted_total = contract

    def scaled_inner(self, other: "CPTensor") -> Scaled:
        """Return the Euclidean inner product, in O(d r² b)."""
        self._check_partner(other)
        (mine, rows), (theirs, columns) = self._balanced, other._balanced
        overlaps = map(self.arithmetic.matmul, (factor.T for factor in mine), theirs)
        return self._total(overlaps, None, np.add.outer(rows, columns))

    @cached_property
    def _balanced(self) -> tuple[Sequence[Array], Array]:
        """Factors whose squares stay in range, and the power of two of each term."""
        if self.arithmetic != FLOAT64:
            return self.factors, np.full(self.rank, self.exponent)
        factors, exponents = zip(*(FLOAT64.split(factor, axis=0) for factor in self.factors), strict=True)
        return factors, np.sum(exponents, axis=0) + self.exponent

    def _total(self, factors: Iterable[Array], axis: int | None, exponents: Any) -> Scaled:
        terms = long_product(factors, self.arithmetic)
        return Scaled(terms.mantissa, terms.exponent + exponents, self.arithmetic).sum(axis)

    def _check_partner(self, other: "CPTensor") -> None:
        if not isinstance(other, CPTensor):
            raise MismatchError(f"expected a CP tensor, got {type(other).__name__}")
        if other.arithmetic != self.arithmetic:
            raise MismatchError(f"one tensor is in {self.arithmetic} and the other in {other.arithmetic}")
        if other.shape != self.shape:
            raise MismatchError(f"the tensors' shapes differ: {self.shape[:8]} and {other.shape[:8]}")

    def inner(self, other: "CPTensor") -> Any:
        """Return the Euclidean inner product; outside float64's range, use `scaled_inner`."""
        return self.scaled_inner(other).value()

    def scaled_norm(self) -> Scaled:
        """Return the Euclidean norm, as a mantissa and an exponent."""
        return norm_from_square(self.scaled_inner(self))

    def norm(self) -> Any:
        """Return the value of `scaled_norm`."""
        return self.scaled_norm().value()

    def __add__(self, other: "CPTensor") -> "CPTensor":
        self._check_partner(other)
        lag = other.exponent - self.exponent

        def build(wide: bool) -> list[Array]:
            theirs = other.factors if wide else with_exponent(other.factors, lag, self.arithmetic)
            factors = list(map(np.hstack, zip(self.factors, theirs, strict=True)))
            if wide:
                factors[0] = WideArray.of(factors[0], np.repeat([0, lag], [self.rank, other.rank]))
            return factors

        return self._guarded(build, self.exponent)

    def __mul__(self, number: Any) -> "CPTensor":
        factor = arguments.factor(number, self.arithmetic)
        first, *others = self.factors
        return self._guarded(
            lambda wide: [lifted(first, wide) * factor.mantissa, *others], self.exponent + factor.exponent
        )

    __rmul__ = __mul__
    __array_ufunc__ = None

    def __neg__(self) -> "CPTensor":
        return self * -1

    def __sub__(self, other: "CPTensor") -> "CPTensor":
        return self + -other

    def to_dense(self) -> Any:
        """Return all entries, as an array of floats, `mpf` or `Fraction`."""
        check_entries(math.prod(self.shape), self.arithmetic, "the dense array")
        half = self.dimension // 2
        (left, rows), (right, columns) = map(self._unfolded, (self.factors[:half], self.factors[half:]))
        exponents = rows + columns
        vanishes = (left == 0).all(axis=0) | (right == 0).all(axis=0)
        top = int(exponents[~vanishes].max(initial=exponents.min()))
        weighted = self.arithmetic.ldexp(left, np.minimum(exponents - top, 0))
        entries = self.arithmetic.matmul(weighted, right.T).reshape(self.shape)
        return plain_array(entries, top + self.exponent, self.arithmetic)

    def to_factors(self) -> list[Array]:
        """Return plain (size, rank) factors that have taken in the exponent, for other libraries."""

        def sweep(careful: bool) -> list[Array]:
            factors, shift = _levelled(self.factors) if careful else ([one.copy() for one in self.factors], 0)
            return exported(factors, self.exponent + shift, self.arithmetic, careful)

        return guarded(sweep, self.arithmetic)

    def _unfolded(self, factors: Sequence[Array]) -> tuple[Array, Array]:
        """Return the Khatri–Rao product of some factors, with one exponent for each term."""
        terms, exponents = self.arithmetic.ones((1, self.rank)), np.zeros(self.rank, np.int64)
        with self.arithmetic.context():
            for factor in factors:
                terms, shift = self.arithmetic.split((terms[:, None] * factor).reshape(-1, self.rank), 0)
                exponents += shift
        return terms, exponents

    def to_record(self) -> Record:
        factors = [self.arithmetic.pack(factor) for factor in self.factors]
        return {"arithmetic": self.arithmetic.spec(), "exponent": self.exponent, "factors": factors}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        arithmetic = from_spec(record["arithmetic"])
        return cls(
            [arithmetic.unpack(factor) for factor in record["factors"]], arithmetic, record["exponent"]
        )
