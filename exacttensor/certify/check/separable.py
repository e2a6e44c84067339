"""Levels of a sum of operators in one variable each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.solvable import closed_form_levels
from exacttensor.certify.check.step_potential import Line
from exacttensor.certify.search.one_variable import GUARD_DIGITS, enclose_levels
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem

Piece: TypeAlias = tuple[int | None, sympy.Expr, sympy.Expr]
"""A variable, a constant and a function of X; the variable None stands for a constant term."""

MAX_LINES = 500
"""The most distinct lines without a closed form whose levels are enclosed."""


@dataclass(frozen=True)
class Separable:
    """constant + Σⱼ lines[j], where line j acts on variable j."""

    lines: tuple[Line, ...]
    constant: sympy.Expr

    @staticmethod
    def part_of(problem: Problem) -> "Separable":
        """Return a problem without the terms that couple variables."""
        operators = map(problem.one_dimensional, range(problem.dimension))
        return Separable(tuple(map(Line, operators, problem.domains, problem.boundaries)), problem.constant)

    def plus(self, pieces: Iterable[Piece]) -> "Separable":
        """Return the operator with the pieces added to its potential."""
        collected: dict[int | None, dict[sympy.Expr, list[sympy.Expr]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for variable, constant, function in pieces:
            collected[variable][function].append(constant)

        @cache
        def summed(start: sympy.Expr, *groups: tuple[sympy.Expr, ...]) -> sympy.Expr:
            parts = (sympy.Add(*constants) * function for function, *constants in groups)
            return sympy.expand_mul(sympy.Add(start, *parts))

        def added(variable: int | None, start: sympy.Expr) -> sympy.Expr:
            return summed(
                start, *((function, *constants) for function, constants in collected[variable].items())
            )

        lines = (
            Line(
                LocalOperator(line.operator.kinetic, added(j, line.operator.potential)),
                line.domain,
                line.boundary,
            )
            for j, line in enumerate(self.lines)
        )
        return Separable(tuple(lines), added(None, self.constant))

    def distinct(self, bases: Sequence[Basis]) -> list[tuple[Line, Basis, int]]:
        """Return each distinct line once, with the largest of its bases and its multiplicity."""
        largest: dict[Line, Basis] = {}
        for line, basis in zip(self.lines, bases, strict=True):
            if largest.setdefault(line, basis).size < basis.size:
                largest[line] = basis
        return [(line, largest[line], times) for line, times in Counter(self.lines).items()]

    def has_too_many_lines(self, balls: Balls) -> bool:
        """Return whether more than `MAX_LINES` distinct lines have no closed form."""
        lines = set(self.lines)
        unsolved = (closed_form_levels(line, 1, balls) is None for line in lines)
        return len(lines) > MAX_LINES and sum(unsolved) > MAX_LINES

    def lower_bounds(
        self, bases: Sequence[Basis], count: int, digits: int, enlargements: int = 1
    ) -> list[arb]:
        """Return lower bounds for the `count` lowest levels, or none if some line has none."""
        balls, ladders = Balls(digits + GUARD_DIGITS), []
        for line, basis, times in self.distinct(bases):
            ladders.append((enclose_levels(line, basis, count, digits, enlargements).lower, times))
            if not ladders[-1][0]:
                return []
        return lowest_sums(balls.scalar(self.constant), ladders, count, balls)


def lowest_sums(
    constant: arb, ladders: Iterable[tuple[Sequence[arb], int]], count: int, balls: Balls
) -> list[arb]:
    """Return lower bounds for the `count` lowest sums of one level from each ladder, taken so many times.

    A ladder is `count` ascending exact points. The k-th lowest sum does not fall when a level rises.
    """
    with balls.context():
        ground, excitations = constant, [arb(0)]
        for levels, times in ladders:
            ground += times * levels[0]
            steps = [level - levels[0] for level in levels]
            for _ in range(min(times, count - 1)):
                # A sum that takes entry i of one list and j of the other has (i + 1)(j + 1) sums at or below it.
                sums = (
                    (e + step).lower()
                    for i, e in enumerate(excitations)
                    for step in steps[: count // (i + 1)]
                )
                excitations = sorted(sums)[:count]
        return [(ground + excitation).lower() for excitation in excitations]
