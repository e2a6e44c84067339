"""One cell of a basis: the functions' expansions in a reference system, and the integrals over the cell."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count as counting

import sympy
from flint import fmpq

from exacttensor.bases.cells.system import System
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.exact.terms import MatrixTerm, exact_root, to_fmpq
from exacttensor.bases.parameters import is_infinite
from exacttensor.formulas.rationals import to_sympy


@dataclass(frozen=True, eq=False)
class Cell:
    """Functions φᵢ(origin + scale·t) = Σ over parts of constant · √left[i] · Σₙ rows[i][n] fₙ(t).

    The scale is negative if the cell is `mirrored`, and else positive.
    """

    system: System
    origin: sympy.Expr
    scale: sympy.Expr
    parts: tuple[MatrixTerm, ...]
    mirrored: bool = False

    @property
    def size(self) -> int:
        """The number of functions, those that vanish on this cell included."""
        return len(self.parts[0].rows)

    @cached_property
    def count(self) -> int:
        """The number of reference functions in use."""
        return max(1, *(sparse.width(part.rows) for part in self.parts))

    @property
    def is_empty(self) -> bool:
        """Whether every function vanishes here."""
        return not self.support

    @cached_property
    def support(self) -> list[int]:
        """The functions that do not vanish here."""
        return [i for i in range(self.size) if any(part.rows[i] for part in self.parts)]

    @cached_property
    def compact(self) -> "Cell":
        """The cell of only those functions."""
        kept = self.support
        parts = (
            MatrixTerm(
                part.constant, [part.rows[i] for i in kept], part.left and [part.left[i] for i in kept]
            )
            for part in self.parts
        )
        return self if len(kept) == self.size else replace(self, parts=tuple(parts))

    @property
    def jacobian(self) -> sympy.Expr:
        """|dx/dt|."""
        return -self.scale if self.mirrored else self.scale

    @property
    def sides(self) -> tuple[int, int]:
        """The sides of the reference interval that map to the start and to the end of the cell."""
        return (1, 0) if self.mirrored else (0, 1)

    @cached_property
    def ends(self) -> tuple[sympy.Expr, sympy.Expr]:
        """The start and the end of the cell."""
        reference = self.system.lower, self.system.upper
        start, end = (
            sympy.expand(self.origin + self.scale * t) if t.is_finite else -t if self.mirrored else t
            for t in (reference[side] for side in self.sides)
        )
        return start, end

    def reference_ends(self, start: sympy.Expr, end: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """Return the lower and the upper value of t on a part of the cell."""
        ends = [
            (-x if self.mirrored else x) if is_infinite(x) else sympy.cancel((x - self.origin) / self.scale)
            for x in (start, end)
        ]
        return ends[self.sides[0]], ends[self.sides[1]]

    @cached_property
    def _derivative(self) -> "Cell":
        parts = tuple(
            MatrixTerm(
                part.constant / self.scale,
                [row and self.system.differentiate(row) for row in part.rows],
                part.left,
            )
            for part in self.parts
        )
        return replace(self, system=self.system.derived, parts=parts)

    def derivative(self, order: int) -> "Cell":
        """Return the cell of the functions' derivatives in x."""
        cell = self
        for _ in range(order):
            cell = cell._derivative
        return cell

    def unity(self) -> "Cell":
        """Return the same cell holding the one function 1."""
        return replace(self, system=self.system.unity, parts=(MatrixTerm(sympy.S.One, [{0: fmpq(1)}]),))

    @cached_property
    def coefficients(self) -> ExactMatrix:
        """The coefficients on the scaled reference functions, with shape (size, count)."""
        squares = self.system.squares(self.count)
        inverses = squares and [1 / square for square in squares]
        return ExactMatrix.of((self.size, self.count), [replace(part, right=inverses) for part in self.parts])

    def combination(self, weights: dict[int, sympy.Expr]) -> sympy.Expr:
        """Return Σ weights[i] · φᵢ on this cell. Series are added first, which is far quicker than in sympy."""
        series: dict[sympy.Expr, sparse.Series] = defaultdict(dict)
        for part in self.parts:
            for i, weight in weights.items():
                rational, rest = weight.as_coeff_Mul()
                root = exact_root(to_sympy(part.left[i])) if part.left else 1
                sparse.accumulate(series[part.constant * root * rest], part.rows[i], to_fmpq(rational))
        return sympy.Add(
            *(factor * self.system.function(row, self.origin, self.scale) for factor, row in series.items())
        )

    def end_values(self, side: int) -> ExactMatrix:
        """Return the column of the functions' values at a side of the reference interval."""
        values = sparse.from_dense([self.system.end_value(n, side)] for n in range(self.count))
        terms = [replace(part, rows=sparse.product(part.rows, values, 1)) for part in self.parts]
        return ExactMatrix.of((self.size, 1), terms)

    @cached_property
    def vanishing_orders(self) -> dict[sympy.Expr, int]:
        """For each finite end of the reference interval, the order of the zero that every function has there."""
        ends = enumerate((self.system.lower, self.system.upper))
        return {
            t: next(order for order in counting() if self.derivative(order).end_values(side).terms)
            for side, t in ends
            if t.is_finite and not self.is_empty
        }
