"""Witnesses for the levels of a coupled operator that need no gap, from the cheapest theorem to the dearest."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import sympy
from flint import arb

from exacttensor.bases.basis import Basis
from exacttensor.certify.check.continuum import limits_at_infinity
from exacttensor.certify.check.forms import States
from exacttensor.certify.check.hamiltonian import Hamiltonian, summands
from exacttensor.certify.check.normal_modes import NormalModes, is_quadratic
from exacttensor.certify.check.pieces import BALLS, CrossDerivatives
from exacttensor.certify.check.splitting import Splitting, lowest_sums, remainder
from exacttensor.certify.check.witness import FAILURES, Witness
from exacttensor.certify.search.boxes import GRIDS, box_witnesses, leading_bases, state_reaches
from exacttensor.certify.search.chains import Solver, chain_witness
from exacttensor.certify.search.families import distinct, separable_witness
from exacttensor.certify.search.one_variable import GAP_DIGITS, proved
from exacttensor.certify.search.pairs import pairs_witness
from exacttensor.certify.search.shared_kinetic import Sharing
from exacttensor.certify.search.trial_functions import float_spectrum
from exacttensor.certify.search.young import Pieces, comparisons

_MOST_WORK = 5000  # of dimension times digits, past which float64 normal modes have to do
_MOST_PARTS = 500  # that are enclosed for the sake of a gap
_FLOAT_MODES = NormalModes()

Candidate = Callable[[], Witness[Hamiltonian]]


def normal_modes(dimension: int, digits: int) -> NormalModes:
    """Return the witness of normal modes. The one in float64 is shared, and so is checked once."""
    return _FLOAT_MODES if digits <= 15 or dimension * digits > _MOST_WORK else NormalModes(digits)


def diagonal_pieces(operator: Hamiltonian) -> Pieces:
    """Return the piece, if one is needed, that leaves the largest multiple of the crossed variables' diagonal."""
    if operator.is_diagonal:
        return ()
    with BALLS.context():
        kinetic = operator.kinetic_matrix(BALLS).astype(float)
    roots = np.sqrt(kinetic.diagonal())
    share = sympy.Rational(float(np.linalg.eigvalsh(kinetic / roots / roots[:, None])[0]) * (1 - 1e-6))
    crossed = {j for entry in operator.cross for j in entry[:2]}
    kept = (part.kinetic * (share if j in crossed else 1) for j, part in enumerate(operator.parts))
    return (CrossDerivatives(tuple(kept)),)


def is_harmonic(operator: Hamiltonian) -> bool:
    """Return whether the operator is quadratic on the whole space, so that normal modes give its levels."""
    is_free = all(part.ends == ("infinite", "infinite") for part in operator.parts)
    return is_free and all(map(is_quadratic, operator.all_terms))


def candidates(
    operator: Hamiltonian,
    states: States,
    values: Sequence[float],
    count: int,
    digits: int,
    solver: Solver | None,
) -> Iterator[Witness[Hamiltonian]]:
    """Yield witnesses for the `count` lowest levels, given the Ritz values. The caller stops when they will do."""
    yield (modes := normal_modes(len(operator), digits))
    if is_harmonic(operator) and proved(modes, operator, 1).lower[0].is_finite():
        return  # those were the levels themselves
    bases, first = leading_bases(states, GAP_DIGITS + 2), diagonal_pieces(operator)
    diagonal = remainder(operator, first)
    spare: list[tuple[float, Candidate]] = []  # these prove no gap, but one gives a rough bound

    def separable(pieces: Pieces, below: Hamiltonian) -> Witness[Hamiltonian]:
        return Splitting(first, Splitting(pieces, separable_witness(below, bases, count, GAP_DIGITS, 0)))

    anharmonic = sum(not all(map(is_quadratic, summands(part.potential, 0))) for part in set(diagonal.parts))
    for pieces, below in comparisons(diagonal, bases) if anharmonic <= _MOST_PARTS else ():
        if ceilings := _ceilings(below, bases, len(values) + 1):
            if any(ceiling > value for ceiling, value in zip(ceilings[1:], values, strict=True)):
                yield separable(pieces, below)
            else:
                spare.append((float(ceilings[0]), partial(separable, pieces, below)))
    if (sharing := Sharing.of(operator, bases, values[0])) is not None:
        if sharing.plan.excited > values[0]:
            yield sharing.witness()
        else:
            spare.append((sharing.plan.ground, sharing.witness))
    floors: Sequence[arb] = [arb.neg_inf()] * 2
    with suppress(*FAILURES):
        if grids := GRIDS.get(len(operator)):
            for box in box_witnesses(diagonal, state_reaches(states), grids, values[-1], count):
                yield (witness := Splitting(first, box))
                floors = proved(witness, operator, count, digits).lower
    if floors[1] > values[0]:
        return  # the remaining theorems reach no further than the gap above the ground state
    with suppress(*FAILURES):
        # Pairs lose a term in more variables to first order, so with one they do not beat a box.
        is_pairwise = all(len(term.factors) < 3 for term in operator.terms)
        if len(operator) > 2 and (is_pairwise or not floors[0].is_finite()):
            yield Splitting(first, pairs_witness(diagonal, bases, count))
    with suppress(*FAILURES):
        yield chain_witness(operator, states, values[0], solver)
    for _, rough in sorted(spare, key=lambda pair: -pair[0]):
        if proved(last := rough(), operator, count).lower[0].is_finite():
            yield last
            return


def _ceilings(below: Hamiltonian, bases: Sequence[Basis], count: int) -> list[arb]:
    """Return an operator's own Ritz values, which lie above its levels; none if it seems unbounded below."""
    parts, times, spectra = distinct(below.parts, bases), Counter(below.parts), []
    for part, basis in parts.items():
        if limits_at_infinity(part)[0] == -np.inf:
            return []
        try:
            values = float_spectrum(part, basis)[0]
        except FAILURES:
            return []
        spectra.append(([arb(value) for value in np.append(values, [1e300] * count)[:count]], times[part]))
    with BALLS.context():
        return lowest_sums(BALLS.scalar(below.constant), spectra, count)
