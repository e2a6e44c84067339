"""Finding the witness of an enclosure of ⟨f, u⟩: a positive lower bound of H, and a fine bound of its inverse."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import FLOAT64, Balls, Floating, chosen
from exacttensor.arithmetic.pencils import definite_eigh
from exacttensor.arithmetic.rigorous.limbs import WIDTH
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.piecewise import PiecewiseBasis
from exacttensor.certify.check.forms import limb_balls
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.linear.comparison import below
from exacttensor.certify.check.linear.enclosure import (
    Enclosure,
    Equation,
    InverseBound,
    LinearProof,
    enclose_form,
    enclose_without_trial,
    enclosure,
    least,
    lowest_level,
    partial_sums,
)
from exacttensor.certify.check.linear.forms import SourceForms, forms_of
from exacttensor.certify.check.linear.heat_kernel import Frame, HeatKernel, shifted_operator
from exacttensor.certify.check.linear.source import Source
from exacttensor.certify.check.pieces import Piece
from exacttensor.certify.check.splitting import Separable, Splitting, remainder, separable_part
from exacttensor.certify.check.squared_operator import image, image_products
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import FAILURES, UnprovedError, Witness
from exacttensor.certify.linear_certificate import LinearCertificate, Trial
from exacttensor.certify.search.coupled import candidates, comparisons, diagonal_pieces
from exacttensor.certify.search.families import separable_witness
from exacttensor.certify.search.one_variable import proved
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem

MAX_FRAME = 400
"""The largest basis in which H⁻¹ is bounded finely, at a cost of size³ in balls."""

_LEVEL_DIGITS = 2
_SPARE_BITS = 80  # that a residual's squared operator loses at first
_ATTEMPTS = 4
_COARSE_STEP = 3.0  # bounds 1/x within a factor of 1.8
_MORE_BUBBLES = 4
_ROUGH = 1e3  # times the goal, past which a width comes with its cause


class Positivity(NamedTuple):
    """A witness that the lowest level is at least `level` > 0. If it is a separable one, with its pieces."""

    witness: Witness[Hamiltonian]
    level: arb
    separable: tuple[tuple[Piece, ...], Separable] | None = None


def find_positivity(problem: Problem, trial: TreeFunction | CPFunction, quotient: float) -> Positivity:
    """Return the first proof that H is positive, or raise one of `FAILURES`. `quotient` is the trial's."""
    operator = below(problem)
    with Balls(30).context():
        for pieces, separable in _separable_below(operator, trial.bases):
            with suppress(*FAILURES):
                levels = separable_witness(separable_part(separable), trial.bases, 1, _LEVEL_DIGITS)
                if (level := proved(witness := Splitting(pieces, levels), operator, 1).lower[0]) > 0:
                    return Positivity(witness, level, (pieces, levels))
        if not problem.is_separable:
            for other in candidates(operator, trial, [quotient], 2, 15, None):
                if (level := proved(other, operator, 1).lower[0]) > 0:
                    return Positivity(other, level)
    raise UnprovedError("no positive operator is found below this one")


def _separable_below(
    operator: Hamiltonian, bases: Sequence[Basis]
) -> Iterator[tuple[tuple[Piece, ...], Hamiltonian]]:
    with suppress(*FAILURES):
        first = diagonal_pieces(operator) if operator.cross else ()
        yield first, (diagonal := remainder(operator, first))
        for pieces, _ in comparisons(diagonal, bases) if diagonal.terms else ():
            yield (both := tuple(chain(first, pieces))), remainder(operator, both)


def prove(
    equation: Equation, trials: Sequence[Trial], positivity: Positivity, goal: float
) -> LinearCertificate:
    """Return the certificate of the trial functions, aiming at the relative width `goal`."""
    problem, balls = equation.problem, limb_balls(_limbs(goal, equation.problem))
    inverses, pairs = [], []
    with balls.context():
        positivity = positivity._replace(level=lowest_level(problem, positivity.witness, balls))
        for source, trial in zip(equation.sources, trials, strict=True):
            if trial is None:
                found = (
                    InverseBound(_limbs(goal, problem)),
                    enclose_without_trial(problem, source, positivity.level, balls),
                )
            else:
                found = _inverse_bound(problem, source, trial, positivity, goal)
            inverses.append(found[0])
            pairs.append(found[1])
        is_rough = any(not high - low < _ROUGH * goal * abs(low) for low, high in pairs if low != 0)
    proof = LinearProof(positivity.witness, tuple(inverses))
    with proof.balls().context():
        exact = enclosure(equation, pairs, proof.balls())
        # Room is left for the rounding of another machine.
        room = (
            (exact.upper - exact.lower).upper() / 1024
            if exact.error.is_finite()
            else abs(exact.lower) * goal / 1024
        )
        claimed = Enclosure(
            (exact.lower - room).lower(), (exact.upper + room).upper(), (exact.error * 1.001).upper()
        )
        claimed = Enclosure(
            *(new if new.is_finite() else old for new, old in zip(claimed, exact, strict=True))
        )
    return LinearCertificate(claimed, proof, _cause(problem, trials, positivity) if is_rough else "")


def _cause(problem: Problem, trials: Sequence[Trial], positivity: Positivity) -> str:
    if any(basis.smoothness < 1 for trial in trials if trial for basis in trial.bases):
        return "a diffusion coefficient jumps, so the residual is no function"
    if positivity.separable is None:
        return "no positive separable operator is found below this one"
    return "the residual is far from smooth, or the separable operator below this one is much smaller"


def _limbs(goal: float, problem: Problem) -> int:
    return math.ceil((_SPARE_BITS - math.log2(goal / problem.dimension)) / WIDTH)


def _inverse_bound(
    problem: Problem, source: Source, trial: TreeFunction | CPFunction, positivity: Positivity, goal: float
) -> tuple[InverseBound, tuple[arb, arb]]:
    """Return the choices that bring the relative width of ⟨f, H⁻¹f⟩ near `goal`, with the bounds that they give."""
    limbs = _limbs(goal, problem)
    for _ in range(_ATTEMPTS):
        forms = forms_of(problem, source, trial, limbs)
        with forms.balls.context():
            lower, upper = enclose_form(forms, positivity.level, None)
            allowed = abs(lower.mid()) * goal
            # Damping the residual also damps most of the upper bound's radius.
            radius = max(16 * lower.rad(), 2 * upper.rad() if upper.is_finite() else 0)
            if radius <= allowed or not allowed > 0:
                break
            limbs += math.ceil(float((radius / allowed).log()) / math.log(2) / WIDTH) + 1
    is_small = max(basis.size for basis in trial.bases) <= MAX_FRAME
    with forms.balls.context(), suppress(*FAILURES):
        if upper.is_finite() and upper - lower > 2 * allowed > 0 and positivity.separable and is_small:
            heat = _heat_kernel(forms, positivity, float(allowed * positivity.level / forms.square), goal)
            bounds = []
            for total, rest in partial_sums(forms, heat):
                bounds.append(total + rest)
                if rest < total - lower:  # later times could not halve the width
                    break
            return InverseBound(forms.limbs, replace(heat, count=len(bounds))), (
                lower,
                least([upper, *bounds]),
            )
    return InverseBound(forms.limbs), (lower, upper)


def _heat_kernel(forms: SourceForms, positivity: Positivity, shortest: float, goal: float) -> HeatKernel:
    """Return the bound whose times start at `shortest` over the lowest level."""
    assert positivity.separable is not None
    (pieces, levels), problem = positivity.separable, forms.problem
    operator = separable_part(remainder(below(problem), pieces))
    # A residual is small, so a rough bound does for it. The source itself needs a fine one.
    is_fine = not forms.is_corrected and problem.is_separable and forms.products is not None
    accuracy = math.log(100 / goal)
    step = math.pi**2 / (accuracy + math.log(accuracy)) if is_fine else _COARSE_STEP
    slack = positivity.level / (2 * problem.dimension)
    arithmetic = chosen(digits=math.ceil(10 - math.log10(goal))) if is_fine and goal < 1e-11 else FLOAT64

    @cache
    def chosen_for(
        part: SturmLiouville, witness: Witness[SturmLiouville], basis: Basis
    ) -> tuple[sympy.Expr, Frame]:
        unit = sympy.S(2) ** math.floor(float(slack.log()) / math.log(2) - 4)
        level = (proved(witness, part, 1).lower[0] - slack) / forms.balls.scalar(unit)
        shift = unit * int(level.mid().floor().unique_fmpz())
        return shift, _frame(part, shift, _for_frame(part, basis, _MORE_BUBBLES * is_fine), arithmetic)

    shifts, frames = zip(*map(chosen_for, operator.parts, levels.witnesses, forms.trial.bases), strict=True)
    first = min(math.floor(math.log(shortest / (8 if is_fine else 1)) / step) + (not is_fine), 0)
    last = math.ceil(math.log(accuracy) / step) if is_fine else 0
    return HeatKernel(pieces, levels, shifts, frames, step, first, last)


def _for_frame(part: SturmLiouville, basis: Basis, more: int) -> Basis:
    """Return the basis with `more` bubbles a cell. On an axis, images have a finite norm only if slopes vanish."""
    if not isinstance(basis, PiecewiseBasis):
        return basis
    if part.weight != 1 and isinstance(basis.boundary, tuple):
        first, last = (
            "neumann" if kind == "friedrichs" else own
            for kind, own in zip(part.ends, basis.boundary, strict=True)
        )
        basis = replace(basis, boundary=(first, last))
    return replace(basis, size=basis.size + more * len(basis.leads))


def _frame(part: SturmLiouville, shift: sympy.Expr, basis: Basis, arithmetic: Floating) -> Frame:
    """Return the eigenvectors of the pencil ⟨ψ, Aψ⟩, ⟨Aψ, Aψ⟩.

    The second matrix is too ill-conditioned to be rounded in the basis itself, so it is taken between the
    Galerkin eigenvectors of A.
    """
    shifted = shifted_operator(part, shift)
    energies, balls = shifted.matrix(basis), Balls(2 * arithmetic.significant_digits)
    squares = image_products(image(shifted), basis, image(shifted), basis, 1 / part.weight)
    mass = basis.matrix(part.weight).rounded_in(arithmetic)
    with arithmetic.context():
        first = definite_eigh(mass, energies.rounded_in(arithmetic), arithmetic)[1]
        pencil = [arithmetic.array(one.in_frame(balls.array(first), balls)) for one in (energies, squares)]
        vectors = arithmetic.matmul(first, definite_eigh(pencil[0], pencil[1], arithmetic)[1])
        return Frame(basis, np.ascontiguousarray(arithmetic.settle(vectors[:, ::-1])))
