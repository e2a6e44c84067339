"""The one statement behind every coupled lower bound: H is a solvable operator plus pieces that are non-negative.

By the min-max principle, each level of H is then at least that of the solvable operator. The witness names the
pieces, and the checker subtracts them itself.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.pieces import BALLS, Piece
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import LevelBounds, Witness, require
from exacttensor.operators.problem.problem import Term


@dataclass(frozen=True, eq=False)
class Splitting(Witness[Hamiltonian]):
    """Pieces to take away, and a witness for what is left."""

    pieces: tuple[Piece, ...]
    rest: Witness[Hamiltonian]

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        return LevelBounds(self.rest.levels(remainder(operator, self.pieces), count, balls).lower)


@lru_cache(maxsize=32)
def remainder(operator: Hamiltonian, pieces: tuple[Piece, ...]) -> Hamiltonian:
    """Return the operator less the pieces, which lies below it."""
    with BALLS.context():
        return operator.minus([piece.form(operator) for piece in pieces]) if pieces else operator


def separable_part(operator: Hamiltonian) -> Hamiltonian:
    """Return the operator with each coupled term replaced by its infimum."""
    require(operator.is_diagonal, "derivatives couple the variables")
    return operator.keeping(lambda _: False)


@dataclass(frozen=True, eq=False)
class Separable(Witness[Hamiltonian]):
    """A witness for each variable. The levels of a separable operator are the sums of one level of each."""

    witnesses: tuple[Witness[SturmLiouville], ...]

    def each(self, operator: Hamiltonian) -> Counter[tuple[SturmLiouville, Witness[SturmLiouville]]]:
        """Return each distinct part with its witness, and how often they occur."""
        require(len(self.witnesses) == len(operator), "the witness has another dimension")
        return Counter(zip(operator.parts, self.witnesses, strict=True))

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        below = separable_part(operator)
        spectra = [
            (witness.levels(part, count, balls).lower, n) for (part, witness), n in self.each(below).items()
        ]
        return LevelBounds.of(lowest_sums(balls.scalar(below.constant), spectra, count), count)


@dataclass(frozen=True, eq=False)
class Blocks(Witness[Hamiltonian]):
    """Groups of variables, each with a witness for its own operator. A term between groups gives its infimum."""

    groups: tuple[tuple[int, ...], ...]
    witnesses: tuple[Witness[Hamiltonian], ...]

    def levels(self, operator: Hamiltonian, count: int, balls: Balls) -> LevelBounds:
        constant, blocks = split_into(operator, self.groups)
        pairs = zip(blocks, self.witnesses, strict=True)
        spectra = [(witness.levels(block, count, balls).lower, 1) for block, witness in pairs]
        return LevelBounds.of(lowest_sums(balls.scalar(constant), spectra, count), count)


@lru_cache(maxsize=32)
def split_into(
    operator: Hamiltonian, groups: tuple[tuple[int, ...], ...]
) -> tuple[sympy.Expr, list[Hamiltonian]]:
    """Return a constant and the operator of each group, whose sum lies below the given one."""
    require(operator.is_diagonal, "derivatives couple the variables")
    require(sorted(j for group in groups for j in group) == list(range(len(operator))), "the groups overlap")
    place = {j: (n, k) for n, group in enumerate(groups) for k, j in enumerate(group)}
    below = operator.keeping(lambda term: len({place[j][0] for j, _ in term.factors}) == 1)
    terms: list[list[Term]] = [[] for _ in groups]
    for coefficient, factors in below.terms:
        terms[place[factors[0][0]][0]].append(Term(coefficient, tuple((place[j][1], f) for j, f in factors)))
    for group in groups:
        operator.require_variables(group)
    parts = (tuple(operator.parts[j] for j in group) for group in groups)
    return below.constant, [
        Hamiltonian(own, terms=tuple(inner)) for own, inner in zip(parts, terms, strict=True)
    ]


def lowest_sums(constant: arb, spectra: Iterable[tuple[Sequence[arb], int]], count: int) -> list[arb]:
    """Return lower bounds for the `count` lowest sums of one level from each spectrum, taken so many times.

    A spectrum is `count` ascending exact points. The k-th lowest sum does not fall when a level rises.
    """
    ground, excitations = constant, [arb(0)]
    for levels, times in spectra:
        require(levels[0].is_finite(), "a part has no lower bound")
        ground += times * levels[0]
        steps = [level - levels[0] for level in levels]
        for _ in range(min(times, count - 1)):
            # A sum that takes entry i of one list and j of the other has (i + 1)(j + 1) sums at or below it.
            sums = (
                (e + step).lower() for i, e in enumerate(excitations) for step in steps[: count // (i + 1)]
            )
            excitations = sorted(sums)[:count]
    return [(ground + excitation).lower() for excitation in excitations]
