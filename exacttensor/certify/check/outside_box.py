"""A proved lower bound of the potential outside a box, by interval arithmetic on cells that reach to infinity.

Expanded, a potential such as (y − x²)² is ∞ − ∞ on far cells. So each cell gets the best bound of several
expressions: the formula as it was typed, its expansion, and a sum of functions of one variable below it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from itertools import product
from math import inf

import numpy as np
import sympy
from sympy.simplify.fu import TR10

from exacttensor.arithmetic import Array
from exacttensor.arithmetic.rigorous.intervals import Range, hull, plus, power, ranges, times
from exacttensor.certify.search.coercive import coercive_comparison
from exacttensor.errors import InputError
from exacttensor.formulas import values
from exacttensor.formulas.reader import Formula, coordinates
from exacttensor.formulas.symbols import X, variable
from exacttensor.operators.problem.parameters import read_constants
from exacttensor.operators.problem.problem import Problem, Term

_LEVELS = 9  # of halving; each side of the box, and each part beyond it, has 2⁹ smallest cells
_FIRST_CELLS, _MOST_CELLS = 1500, 40_000


class Landscape:
    """The potential of a problem in a few variables, as expressions in `symbols`."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.symbols = problem, [variable(j) for j in range(problem.dimension)]
        expanded = expression_of(problem.terms)
        self.potential, self.minorants = _as_typed(problem, self.symbols, expanded), [expanded]
        if (below := coercive_comparison(problem)) is not None:
            parts = (Term(1, ((j, line.operator.potential),)) for j, line in enumerate(below.lines))
            self.minorants.append(below.constant + expression_of(parts))

    def least_outside(
        self, box: Sequence[tuple[float, float]], low: float, high: float
    ) -> tuple[float, Array]:
        """Return a lower bound of V outside the box, and a point there at which V is below `low`, if one is met.

        Cells are halved until the bound is near `high`, or near the least value.
        """
        nodes = [
            _nodes(*side, hull(d.start)[0], hull(d.end)[1])
            for side, d in zip(box, self.problem.domains, strict=True)
        ]
        size, part, halves = len(nodes), 2**_LEVELS, np.array(list(product((0, 1), repeat=len(nodes))))
        corners = part * np.array([c for c in product(range(3), repeat=size) if c != (1,) * size])
        step, floor, well = part, inf, np.zeros(0)
        while True:
            ends = [(n[c], n[c + step]) for n, c in zip(nodes, corners.T, strict=True)]
            corners = corners[np.all([start < end for start, end in ends], axis=0)]
            if not len(corners):
                return floor, well
            if step < 2 or len(corners) * len(halves) > _FIRST_CELLS or step < part / 16:
                lows, highs = self._range(self.potential, nodes, corners, step)
                if highs.min() < min(low, high):
                    well = np.array(
                        [n[c + step // 2] for n, c in zip(nodes, corners[highs.argmin()], strict=True)]
                    )
                high = min(high, float(highs.min()))
                goal = high - abs(high - float(low)) / 4
                for minorant in self.minorants:
                    if minorant != self.potential and (short := lows < goal).any():
                        lows[short] = np.maximum(
                            lows[short], self._range(minorant, nodes, corners[short], step)[0]
                        )
                short = lows < goal
                if step < 2 or not 0 < short.sum() * len(halves) <= _MOST_CELLS:
                    return min(floor, lows.min()), well
                floor, corners = lows[~short].min(initial=floor), corners[short]
            step //= 2
            corners = (corners[:, None] + step * halves).reshape(-1, size)

    def _range(self, expression: sympy.Expr, nodes: Sequence[Array], corners: Array, step: int) -> Range:
        distinct = [np.unique(column, return_inverse=True) for column in corners.T]

        @cache
        def of(part: sympy.Expr) -> Range:
            if len(part.free_symbols) <= 1:
                j = self.symbols.index(min(part.free_symbols, default=self.symbols[0]))
                firsts, places = distinct[j]
                low, high = ranges(
                    part.xreplace({self.symbols[j]: X}), nodes[j][firsts], nodes[j][firsts + step]
                )
                return low[places], high[places]
            if part.is_Add:
                groups = defaultdict(list)  # a sum in one variable is best bounded as a whole
                for term in part.args:
                    groups[frozenset(term.free_symbols) if len(term.free_symbols) < 2 else term].append(term)
                return reduce(plus, (of(sympy.Add(*group)) for group in groups.values()))
            if part.is_Mul:
                return reduce(times, map(of, part.args))
            if part.is_Pow and part.exp.is_Integer:
                return power(of(part.base), int(part.exp))
            return np.full(len(corners), -inf), np.full(len(corners), inf)

        with np.errstate(all="ignore"):
            return of(expression)


def expression_of(terms: Iterable[Term]) -> sympy.Expr:
    """Return a sum of terms as an expression in x0, x1, …."""
    return sympy.Add(
        *(sympy.Mul(c, *(f.xreplace({X: variable(j)}) for j, f in factors)) for c, factors in terms)
    )


def _nodes(start: float, end: float, least: float, most: float) -> Array:
    """Return even nodes across the box, and on each side as many that run ever faster to the domain's end."""
    shares = np.arange(1, 2**_LEVELS) / 2**_LEVELS
    reach = np.append((end - start) / 2 * np.expm1(np.minimum(shares / (1 - shares), 60)), inf)
    nodes = [start - reach[::-1], np.linspace(start, end, 2**_LEVELS + 1), end + reach]
    return np.clip(np.maximum.accumulate(np.concatenate(nodes)), least, most)


def _as_typed(problem: Problem, symbols: Sequence[sympy.Symbol], expanded: sympy.Expr) -> sympy.Expr:
    """Return the potential with its brackets kept, if that is seen to equal the expansion; or else that."""
    formula, names = (
        Formula(problem.potential),
        read_constants(problem.to_record()["constants"], len(symbols)),
    )
    for name, value in formula.variables(len(symbols), names).items():
        names[name] = (
            tuple(symbols) if type(value) is tuple else symbols[coordinates(len(symbols)).index(value)]
        )
    try:
        typed = values.to_sympy(formula.evaluate(names))
    except InputError:
        return expanded
    typed = sympy.expand_power_exp(TR10(typed))  # TR10 applies the addition theorems of sin and cos
    return typed if sympy.expand(typed - TR10(expanded)) == 0 else expanded
