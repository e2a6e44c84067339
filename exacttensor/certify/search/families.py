"""Witnesses for many operators in one variable at once.

Those that differ only in their coefficients share one step potential, one basis and its exact matrices.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import cast

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, Balls
from exacttensor.arithmetic.graded import graded_eigh
from exacttensor.arithmetic.rigorous.intervals import extent
from exacttensor.bases.basis import Basis
from exacttensor.bases.derivation import rational_placement
from exacttensor.certify.check.families import Lowered, Member, Moved, TrialFamily, moved
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.splitting import Separable
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.trial_functions import TrialFunctions, TrialSpace
from exacttensor.certify.check.witness import FAILURES, UnprovedError, Witness, require
from exacttensor.certify.search.one_variable import CLOSED_FORM, GAP_DIGITS, find_witness, proved
from exacttensor.certify.search.trial_functions import refined
from exacttensor.formulas.symbols import terms_of

_FEWEST = 4  # in a family that is worth its shared witness
_SLACK = sympy.Rational(1, 8)  # by which the growing terms are lowered to make up for one of both signs

Witnesses = dict[SturmLiouville, Witness[SturmLiouville]]


def separable_witness(
    operator: Hamiltonian, bases: Sequence[Basis], count: int, digits: int, enlargements: int = 1
) -> Separable:
    """Return a witness for each variable. Equal parts share one."""
    found = find_witnesses(distinct(operator.parts, bases), count, digits, enlargements)
    return Separable(tuple(found[part] for part in operator.parts))


def distinct(parts: Sequence[SturmLiouville], bases: Sequence[Basis]) -> dict[SturmLiouville, Basis]:
    """Return each distinct part with the largest of its bases."""
    largest: dict[SturmLiouville, Basis] = {}
    for part, basis in zip(parts, bases, strict=True):
        if largest.setdefault(part, basis).size < basis.size:
            largest[part] = basis
    return largest


def find_witnesses(
    parts: Mapping[SturmLiouville, Basis], count: int, digits: int, enlargements: int
) -> Witnesses:
    """Return for each operator what `find_witness` would, or a witness that is nearly as good and cheaper."""
    found: Witnesses = {part: CLOSED_FORM for part in parts if proved(CLOSED_FORM, part, 1).upper}
    domains, moves = Counter(part.domain for part in parts), {}
    families: dict[object, dict[SturmLiouville, Basis]] = defaultdict(dict)
    for part, basis in parts.items():
        if part in found or len(parts) < _FEWEST or not part.is_schrodinger:
            continue
        if domains[part.domain] < _FEWEST and (place := rational_placement(basis)):
            with suppress(*FAILURES):
                standard = moved(part, place.origin, place.scale)
                moves[part], part, basis = (place, standard), standard, cast(Basis, place.standard)
        families[part.domain, part.ends, tuple(terms_of(part.potential))][part] = basis
    for members in families.values():
        found |= _in_families(members, count, digits, enlargements)
    for part, (place, standard) in moves.items():
        if standard in found:
            found[part] = Moved(place.origin, place.scale, found[standard])
    return {
        part: found.get(part) or find_witness(part, basis, count, digits, enlargements)
        for part, basis in parts.items()
    }


def _in_families(
    members: dict[SturmLiouville, Basis], count: int, digits: int, enlargements: int
) -> Witnesses:
    """Return witnesses for operators of one shape. Those that one family does not serve are tried in two."""
    if len(members) < _FEWEST:
        return {}
    try:
        found = _as_one_family(members, count, digits, enlargements)
    except FAILURES:
        return {}
    if rest := [part for part in members if part not in found]:
        table = np.array([list(map(float, _constants(part))) for part in rest])
        # The coefficient to split by is that whose spread is largest for its size.
        order = table[:, (np.ptp(table, axis=0) / np.abs(table).max(axis=0)).argmax()].argsort()
        for half in np.array_split(order, 2):
            found |= _in_families({rest[n]: members[rest[n]] for n in half}, count, digits, enlargements)
    return found


def _as_one_family(
    members: dict[SturmLiouville, Basis], count: int, digits: int, enlargements: int
) -> Witnesses:
    """Return the witnesses that come out about as sharp as that of the hardest member does on its own."""
    hardest = max(members, key=lambda part: (members[part].size, *map(float, _constants(part)[1:])))
    own = find_witness(hardest, members[hardest], count, digits, enlargements)
    lowest = _below_all(list(members))
    rough = find_witness(lowest, members[hardest], count, min(digits, GAP_DIGITS), 1)
    if not (isinstance(own, TrialFunctions) and isinstance(rough, TrialFunctions)):
        raise UnprovedError("there are no trial functions to share")
    require(
        own.space == TrialSpace(basis := own.space.basis), "the trial functions depend on the coefficients"
    )
    vectors = []
    for part in members:
        energy = part.operator.matrix(basis)
        spectrum = graded_eigh(energy.rounded(FLOAT64))
        vectors.append(refined(energy, *spectrum, rough.vectors.shape[1], own.digits).T)
    stack = np.stack(vectors)
    family = TrialFamily(
        basis, Balls(own.digits).array(stack) if stack.dtype == object else stack, own.digits
    )
    gap = Lowered(lowest.kinetic, lowest.potential, rough.below)
    allowed = max(2 * _width(own, hardest, count, digits), 10.0**-digits)
    tried = {part: Member(family, index, gap) for index, part in enumerate(members)}
    found: Witnesses = {
        part: one for part, one in tried.items() if _width(one, part, count, digits) <= allowed
    }
    return {hardest: own} | found


def _width(witness: Witness[SturmLiouville], part: SturmLiouville, count: int, digits: int) -> float:
    """Return the largest width of the bounds, relative to the size of the levels up to the gap."""
    levels = proved(witness, part, count + 1, digits)
    pairs = zip(levels.lower[:count], levels.upper, strict=False)
    scale = abs(levels.lower[0]) + abs(levels.lower[count])
    return max((float((high - low) / scale) for low, high in pairs), default=math.inf)


def _constants(part: SturmLiouville) -> list[sympy.Expr]:
    return [part.kinetic, *terms_of(part.potential).values()]


def _below_all(members: list[SturmLiouville]) -> SturmLiouville:
    """Return an operator of the same shape that lies below all members, up to a constant for each."""
    kinetics, *columns = (sorted(column, key=float) for column in zip(*map(_constants, members), strict=True))
    ranges = {function: extent(function, members[0].domain) for function in terms_of(members[0].potential)}
    terms = list(zip(ranges.items(), columns, strict=True))
    needs_slack = any(np.isinf(ends).all() and column[0] != column[-1] for (_, ends), column in terms)
    potential = []
    for (function, (low, high)), column in terms:
        side = int(low > -math.inf) or -int(high < math.inf)
        constant = column[{1: 0, 0: len(column) // 2, -1: -1}[side]]
        potential.append((constant - side * needs_slack * _SLACK * abs(constant)) * function)
    return members[0].having(kinetics[0], sympy.Add(*potential))
