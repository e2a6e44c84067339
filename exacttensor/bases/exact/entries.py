"""The entries of an exact matrix: its closed form or its balls, and their rounding into any arithmetic."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from flint import arb, arb_mat, ctx

from exacttensor.arithmetic import FLOAT64, RATIONALS, SYMBOLIC, Arithmetic, Array, Balls, chosen, precision
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.arithmetic.printing import PrintsInFull
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.factored import FactoredEntries
from exacttensor.bases.exact.guard_bits import GUARD_BITS, ROUNDS, SPARE_BITS, missing_bits
from exacttensor.bases.exact.terms import MatrixTerm, merged, to_fmpq
from exacttensor.bases.parameters import Symbols, parameters_of, refuse_parameters
from exacttensor.errors import DivergenceError, InputError, NotExactError

Terms = tuple[MatrixTerm, ...]


class ExactEntries(PrintsInFull):
    """Real numbers in rows and columns, which can be had to any precision.

    They are a sum of `MatrixTerm`s, or they are deferred: then `enclose` returns balls that tighten as flint's
    working precision rises, and `derive` returns the terms when they are asked for, or None without a closed form.
    """

    origin: tuple[Callable[..., Any], tuple[Any, ...]] | None = None
    """A call that gives this matrix."""

    def __init__(
        self,
        shape: tuple[int, int],
        derive: Callable[[], Iterable[MatrixTerm] | None],
        enclose: Callable[[], arb_mat] | None = None,
    ) -> None:
        self.shape = shape
        self._derive = derive
        self._enclose = enclose
        self._enclosure: tuple[int, arb_mat] = (0, None)
        self._rounded: dict[Arithmetic, tuple[Array, Array]] = {}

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

    @property
    def _may_cancel(self) -> bool:
        """Whether the balls are sums, which can be far less accurate than the working precision."""
        return self.is_deferred or len(self.closed_form()) > 1

    def _tight_rows(self, bits: int, spare: int) -> sparse.Rows:
        """Return balls good to `bits` bits and a guard, raising the precision past any cancellation."""
        working = bits + GUARD_BITS + 32 + spare
        for attempt in range(ROUNDS):
            with precision(working):
                rows = self._ball_rows()
            if not self._may_cancel:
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
        """Enclose Vᵀ · matrix · V for a few columns V, again with more guard bits if much cancels in it."""
        rows = arb_mat(balls.array(vectors).T.tolist())
        for guard in (GUARD_BITS // 2, 2 * GUARD_BITS):
            with precision(balls.bits + guard):
                product = self._between(rows)
            if missing_bits([dict(enumerate(product.entries()))], balls.bits - 8) <= 0:
                break
        return from_matrix(product)

    def _between(self, rows: arb_mat) -> arb_mat:
        return rows * self.enclosure() * rows.transpose()

    def _entries(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        """Return the flat positions and the values of the entries that are not zero."""
        if arithmetic not in self._rounded:
            self._rounded[arithmetic] = self._round(arithmetic)
        return self._rounded[arithmetic]

    def _round(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        refuse_parameters(self, "this matrix")
        rows: sparse.Rows | None = None
        if arithmetic == RATIONALS:
            rows = self._rational_rows()
        elif not self._may_cancel and self.terms:
            rows = self.terms[0].rational_rows()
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

    def support(self) -> list[tuple[int, int]]:
        """Return the places of the entries that are not known to be zero, row by row."""
        parts = [term.rows for term in self.terms] if self.terms is not None else [self._tight_rows(53, 0)]
        return sorted({(i, j) for rows in parts for i, row in enumerate(rows) for j in row})

    @cached_property
    def bandwidth(self) -> int:
        """The distance from the diagonal past which every entry is known to be zero."""
        return max((abs(i - j) for i, j in self.support()), default=0)

    def to_sympy(self) -> sympy.Matrix:
        """Return the closed form as a sympy matrix."""
        self.closed_form()
        return sympy.Matrix.from_dok(*self.shape, {place: self.entry(*place) for place in self.support()})


def _floats(values: list[Any]) -> Array:
    """Round by flint's own conversion, which is to nearest and quick; `FLOAT64` names an overflow."""
    with suppress(OverflowError):
        if np.isfinite(floats := np.array(list(map(float, values)))).all():
            return floats
    return FLOAT64.array(values)
