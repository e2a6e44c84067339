"""CP tensors: sums of outer products."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, from_spec
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.errors import InputError, LimitError, MismatchError
from exacttensor.storage.archive import Record, Saveable

MAX_DENSE = 2**28
"""The most entries of a float64 array that `to_dense` forms; a sixteenth of that in other arithmetics."""


def check_dense(shape: Sequence[int], arithmetic: Arithmetic) -> None:
    """Raise `LimitError` if a dense array of this shape is too large to form."""
    limit = MAX_DENSE if arithmetic == FLOAT64 else MAX_DENSE // 16
    size = sum(map(math.log10, shape))
    if size > math.log10(limit):
        raise LimitError(f"the dense array would have about 1e{size:.0f} entries; the limit is {limit:,}")


def long_product(factors: Iterable[Array], arithmetic: Arithmetic) -> Scaled:
    """Return the entrywise product of any number of arrays, each entry with its own exponent."""
    mantissa, exponent = arithmetic.scalar(1), np.int64(0)
    with arithmetic.context():
        for factor in factors:
            mantissa = mantissa * factor
            if arithmetic == FLOAT64:
                mantissa, shift = np.frexp(mantissa)
                exponent = exponent + shift
    return Scaled(mantissa, exponent, arithmetic)


class CPTensor(Saveable):
    """2^exponent · Σᵢ factors[0][:, i] ⊗ … ⊗ factors[d−1][:, i], with `factors[j]` of shape (size_j, rank).

    The factors are copied, rounded once into `arithmetic`, and read-only. One array given for several
    variables is kept once.
    """

    kind = "cp-tensor"

    def __init__(self, factors: Iterable[Any], arithmetic: Arithmetic = FLOAT64, exponent: int = 0) -> None:
        given = list(factors)
        copies = {key: arithmetic.array(factor) for key, factor in {id(f): f for f in given}.items()}
        self.factors = tuple(copies[id(factor)] for factor in given)
        self.arithmetic = arithmetic
        self.exponent = int(exponent)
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

    @property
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
        return CPTensor(self.factors, arithmetic, self.exponent)

    def contract(self, rows: Iterable[Array]) -> Scaled:
        """Return Σᵢ Πⱼ rows[j] · factors[j][:, i], for `rows[j]` of shape (…, size_j), in O(d r b) a value."""
        pairs = zip(rows, self.factors, strict=True)
        return self._total((self.arithmetic.matmul(row, factor) for row, factor in pairs), -1, self.exponent)

    def inner_scaled(self, other: "CPTensor", metrics: Sequence[Array] | None = None) -> Scaled:
        """Return the inner product, in O(d r² b); `metrics[j]` is a matrix between the two tensors' axes j."""
        self._check_partner(other, compare_shapes=metrics is None)
        product = self.arithmetic.matmul
        images = other.factors if metrics is None else map(product, metrics, other.factors)
        overlaps = (product(mine.T, image) for mine, image in zip(self.factors, images, strict=True))
        return self._total(overlaps, None, self.exponent + other.exponent)

    def _total(self, factors: Iterable[Array], axis: int | None, exponent: int) -> Scaled:
        total = long_product(factors, self.arithmetic).sum(axis)
        return Scaled(total.mantissa, total.exponent + exponent, self.arithmetic)

    def _check_partner(self, other: "CPTensor", compare_shapes: bool = True) -> None:
        if other.arithmetic != self.arithmetic:
            raise MismatchError(f"one tensor is in {self.arithmetic} and the other in {other.arithmetic}")
        if other.dimension != self.dimension or (compare_shapes and other.shape != self.shape):
            raise MismatchError(f"the tensors' shapes differ: {self.shape[:8]} and {other.shape[:8]}")

    def inner(self, other: "CPTensor") -> Any:
        """Return the Euclidean inner product; outside float64's range, use `inner_scaled`."""
        return self.inner_scaled(other).value()

    def norm(self) -> Any:
        """Return the Euclidean norm. It is the root of `inner`, so terms that cancel cost half the digits."""
        return self.inner_scaled(self).sqrt().value()

    def __add__(self, other: "CPTensor") -> "CPTensor":
        self._check_partner(other)
        # The difference of the exponents is spread over the variables, so that no factor leaves the range.
        share, rest = divmod(other.exponent - self.exponent, self.dimension)
        factors = [
            np.hstack([mine, self.arithmetic.ldexp(theirs, share + (variable < rest))])
            for variable, (mine, theirs) in enumerate(zip(self.factors, other.factors, strict=True))
        ]
        return CPTensor(factors, self.arithmetic, self.exponent)

    def __mul__(self, number: Any) -> "CPTensor":
        mantissa, exponent = self.arithmetic.split(self.arithmetic.array([number]))
        with self.arithmetic.context():
            first = self.factors[0] * mantissa
        return CPTensor([first, *self.factors[1:]], self.arithmetic, self.exponent + int(exponent))

    __rmul__ = __mul__
    __array_ufunc__ = None

    def __neg__(self) -> "CPTensor":
        return self * -1

    def __sub__(self, other: "CPTensor") -> "CPTensor":
        return self + -other

    def to_dense(self) -> Any:
        """Return all entries, as an array of floats, `mpf` or `Fraction`."""
        check_dense(self.shape, self.arithmetic)
        half = self.dimension // 2
        left, right = self._unfolded(self.factors[:half]), self._unfolded(self.factors[half:])
        exponents = left[1] + right[1]
        weighted = self.arithmetic.ldexp(left[0], exponents - exponents.max())
        entries = self.arithmetic.matmul(weighted, right[0].T).reshape(self.shape)
        return self.arithmetic.export(self.arithmetic.ldexp(entries, exponents.max() + self.exponent))

    def _unfolded(self, factors: Sequence[Array]) -> tuple[Array, Array]:
        """Return the Khatri–Rao product of some factors, with one exponent for each term."""
        product, exponents = self.arithmetic.ones((1, self.rank)), np.zeros(self.rank, np.int64)
        with self.arithmetic.context():
            for factor in factors:
                product, shift = self.arithmetic.split((product[:, None] * factor).reshape(-1, self.rank), 0)
                exponents += shift
        return product, exponents

    def to_record(self) -> Record:
        factors = [self.arithmetic.pack(factor) for factor in self.factors]
        return {"arithmetic": self.arithmetic.spec(), "exponent": self.exponent, "factors": factors}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        arithmetic = from_spec(record["arithmetic"])
        return cls(
            [arithmetic.unpack(factor) for factor in record["factors"]], arithmetic, record["exponent"]
        )
