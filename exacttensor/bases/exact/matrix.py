"""Matrices of integrals, held exactly and rounded once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from flint import arb, arb_mat, ctx, fmpq

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, Balls, requested
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.arithmetic.rigorous import expressions as constants
from exacttensor.bases.arguments import exact_constant
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.guard_bits import GUARD_BITS, ROUNDS, SPARE_BITS, missing_bits
from exacttensor.bases.exact.terms import Term, merged, rational_parts, to_fmpq
from exacttensor.errors import DivergenceError, InputError, MismatchError, NotExactError

Terms = tuple[Term, ...]


class ExactMatrix(PrintsInFull):
    """A real matrix that can be had to any precision.

    It is a sum of `Term`s, or it is deferred: then `enclose` returns balls that tighten as flint's working
    precision rises, and `derive` returns the terms when they are asked for, or None without a closed form.
    """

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
            for constant, value in rational_parts(entry).items():
                parts[constant][i][j] = value
        return ExactMatrix.of(shape, map(Term, parts, parts.values()))

    @staticmethod
    def identity(rows: int, columns: int | None = None) -> "ExactMatrix":
        """Return the matrix with ones on its diagonal."""
        shape = rows, columns or rows
        ones = [{i: fmpq(1)} if i < shape[1] else {} for i in range(rows)]
        return ExactMatrix.of(shape, [Term(sympy.S.One, ones)])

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
        precision = bits + GUARD_BITS + 32 + spare
        for attempt in range(ROUNDS):
            with ctx.workprec(precision):
                rows = self._ball_rows()
            if not self.is_deferred and len(self.terms or ()) < 2:
                return rows
            missing = missing_bits(rows, bits + GUARD_BITS)
            if missing <= 0 or (attempt > 1 and all(v.contains(0) for row in rows for v in row.values())):
                return rows
            precision += missing + 32
        raise DivergenceError(f"a matrix of integrals is still short of {bits} bits at {precision} bits")

    def _rational_rows(self) -> sparse.Rows:
        if self.terms is None:
            raise NotExactError("these integrals have no closed form; round them to floats or balls")
        parts = [term.rational_rows() for term in self.terms]
        totals: sparse.Rows = [{} for _ in range(self.shape[0])]
        if None in parts:  # irrational parts may still cancel between terms
            for i, j in self._positions():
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
        asked = requested(arithmetic, digits)
        arithmetic = asked.working
        if arithmetic not in self._rounded:
            self._rounded[arithmetic] = self._round(arithmetic)
        places, values = self._rounded[arithmetic]
        result = arithmetic.zeros(self.shape)
        result.reshape(-1)[places] = values
        return asked.from_working(result)

    def in_frame(self, vectors: Array, balls: Balls) -> Array:
        """Enclose Vᵀ · matrix · V for a few columns V."""
        return balls.in_frame(self.rounded(balls), vectors)

    def _round(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        """Return the flat positions and the values of the entries that are not zero."""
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
        return sympy.Add(*(term.entry(i, j) for term in self.terms))

    def _positions(self) -> list[tuple[int, int]]:
        parts = [self._ball_rows()] if self.terms is None else [term.rows for term in self.terms]
        return sorted({(i, j) for rows in parts for i, row in enumerate(rows) for j in row})

    @cached_property
    def bandwidth(self) -> int:
        """The distance from the diagonal past which every entry is known to be zero."""
        return max((abs(i - j) for i, j in self._positions()), default=0)

    def to_sympy(self) -> sympy.Matrix:
        """Return the closed form as a sympy matrix."""
        if self.terms is None:
            raise NotExactError("these integrals have no closed form; round them to floats or balls")
        return sympy.Matrix(*self.shape, lambda i, j: self.entry(int(i), int(j)))

    def __add__(self, other: "ExactMatrix") -> "ExactMatrix":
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

    def __mul__(self, factor: Any) -> "ExactMatrix":
        constant = exact_constant(factor)
        if constant == 1:
            return self
        return ExactMatrix(
            self.shape,
            lambda: self.terms and [replace(term, constant=constant * term.constant) for term in self.terms],
            (lambda: self.enclosure() * constants.enclose(constant)) if self.is_deferred else None,
        )

    __rmul__ = __mul__
    _op_priority = 100.0  # sympy constants on the left defer to __rmul__

    def __matmul__(self, other: "ExactMatrix") -> "ExactMatrix":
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
        return ExactMatrix(
            self.shape[::-1],
            lambda: self.terms and [term.transposed(self.shape[1]) for term in self.terms],
            (lambda: self.enclosure().transpose()) if self.is_deferred else None,
        )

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
        from exacttensor.bases.exact.display import corner, grid_text

        return grid_text(corner(self))

    def _repr_latex_(self) -> str:
        from exacttensor.bases.exact.display import corner, grid_latex

        return f"$${grid_latex(corner(self, latex=True))}$$"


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

    return ExactMatrix(shape, derive, enclose if any(matrix.is_deferred for matrix in matrices) else None)


def scattered(blocks: list[tuple[ExactMatrix, list[int], list[int]]], shape: tuple[int, int]) -> ExactMatrix:
    """Return the sum of blocks, each placed on the given rows and columns."""
    if len(blocks) == 1 and blocks[0][0].shape == shape:
        return blocks[0][0]

    def derive() -> list[Term] | None:
        if any(block.terms is None for block, _, _ in blocks):
            return None
        return [
            term.placed(rows, columns, shape) for block, rows, columns in blocks for term in block.terms or ()
        ]

    def enclose() -> arb_mat:
        table = np.full(shape, arb(0))
        for block, rows, columns in blocks:
            table[np.ix_(rows, columns)] += block.enclosure().tolist()
        return arb_mat(table.tolist())

    return ExactMatrix(shape, derive, enclose if any(block.is_deferred for block, _, _ in blocks) else None)


def _floats(values: list[Any]) -> Array:
    """Round by flint's own conversion, which is to nearest and quick; `FLOAT64` names an overflow."""
    with suppress(OverflowError):
        if np.isfinite(floats := np.array(list(map(float, values)))).all():
            return floats
    return FLOAT64.array(values)
