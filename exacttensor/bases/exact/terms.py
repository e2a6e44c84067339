"""The closed form of a matrix: a sum of rational matrices, each with its irrational factors beside it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import sympy
from flint import arb, fmpq, fmpz

from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.bases.exact import sparse
from exacttensor.bases.exact.sparse import Rows, Series
from exacttensor.bases.parameters import refuse_parameters
from exacttensor.errors import LimitError
from exacttensor.formulas.limits import MAX_ROOT_DIGITS
from exacttensor.formulas.rationals import to_sympy

Squares = Sequence[fmpq] | None

_LONGEST = fmpz(10) ** MAX_ROOT_DIGITS


def to_fmpq(value: sympy.Rational) -> fmpq:
    """Return a sympy rational as a flint one."""
    return fmpq(value.p, value.q)


def rational_parts(value: sympy.Expr) -> dict[sympy.Expr, fmpq]:
    """Return a sympy constant as a rational multiple of each of its irrational parts, 1 among them."""
    parts: dict[sympy.Expr, fmpq] = {}
    for addend in sympy.Add.make_args(sympy.expand(value)):
        rational, rest = addend.as_coeff_Mul()
        sparse.accumulate(parts, {rest: to_fmpq(rational)}, 1)
    return parts


def exact_root(square: sympy.Expr) -> sympy.Expr:
    """Return the root of a constant, unless it has a factor so long that sympy would take minutes over it."""
    rational = square.as_coeff_Mul()[0]
    for part in (fmpz(abs(rational.p)), fmpz(rational.q)):
        rest = max(part.factor(trial_limit=1000))[0] if part > _LONGEST else part
        if rest > _LONGEST and not rest.is_square():
            raise LimitError(
                f"a number under an exact root has at most {MAX_ROOT_DIGITS} digits; "
                "shorten the scale, ends or breakpoints of the basis"
            )
    return sympy.sqrt(square)


def enclosed(constant: sympy.Expr) -> arb:
    """Return a ball around a constant of a matrix, at the working precision."""
    refuse_parameters(constant, "this matrix")
    return enclose(constant)


def _is_rough(square: fmpq) -> bool:
    """Say whether small primes leave a long factor, which sympy then tries to split under each root."""
    return any(factor > 2**24 for factor, _ in (square.p * square.q).factor(trial_limit=1000))


def _root(square: fmpq) -> fmpq | None:
    return square.sqrt() if square.p.is_square() and square.q.is_square() else None


@dataclass(frozen=True, eq=False)
class MatrixTerm:
    """The matrix with entries constant · rows[i][j] · √(left[i] · right[j]); absent squares are 1."""

    constant: sympy.Expr
    rows: Rows
    left: Squares = None
    right: Squares = None

    def _square(self, i: int, j: int) -> fmpq:
        return (self.left[i] if self.left else fmpq(1)) * (self.right[j] if self.right else 1)

    def entry(self, i: int, j: int) -> sympy.Expr:
        """Return one entry as a sympy constant."""
        if j not in self.rows[i]:
            return sympy.S.Zero
        # Factorials in the two squares mostly cancel in their ratio, and sympy is slow on large radicands.
        outside = self.right[j] if self.left and self.right else fmpq(1)
        choices = (self._square(i, j), fmpq(1)), (self._square(i, j) / outside**2, outside)
        square, outside = min(choices, key=lambda choice: choice[0].height_bits())
        return self.constant * to_sympy(self.rows[i][j] * outside) * exact_root(to_sympy(square))

    def rough_roots(self, rows: range, columns: range) -> int:
        """Return how many entries of a block hold the root of a number with a long factor."""
        down = {i for i in rows if self.left and _is_rough(self.left[i])}
        across = {j for j in columns if self.right and _is_rough(self.right[j])}
        return sum(i in down or j in across for i in rows for j in self.rows[i] if j in columns)

    def rational_rows(self) -> Rows | None:
        """Return the entries as rationals, or None if one is irrational."""
        square = self.constant**2
        if not square.is_Rational:
            return None
        if self.constant == 1 and not (self.left or self.right):
            return self.rows
        factor, sign = to_fmpq(square), int(sympy.sign(self.constant))
        result: list[Series] = [{} for _ in self.rows]
        for i, row in enumerate(self.rows):
            for j, value in row.items():
                root = _root(factor * self._square(i, j))
                if root is None:
                    return None
                result[i][j] = sign * root * value
        return result

    def add_balls_to(self, totals: Rows) -> None:
        """Add enclosures of the entries, at the working precision, to sparse rows."""
        constant = enclosed(self.constant)
        right = self.right and [arb(square).sqrt() for square in self.right]
        for i, (total, row) in enumerate(zip(totals, self.rows, strict=True)):
            if row:
                values = {j: right[j] * value for j, value in row.items()} if right else row
                sparse.accumulate(
                    total, values, constant * arb(self.left[i]).sqrt() if self.left else constant
                )

    def scaled(self, factor: sympy.Expr) -> "MatrixTerm":
        """Return the multiple by a constant."""
        return replace(self, constant=factor * self.constant)

    def transposed(self, columns: int) -> "MatrixTerm":
        """Return the transpose."""
        return MatrixTerm(self.constant, sparse.transpose(self.rows, columns), self.right, self.left)

    def placed(self, rows: Sequence[int], columns: Sequence[int], shape: tuple[int, int]) -> "MatrixTerm":
        """Return the term on these rows and columns of a larger matrix."""

        def spread(values: Any, places: Sequence[int], size: int, filler: Any) -> Any:
            given = dict(zip(places, values, strict=True))
            return [given.get(place, filler) for place in range(size)]

        moved = [{columns[j]: value for j, value in row.items()} for row in self.rows]
        return MatrixTerm(
            self.constant,
            spread(moved, rows, shape[0], {}),
            self.left and spread(self.left, rows, shape[0], fmpq(1)),
            self.right and spread(self.right, columns, shape[1], fmpq(1)),
        )

    def times(self, other: "MatrixTerm", columns: int) -> "MatrixTerm | None":
        """Return the matrix product, or None where the square roots between the two do not pair off."""
        rows, left, right = other.rows, self.left, other.right
        if self.right or other.left:
            between = replace(self, left=other.left)
            squares = [between._square(k, k) for k in range(len(rows))]
            roots = list(map(_root, squares))
            if all(root is not None for root in roots):
                rows = [sparse.accumulate({}, row, root) for row, root in zip(rows, roots, strict=True)]
            elif moved := _carried(squares, self.rows, left):
                left = moved
            elif moved := _carried(squares, sparse.transpose(rows, columns), right):
                right = moved
            else:
                return None
        return MatrixTerm(
            self.constant * other.constant, sparse.product(self.rows, rows, columns), left, right
        )


def _carried(inner: list[fmpq], rows: Rows, outer: Squares) -> Squares:
    """Return the outer squares after the inner ones have passed through rows of one entry each, or None."""
    if any(len(row) > 1 for row in rows):
        return None
    return [(inner[min(row)] if row else fmpq(1)) * (outer[i] if outer else 1) for i, row in enumerate(rows)]


@lru_cache(maxsize=4096)
def _rational_and_rest(constant: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """Take the content out of sums first, so that (π − 2)/(π/4 − 1/2) is seen to be 4."""
    return (sympy.factor_terms(constant, clear=True) if constant.has(sympy.Add) else constant).as_coeff_Mul()


def merged(terms: Iterable[MatrixTerm]) -> tuple[MatrixTerm, ...]:
    """Return the same sum with rational factors moved into the rows, like terms added, and zeros dropped."""
    groups: dict[Any, list[MatrixTerm]] = {}
    for term in terms:
        rational, constant = _rational_and_rest(term.constant)
        group = groups.setdefault(constant, [])
        like = next((other for other in group if (other.left, other.right) == (term.left, term.right)), None)
        if like is None:
            like = MatrixTerm(constant, [{} for _ in term.rows], term.left, term.right)
            group.append(like)
        factor = to_fmpq(rational)
        for total, row in zip(like.rows, term.rows, strict=True):
            if factor == 1 and not total:
                total.update(row)
            elif row:
                sparse.accumulate(total, row, factor)
    return tuple(term for group in groups.values() for term in group if any(term.rows))
