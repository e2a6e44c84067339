"""Witnesses for many operators in one variable at once.

Those whose coefficients agree to a few bits share one step potential, one basis and its exact matrices.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64
from exacttensor.arithmetic.rigorous.intervals import extent, hull
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Interval
from exacttensor.certify.check.hamiltonian import Hamiltonian, summands
from exacttensor.certify.check.splitting import Lowered, Separable
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.trial_functions import TrialFunctions, TrialSpace
from exacttensor.certify.check.witness import FAILURES, Witness
from exacttensor.certify.search.one_variable import CLOSED_FORM, GUARD_DIGITS, find_witness, proved
from exacttensor.certify.search.trial_functions import refined

_BITS = 3
_FEWEST = 3  # in a family that is worth its shared witness
_LOST_DIGITS = 2  # that a member may lose to the shared basis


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
) -> dict[SturmLiouville, Witness[SturmLiouville]]:
    """Return for each operator what `find_witness` would, or a witness that is nearly as good and cheaper."""
    found: dict[SturmLiouville, Witness[SturmLiouville]] = {}
    families = defaultdict(list)
    for part in parts:
        if proved(CLOSED_FORM, part, 1).upper:
            found[part] = CLOSED_FORM
        elif len(parts) >= _FEWEST and part.is_schrodinger:
            families[_rounded_down(part)].append(part)
    for lowest, members in families.items():
        if len(members) >= _FEWEST:
            with suppress(*FAILURES):
                witness = find_witness(lowest, parts[members[0]], count, digits, enlargements)
                found |= _shared(lowest, witness, members, count, digits)
    return {
        part: found.get(part) or find_witness(part, basis, count, digits, enlargements)
        for part, basis in parts.items()
    }


def _shared(
    lowest: SturmLiouville,
    witness: Witness[SturmLiouville],
    members: list[SturmLiouville],
    count: int,
    digits: int,
) -> dict[SturmLiouville, Witness[SturmLiouville]]:
    """Return the witnesses that come out about as sharp as that of the operator below them all."""
    if not isinstance(witness, TrialFunctions) or witness.space != TrialSpace(witness.space.basis):
        return {}
    space, gap = (
        TrialSpace(witness.space.basis, termwise=True),
        Lowered(lowest.kinetic, lowest.potential, witness.below),
    )
    allowed = 10**_LOST_DIGITS * max(_width(witness, lowest, count, digits), 10.0**-digits)
    found: dict[SturmLiouville, Witness[SturmLiouville]] = {}
    for part in members:
        energy = space.pencil(part)[1]
        spectrum = np.linalg.eigh(energy.rounded(FLOAT64))
        vectors = refined(energy, *spectrum, witness.vectors.shape[1], digits + GUARD_DIGITS - _LOST_DIGITS)
        if _width(own := TrialFunctions(space, vectors, witness.digits, gap), part, count, digits) <= allowed:
            found[part] = own
    return found


def _width(witness: Witness[SturmLiouville], part: SturmLiouville, count: int, digits: int) -> float:
    """Return the largest width of the bounds, relative to the size of the levels up to the gap."""
    levels = proved(witness, part, count + 1, digits)
    pairs = zip(levels.lower[:count], levels.upper, strict=False)
    scale = abs(levels.lower[0]) + abs(levels.lower[count])
    return max((float((high - low) / scale) for low, high in pairs), default=math.inf)


def _rounded_down(part: SturmLiouville) -> SturmLiouville:
    """Return an operator with fewer bits in the coefficient of each function that has a lower bound."""
    terms = []
    for coefficient, factors in summands(part.potential, 0):
        factor = factors[0][1] if factors else sympy.S.Zero
        terms.append((_floor(coefficient) if _has_infimum(factor, part.domain) else coefficient) * factor)
    return part.having(_floor(part.kinetic), sympy.Add(*terms))


@lru_cache(maxsize=1024)
def _has_infimum(factor: sympy.Expr, domain: Interval) -> bool:
    return extent(factor, domain)[0] > -math.inf


def _floor(constant: sympy.Expr) -> sympy.Expr:
    mantissa, exponent = math.frexp(hull(constant)[0])
    return sympy.Rational(math.ldexp(math.floor(mantissa * 2**_BITS), exponent - _BITS))
