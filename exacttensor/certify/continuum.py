"""Finding the proof of where the continuum of an operator on an unbounded domain starts."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from exacttensor.bases.basis import Basis
from exacttensor.certify.boundedness import unbounded_reason
from exacttensor.certify.check.continuum import (
    Continuum,
    check_continuum,
    far_size,
    is_regular,
    limits_at_infinity,
)
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.splitting import Separable, Splitting, remainder, separable_part
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import FAILURES, Witness
from exacttensor.certify.search.coercive import coercive_pieces
from exacttensor.certify.search.coupled import diagonal_pieces, normal_modes
from exacttensor.certify.search.families import distinct
from exacttensor.certify.search.one_variable import INFIMUM, find_witness, proved
from exacttensor.certify.search.young import comparisons
from exacttensor.operators.problem.problem import Problem

_DIGITS = 13


def continuum(problem: Problem, bases: Sequence[Basis]) -> Continuum | None:
    """Return what is proved of the continuum, with its witness, or None. `bases` must lie in the form domain."""
    best = None
    with suppress(*FAILURES):
        operator = Hamiltonian.of(problem)
        for witness in _witnesses(operator, bases) if unbounded_reason(problem) is None else ():
            with suppress(*FAILURES):
                found = check_continuum(operator, witness)
                best = found if best is None or found.start > best.start else best
                if best.start == math.inf:
                    break
    return best


def _witnesses(operator: Hamiltonian, bases: Sequence[Basis]) -> Iterator[Witness[Hamiltonian]]:
    if operator.is_diagonal and far_size(operator).is_finite():
        yield _separable(operator, bases)
        return
    yield normal_modes(len(operator), 15)
    first = diagonal_pieces(operator)
    diagonal = remainder(operator, first)
    with suppress(*FAILURES):  # this one needs no matrices, and mostly shows that there is no continuum
        if (coercive := coercive_pieces(diagonal)) is not None:
            below = separable_part(remainder(diagonal, coercive))
            if all(limits_at_infinity(part)[0] == math.inf for part in set(below.parts)):
                yield Splitting(first, Splitting(coercive, _separable(below, bases)))
    for pieces, below in comparisons(diagonal, bases):
        yield Splitting(first, Splitting(pieces, _separable(below, bases)))


def _separable(operator: Hamiltonian, bases: Sequence[Basis]) -> Separable:
    """Bound each lowest level: sharply where the threshold depends on it, and otherwise by the cheapest means."""
    parts = distinct(operator.parts, bases)
    limit = min(limits_at_infinity(part)[0] for part in parts)

    def witness(part: SturmLiouville) -> Witness[SturmLiouville]:
        if limit == -math.inf:
            return INFIMUM
        if (limit == math.inf or len(operator) == 1) and (
            is_regular(part) or proved(INFIMUM, part, 1).lower[0].is_finite()
        ):
            return INFIMUM
        return find_witness(part, parts[part], 1, _DIGITS)

    found = {part: witness(part) for part in parts}
    return Separable(tuple(found[part] for part in operator.parts))
