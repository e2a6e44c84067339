"""Matrices of integrals, held exactly and rounded once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, wraps
from numbers import Integral
from typing import Any, ParamSpec

import sympy
from flint import arb, arb_mat, fmpq

from exacttensor.arithmetic import (
    Balls,
)
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.display import corner, grid_latex, grid_text
from exacttensor.bases.exact.entries import ExactEntries
from exacttensor.bases.exact.terms import MatrixTerm, enclosed, rational_parts
from exacttensor.bases.parameters import (
    Exact,
    Values,
    constant,
    parameters_of,
    replacements,
    substituted,
)
from exacttensor.errors import InputError, MismatchError

Shares = tuple[tuple[sympy.Expr, "ExactMatrix"], ...]
"""The pairs (c, M) of a sum Σ c · M."""

Arguments = ParamSpec("Arguments")

COMPARED_DIGITS = 60
"""Entries that are only known as balls count as equal if they agree to so many digits."""


def repeatable(function: Callable[Arguments, "ExactMatrix"]) -> Callable[Arguments, "ExactMatrix"]:
    """Let a new matrix remember the call that made it, which a pickle stores and `subs` makes again."""

    @wraps(function)
    def remembering(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> "ExactMatrix":
        matrix = function(*arguments, **keywords)
        if matrix.origin is None and not _holds(arguments, matrix):
            matrix.origin = remembering, arguments
        return matrix

    return remembering


def _holds(arguments: Any, matrix: "ExactMatrix") -> bool:
    return arguments is matrix or (
        isinstance(arguments, tuple | list) and any(_holds(a, matrix) for a in arguments)
    )


def _require_matrix(other: object) -> None:
    if not isinstance(other, ExactMatrix):
        raise InputError(
            f"an exact matrix combines with another, not a {type(other).__name__}; use rounded() first"
        )


def position(index: int, length: int) -> int:
    """Return an index of an axis as a number from 0; a negative one counts from the end."""
    if isinstance(index, bool) or not isinstance(index, Integral) or not -length <= index < length:
        raise InputError(f"the index {index!r} is outside an axis of length {length}; indices start at 0")
    return int(index) % length


class ExactMatrix(ExactEntries):
    """A real matrix that can be had to any precision, with exact sums, products and parts."""

    shares: Shares = ()
    """The summands, if it is a `Combination`."""

    @property
    def summands(self) -> Shares:
        """The `shares`, or else the matrix itself."""
        return self.shares or ((sympy.S.One, self),)

    @staticmethod
    def of(shape: tuple[int, int], terms: Iterable[MatrixTerm]) -> "ExactMatrix":
        """Return the sum of the given terms."""
        held = tuple(terms)
        return ExactMatrix(shape, lambda: held)

    @staticmethod
    def from_entries(shape: tuple[int, int], entries: Mapping[tuple[int, int], sympy.Expr]) -> "ExactMatrix":
        """Return the matrix with the given sympy constants at the given places."""
        parts: dict[sympy.Expr, sparse.Rows] = defaultdict(lambda: [{} for _ in range(shape[0])])
        for (i, j), entry in entries.items():
            for unit, value in rational_parts(entry).items():
                parts[unit][i][j] = value
        return ExactMatrix.of(shape, map(MatrixTerm, parts, parts.values()))

    @staticmethod
    def identity(rows: int, columns: int | None = None) -> "ExactMatrix":
        """Return the matrix with ones on its diagonal."""
        shape = rows, columns or rows
        ones = [{i: fmpq(1)} if i < shape[1] else {} for i in range(rows)]
        return ExactMatrix.of(shape, [MatrixTerm(sympy.S.One, ones)])

    @staticmethod
    def selection(places: Iterable[int], columns: int) -> "ExactMatrix":
        """Return the matrix whose row i is the unit vector places[i]."""
        rows = [{place: fmpq(1)} for place in places]
        return ExactMatrix.of((len(rows), columns), [MatrixTerm(sympy.S.One, rows)])

    def subs(self, *values: Values, **by_name: Exact) -> "ExactMatrix":
        """Return the matrix with values for parameters, as in `subs({s: 0, t: 1})` or `subs(s=0, t=1)`.

        The integrals are derived again, so they are right also where their general formula is 0/0.
        """
        if not self.parameters:
            return self
        if self.origin:
            function, arguments = self.origin
            return function(*substituted(arguments, replacements(parameters_of(arguments), values, by_name)))
        given = replacements(self.parameters, values, by_name)
        terms = [replace(term, constant=substituted(term.constant, given)) for term in self.closed_form()]
        return ExactMatrix.of(self.shape, terms)

    def __reduce__(self) -> tuple[Callable[..., "ExactMatrix"], tuple[Any, ...]]:
        if self.origin and (self.is_deferred or self.parameters):
            return self.origin
        return ExactMatrix.of, (self.shape, self.closed_form())

    def __getitem__(self, place: tuple[int | slice, int | slice] | int) -> "sympy.Expr | arb | ExactMatrix":
        """Return the entry [i, j], or [i] of a column; with a slice, that part as a matrix."""
        indices = place if isinstance(place, tuple) else (place, 0)[: 1 + (self.shape[1] == 1)]
        if len(indices) != 2:
            raise InputError(f"a matrix takes two indices, as in [i, j], not {place!r}")
        rows, columns = (
            range(length)[index] if isinstance(index, slice) else [position(index, length)]
            for index, length in zip(indices, self.shape, strict=True)
        )
        if not any(isinstance(index, slice) for index in indices):
            return self.entry(rows[0], columns[0])
        return (
            ExactMatrix.selection(rows, self.shape[0])
            @ self
            @ ExactMatrix.selection(columns, self.shape[1]).T
        )

    __iter__ = None

    def __eq__(self, other: object) -> bool:
        """Compare by value, also with a sympy matrix, or with 0.

        False is proved. True is exact where like terms cancel. Otherwise it means that the entries agree to
        `COMPARED_DIGITS` digits of the largest, and with parameters that sympy simplifies the differences to 0.
        """
        if isinstance(other, sympy.MatrixBase):
            other = ExactMatrix.from_entries(other.shape, {k: constant(v) for k, v in other.todok().items()})
        elif isinstance(other, Integral) and other == 0:
            other = ExactMatrix.of(self.shape, ())
        if not isinstance(other, ExactMatrix):
            return NotImplemented
        if self is other or self.shape != other.shape:
            return self is other
        difference = self - other
        if not difference.is_deferred and not difference.terms:
            return True
        if difference.parameters:
            difference.closed_form()
            return all(sympy.simplify(difference.entry(*place)) == 0 for place in difference.support())
        if not difference.is_deferred and len(difference.closed_form()) == 1:
            return difference.closed_form()[0].constant.equals(0) is True
        return all(ball.contains(0) for ball in difference.rounded(Balls(COMPARED_DIGITS)).flat)

    def __hash__(self) -> int:
        return hash(self.shape)

    def __add__(self, other: "ExactMatrix") -> "ExactMatrix":
        _require_matrix(other)
        if self.shape != other.shape:
            raise MismatchError(f"cannot add matrices of shapes {self.shape} and {other.shape}")
        return total([self, other], self.shape)

    def absorbing(self, other: "ExactMatrix") -> "ExactMatrix | None":
        """Return the sum, if it costs less than the two summands do."""
        return None

    def __radd__(self, other: int) -> "ExactMatrix":
        return self if other == 0 else NotImplemented  # the start of `sum`

    def __sub__(self, other: "ExactMatrix") -> "ExactMatrix":
        return self + -other

    def __neg__(self) -> "ExactMatrix":
        return self * -1

    def __mul__(self, factor: Exact) -> "ExactMatrix":
        if isinstance(factor, ExactMatrix):
            raise InputError("matrices are multiplied with @; * takes a constant")
        return self if (exact := constant(factor)) == 1 else self.scaled(exact)

    def __truediv__(self, divisor: Exact) -> "ExactMatrix":
        return self * (1 / constant(divisor))

    @repeatable
    def scaled(self, factor: sympy.Expr) -> "ExactMatrix":
        """Return the multiple by an exact constant."""
        return ExactMatrix(
            self.shape,
            lambda: self.terms and [term.scaled(factor) for term in self.terms],
            (lambda: self.enclosure() * enclosed(factor)) if self.is_deferred else None,
        )

    __rmul__ = __mul__
    _op_priority = 100.0  # sympy constants on the left defer to __rmul__

    @repeatable
    def __matmul__(self, other: "ExactMatrix") -> "ExactMatrix":
        _require_matrix(other)
        if self.shape[1] != other.shape[0]:
            raise MismatchError(f"cannot multiply matrices of shapes {self.shape} and {other.shape}")
        shape = self.shape[0], other.shape[1]

        def derive() -> list[MatrixTerm] | None:
            if self.terms is None or other.terms is None:
                return None
            products = [a.times(b, shape[1]) for a in self.terms for b in other.terms]
            return None if None in products else [term for term in products if term]

        if not (self.is_deferred or other.is_deferred) and (terms := derive()) is not None:
            return ExactMatrix.of(shape, terms)
        return ExactMatrix(shape, derive, lambda: self.enclosure() * other.enclosure())

    @cached_property
    def T(self) -> "ExactMatrix":
        """The transpose."""
        return self.transposed()

    @repeatable
    def transposed(self) -> "ExactMatrix":
        """Return the transpose."""
        return ExactMatrix(
            self.shape[::-1],
            lambda: self.terms and [term.transposed(self.shape[1]) for term in self.terms],
            (lambda: self.enclosure().transpose()) if self.is_deferred else None,
        )

    @repeatable
    def diagonal(self) -> "ExactMatrix":
        """Return the matrix with every entry off the diagonal set to zero."""

        def kept(rows: sparse.Rows) -> sparse.Rows:
            return [{i: row[i]} if i in row else {} for i, row in enumerate(rows)]

        return ExactMatrix(
            self.shape,
            lambda: self.terms and [replace(term, rows=kept(term.rows)) for term in self.terms],
            (lambda: sparse.fill(arb_mat(*self.shape), kept(self._ball_rows())))
            if self.is_deferred
            else None,
        )

    def __repr__(self) -> str:
        return grid_text(corner(self))

    def _repr_latex_(self) -> str:
        return f"$${grid_latex(corner(self, latex=True))}$$"


@repeatable
def total(summands: list[ExactMatrix], shape: tuple[int, int]) -> ExactMatrix:
    """Return the sum of any number of matrices of one shape."""
    matrices: list[ExactMatrix] = []
    for matrix in sorted(summands, key=lambda matrix: (not matrix.shares, matrix.is_deferred)):
        if matrices and (both := matrices[-1].absorbing(matrix)) is not None:
            matrices[-1] = both
        else:
            matrices.append(matrix)
    if len(matrices) == 1:
        return matrices[0]

    def derive() -> list[MatrixTerm] | None:
        if any(matrix.terms is None for matrix in matrices):
            return None
        return [term for matrix in matrices for term in matrix.terms or ()]

    def enclose() -> arb_mat:
        return sum((matrix.enclosure() for matrix in matrices[1:]), matrices[0].enclosure())

    return ExactMatrix(shape, derive, enclose if any(matrix.is_deferred for matrix in matrices) else None)
