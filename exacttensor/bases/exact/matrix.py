"""Matrices of integrals, held exactly and rounded once."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, wraps
from numbers import Integral
from typing import Any, ParamSpec

import numpy as np
import sympy
from flint import arb, arb_mat, ctx, fmpq

from exacttensor.arithmetic import (
    FLOAT64,
    RATIONALS,
    SYMBOLIC,
    Arithmetic,
    Array,
    Balls,
    chosen,
    precision,
)
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.combination import CANCELLED_BITS, combined
from exacttensor.bases.exact.display import corner, grid_latex, grid_text
from exacttensor.bases.exact.factored import FactoredEntries
from exacttensor.bases.exact.guard_bits import GUARD_BITS, ROUNDS, SPARE_BITS, missing_bits
from exacttensor.bases.exact.terms import Term, enclosed, merged, rational_parts, to_fmpq
from exacttensor.bases.parameters import (
    Exact,
    Symbols,
    Values,
    constant,
    parameters_of,
    refuse_parameters,
    replacements,
    substituted,
)
from exacttensor.errors import DivergenceError, InputError, MismatchError, NotExactError

Terms = tuple[Term, ...]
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


class ExactMatrix(PrintsInFull):
    """A real matrix that can be had to any precision.

    It is a sum of `Term`s, or it is deferred: then `enclose` returns balls that tighten as flint's working
    precision rises, and `derive` returns the terms when they are asked for, or None without a closed form.
    """

    origin: tuple[Callable[..., "ExactMatrix"], tuple[Any, ...]] | None = None
    """A call that gives this matrix."""

    shares: tuple[tuple[sympy.Expr, "ExactMatrix"], ...] = ()
    """The (constant, matrix) of which this is the sum, if it was made as one of closed forms."""

    def __init__(
        self,
        shape: tuple[int, int],
        derive: Callable[[], Iterable[Term] | None],
        enclose: Callable[[], arb_mat] | None = None,
    ) -> None:
        self.shape = shape
        self._derive = derive
        self._enclose = enclose
        self._enclosure: tuple[int, arb_mat] = (0, None)
        self._rounded: dict[Arithmetic, tuple[Array, Array]] = {}

    @staticmethod
    def of(shape: tuple[int, int], terms: Iterable[Term]) -> "ExactMatrix":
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
        return ExactMatrix.of(shape, map(Term, parts, parts.values()))

    @staticmethod
    def identity(rows: int, columns: int | None = None) -> "ExactMatrix":
        """Return the matrix with ones on its diagonal."""
        shape = rows, columns or rows
        ones = [{i: fmpq(1)} if i < shape[1] else {} for i in range(rows)]
        return ExactMatrix.of(shape, [Term(sympy.S.One, ones)])

    @staticmethod
    def selection(places: Iterable[int], columns: int) -> "ExactMatrix":
        """Return the matrix whose row i is the unit vector places[i]."""
        rows = [{place: fmpq(1)} for place in places]
        return ExactMatrix.of((len(rows), columns), [Term(sympy.S.One, rows)])

    @cached_property
    def terms(self) -> Terms | None:
        """The closed form, or None if only balls are known."""
        terms = self._derive()
        return None if terms is None else merged(terms)

    @property
    def is_deferred(self) -> bool:
        """Whether numbers come from `enclose`, and not from the closed form."""
        return self._enclose is not None

    @property
    def has_closed_form(self) -> bool:
        """Whether `entry` gives sympy constants. If not, the entries are rigorous balls."""
        return self.terms is not None

    def closed_form(self) -> Terms:
        """Return the terms, or raise if only balls are known."""
        if self.terms is None:
            raise NotExactError("these integrals have no closed form; round them to floats or balls")
        return self.terms

    @cached_property
    def parameters(self) -> Symbols:
        """The free symbols of the entries."""
        if self.is_deferred:
            return parameters_of(self.origin and self.origin[1])
        return parameters_of([term.constant for term in self.closed_form()])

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

    def enclosure(self) -> arb_mat:
        """Return balls that contain the entries, computed at flint's working precision or above."""
        if self._enclosure[0] < ctx.prec:
            balls = self._enclose() if self._enclose else sparse.fill(arb_mat(*self.shape), self._ball_rows())
            self._enclosure = ctx.prec, balls
        return self._enclosure[1]

    def _ball_rows(self) -> sparse.Rows:
        if self.is_deferred:
            return sparse.from_dense(self.enclosure().tolist())
        totals: sparse.Rows = [{} for _ in range(self.shape[0])]
        for term in self.terms or ():
            term.add_balls_to(totals)
        return totals

    def _tight_rows(self, bits: int, spare: int) -> sparse.Rows:
        """Return balls good to `bits` bits and a guard, raising the precision past any cancellation."""
        working = bits + GUARD_BITS + 32 + spare
        for attempt in range(ROUNDS):
            with precision(working):
                rows = self._ball_rows()
            if not self.is_deferred and len(self.terms or ()) < 2:
                return rows
            missing = missing_bits(rows, bits + GUARD_BITS)
            if missing <= 0 or (attempt > 1 and all(v.contains(0) for row in rows for v in row.values())):
                return rows
            working += missing + 32
        raise DivergenceError(f"a matrix of integrals is still short of {bits} bits at {working} bits")

    def _rational_rows(self) -> sparse.Rows:
        parts = [term.rational_rows() for term in self.closed_form()]
        totals: sparse.Rows = [{} for _ in range(self.shape[0])]
        if None in parts:  # irrational parts may still cancel between terms
            for i, j in self.support():
                value = sympy.expand(self.entry(i, j))
                if not value.is_Rational:
                    raise NotExactError(f"entry ({i}, {j}) is {value}, which rationals cannot hold")
                totals[i][j] = to_fmpq(value)
            return totals
        for part in parts:
            for total, row in zip(totals, part or (), strict=True):
                sparse.accumulate(total, row, 1)
        return totals

    def rounded(self, arithmetic: Arithmetic | None = None, *, digits: int | None = None) -> Array:
        """Return the dense matrix, each entry rounded once; in `Balls`, an enclosure of it.

        Entries are computed with `GUARD_BITS` bits to spare, relative to the largest in their row. In
        floating arithmetic, one that cannot be told from zero at that precision is zero.
        """
        arithmetic = chosen(arithmetic, digits)
        if arithmetic == SYMBOLIC or arithmetic.is_complex or arithmetic.dtype is not object:
            return arithmetic.export(self.rounded_in(arithmetic))
        places, values = self._entries(arithmetic.working)  # the zeros of a banded matrix are converted once
        result = np.full(self.shape, arithmetic.export(arithmetic.working.scalar(0)), dtype=object)
        result.reshape(-1)[places] = arithmetic.export(values)
        return result

    def rounded_in(self, arithmetic: Arithmetic) -> Array:
        """Return `rounded` in the numbers that an arithmetic itself works in."""
        if arithmetic == SYMBOLIC:
            return SYMBOLIC.array(self.to_sympy().tolist())
        if arithmetic.is_complex:
            return arithmetic.array(self.rounded_in(arithmetic.real))
        if arithmetic is not arithmetic.working:
            return arithmetic.from_working(self.rounded_in(arithmetic.working))
        places, values = self._entries(arithmetic)
        result = arithmetic.zeros(self.shape)
        result.reshape(-1)[places] = values
        return result

    def in_frame(self, vectors: Array, balls: Balls) -> Array:
        """Enclose Vᵀ · matrix · V for a few columns V."""
        return balls.in_frame(self.rounded(balls), vectors)

    def _entries(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        """Return the flat positions and the values of the entries that are not zero."""
        if arithmetic not in self._rounded:
            self._rounded[arithmetic] = self._round(arithmetic)
        return self._rounded[arithmetic]

    def _round(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        if len(self.shares) > 1 and arithmetic != RATIONALS and not parameters_of(self.shares):
            fine = Balls(
                25 * math.ceil((arithmetic.bits + GUARD_BITS + CANCELLED_BITS) / 83)
            )  # few precisions
            summands = [(constant, *matrix._entries(fine)) for constant, matrix in self.shares]
            if found := combined(summands, self.shape[1], fine.bits):
                places, balls, floats = found
                if isinstance(arithmetic, Balls):
                    return places, balls
                kept = floats != 0
                return places[kept], floats[kept] if arithmetic == FLOAT64 else arithmetic.array(balls[kept])
        refuse_parameters(self, "this matrix")
        rows: sparse.Rows | None = None
        if arithmetic == RATIONALS:
            rows = self._rational_rows()
        elif not self.is_deferred and len(terms := self.terms or ()) == 1:
            rows = terms[0].rational_rows()
        if rows is None:
            in_floats = not isinstance(arithmetic, Balls)
            rows = self._tight_rows(arithmetic.bits, SPARE_BITS if in_floats and self.is_deferred else 0)
            if in_floats:
                rows = [{j: value for j, value in row.items() if value != 0} for row in rows]
        places = np.array([i * self.shape[1] + j for i, row in enumerate(rows) for j in row], dtype=int)
        values = [value for row in rows for value in row.values()]
        return places, _floats(values) if arithmetic == FLOAT64 else arithmetic.array(values)

    def check_indices(self, i: int, j: int) -> None:
        """Raise unless (i, j) is an entry."""
        if not (0 <= i < self.shape[0] and 0 <= j < self.shape[1]):
            raise InputError(
                f"entry ({i}, {j}) is outside a matrix of shape {self.shape}; indices start at 0"
            )

    def entry(self, i: int, j: int = 0, digits: int = 30) -> sympy.Expr | arb:
        """Return an entry as a sympy constant or, without a closed form, as a ball of that many digits."""
        self.check_indices(i, j)
        if self.terms is None:
            return self.rounded(Balls(digits))[i, j]
        if self.parameters and self.terms:
            return self._factored.entry(i, j)
        return sympy.Add(*(term.entry(i, j) for term in self.terms))

    @cached_property
    def _factored(self) -> FactoredEntries:
        return FactoredEntries(self.closed_form(), self.parameters)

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

    def support(self) -> list[tuple[int, int]]:
        """Return the places of the entries that are not known to be zero, row by row."""
        parts = [term.rows for term in self.terms] if self.terms is not None else [self._tight_rows(53, 0)]
        return sorted({(i, j) for rows in parts for i, row in enumerate(rows) for j in row})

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

    @cached_property
    def bandwidth(self) -> int:
        """The distance from the diagonal past which every entry is known to be zero."""
        return max((abs(i - j) for i, j in self.support()), default=0)

    def to_sympy(self) -> sympy.Matrix:
        """Return the closed form as a sympy matrix."""
        self.closed_form()
        return sympy.Matrix.from_dok(*self.shape, {place: self.entry(*place) for place in self.support()})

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
        multiple = ExactMatrix(
            self.shape,
            lambda: self.terms and [replace(term, constant=factor * term.constant) for term in self.terms],
            (lambda: self.enclosure() * enclosed(factor)) if self.is_deferred else None,
        )
        multiple.shares = tuple((factor * constant, matrix) for constant, matrix in self._as_shares())
        return multiple

    def _as_shares(self) -> tuple[tuple[sympy.Expr, "ExactMatrix"], ...]:
        return () if self.is_deferred else self.shares or ((sympy.S.One, self),)

    __rmul__ = __mul__
    _op_priority = 100.0  # sympy constants on the left defer to __rmul__

    @repeatable
    def __matmul__(self, other: "ExactMatrix") -> "ExactMatrix":
        _require_matrix(other)
        if self.shape[1] != other.shape[0]:
            raise MismatchError(f"cannot multiply matrices of shapes {self.shape} and {other.shape}")
        shape = self.shape[0], other.shape[1]

        def derive() -> list[Term] | None:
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
    for matrix in sorted(summands, key=lambda matrix: matrix.is_deferred):
        if matrices and (both := matrices[-1].absorbing(matrix)):
            matrices[-1] = both
        else:
            matrices.append(matrix)
    if len(matrices) == 1:
        return matrices[0]

    def derive() -> list[Term] | None:
        if any(matrix.terms is None for matrix in matrices):
            return None
        return [term for matrix in matrices for term in matrix.terms or ()]

    def enclose() -> arb_mat:
        return sum((matrix.enclosure() for matrix in matrices[1:]), matrices[0].enclosure())

    if any(matrix.is_deferred for matrix in matrices):
        return ExactMatrix(shape, derive, enclose)
    result = ExactMatrix(shape, derive)
    result.shares = tuple(share for matrix in matrices for share in matrix._as_shares())
    return result


def _floats(values: list[Any]) -> Array:
    """Round by flint's own conversion, which is to nearest and quick; `FLOAT64` names an overflow."""
    with suppress(OverflowError):
        if np.isfinite(floats := np.array(list(map(float, values)))).all():
            return floats
    return FLOAT64.array(values)
