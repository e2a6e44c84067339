"""From an equation, trial functions and a witness to bounds of ⟨f, u⟩ and of the error in the energy norm.

Theorem. Let H be positive, u = H⁻¹f and v in the form domain. Then ⟨f, u⟩ = 2⟨f, v⟩ − ⟨v, Hv⟩ + ‖u − v‖², in
the energy norm, and ‖u − v‖² = ⟨r, H⁻¹r⟩ for r = f − Hv. The first two terms are a lower bound. An upper bound
of H⁻¹, applied to the residual of v or to that of 0, gives an upper bound.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.certify.check.forms import limb_balls
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.linear.comparison import below
from exacttensor.certify.check.linear.forms import SourceForms, source_tree
from exacttensor.certify.check.linear.heat_kernel import HeatKernel
from exacttensor.certify.check.linear.source import Source
from exacttensor.certify.check.witness import FAILURES, Witness, require
from exacttensor.errors import InputError
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.continuity import is_continuous
from exacttensor.operators.operator import Operator
from exacttensor.operators.problem.problem import Problem

MAX_LIMBS = 200


@dataclass(frozen=True, eq=False)
class Equation:
    """Hu = f, where f is `formula` + `function`, and u − `lifting` meets the problem's conditions.

    With a lifting g and a source, ⟨f, u − g⟩ is a form between two sources. It is the difference of the forms of
    f − Hg ± αf with themselves, over 4α, for α = 2^`balance`.
    """

    problem: Problem
    formula: Operator
    function: TreeFunction | None = None
    lifting: Operator | None = None
    balance: int = 0

    def _source(self, multiple: sympy.Rational, lifted: bool = True) -> Source:
        formula = self.formula if multiple == 1 else self.formula * multiple
        if lifted and self.lifting is not None:
            formula = formula - self._image
        return Source(self.problem.domains, formula, self.function, multiple)

    @cached_property
    def _image(self) -> Operator:
        """H times g. Its image of 1 is Hg only if neither g nor its flux jumps, which would leave a point mass."""
        assert self.lifting is not None
        image, tree = self.problem.hamiltonian @ self.lifting, source_tree(self.source)
        for operator, order in ((self.lifting, 0), (image, 1)):
            for j, (domain, channels) in enumerate(
                zip(self.problem.domains, operator.on(tree).leaves, strict=True)
            ):
                factors = (local.orders[order] for local in channels if order in local.orders)
                if j not in self.problem.levels and not all(is_continuous(f, domain) for f in factors):
                    raise InputError(f"it may have a jump, a kink or a pole in x[{j}]; give a smooth formula")
        return image

    @cached_property
    def source(self) -> Source:
        """f."""
        return self._source(sympy.S.One, lifted=False)

    @cached_property
    def lifted_source(self) -> Source:
        """f − Hg."""
        return self.source if self.lifting is None else self._source(sympy.S.One)

    @cached_property
    def has_source(self) -> bool:
        return self.function is not None or self.formula != 0

    @cached_property
    def sources(self) -> list[Source]:
        """The sources of the problems with zero boundary values, the mean of whose solutions is u − g."""
        if self.lifting is None or not self.has_source:
            return [self.lifted_source]
        return [self._source(1 + sign * 2 ** sympy.S(self.balance)) for sign in (1, -1)]

    def lifting_function(self, balls: Balls) -> TreeFunction | None:
        """Return g."""
        if self.lifting is None:
            return None
        return Source(self.problem.domains, self.lifting).on(source_tree(self.source), balls)

    def combined(self, values: Sequence[arb], balls: Balls) -> arb:
        """Return ⟨f, u⟩ from the value of ⟨s, H⁻¹s⟩ for each of the `sources` s."""
        if self.lifting is None or not self.has_source:
            return values[0] if self.has_source else arb(0)
        source, lifting = self.source.on(source_tree(self.source), balls), self.lifting_function(balls)
        overlap = balls.scalar(source.inner(lifting)) if source and lifting else arb(0)
        return overlap + (values[0] - values[1]) * arb((1, -self.balance - 2))


@dataclass(frozen=True, eq=False)
class InverseBound:
    """The choices in the proof for one source: the limbs to work in, and a bound of H⁻¹ finer than 1/λ, if any."""

    limbs: int
    heat: HeatKernel | None = None


@dataclass(frozen=True, eq=False)
class LinearProof:
    """A witness for the lowest level λ of H, and the choices for each source."""

    lowest: Witness[Hamiltonian]
    inverses: tuple[InverseBound, ...]

    def balls(self, more: int = 0) -> Balls:
        """Return balls as fine as the finest forms, with `more` limbs."""
        return limb_balls(max(one.limbs for one in self.inverses) + more)


class Enclosure(NamedTuple):
    """Exact points: lower ≤ ⟨f, u⟩ ≤ upper, and the error in the energy norm is at most `error`."""

    lower: arb
    upper: arb
    error: arb


def lowest_level(problem: Problem, witness: Witness[Hamiltonian], balls: Balls) -> arb:
    """Return a positive point below the spectrum, or raise one of `FAILURES`."""
    level = witness.levels(below(problem), 1, balls).lower[0]
    require(level > 0, "the operator is not proved positive")
    return level


def enclose_form(forms: SourceForms, level: arb, heat: HeatKernel | None) -> tuple[arb, arb]:
    """Return balls below and above ⟨f, H⁻¹f⟩, given a positive point below the spectrum. The second may be +∞."""
    load, energy = forms.load_and_energy
    lower, upper = 2 * load - energy, arb.pos_inf()
    with suppress(*FAILURES):
        upper = forms.known_part + forms.square / level
        if heat is not None:
            upper = least([upper, *map(sum, islice(partial_sums(forms, heat), heat.count))])
    return lower, upper


def partial_sums(forms: SourceForms, heat: HeatKernel) -> Iterator[tuple[arb, arb]]:
    """Yield for each time two parts of an upper bound of ⟨f, H⁻¹f⟩: the terms so far, and a bound of the rest.

    Each Bⱼ is non-negative, so the damped norm of the residual at one time bounds those at all later times.
    """
    modes, ((_, first), *terms) = heat.expansion(forms.problem, below(forms.problem), forms.balls)
    total, rest = forms.known_part + first * forms.square, sum(weight for _, weight in terms)
    for time, weight in terms:
        damped = forms.residual(modes, time)
        total, rest = total + weight * damped, rest - weight
        yield total, rest * damped


def least(bounds: Iterable[arb]) -> arb:
    """Return the best of some upper bounds."""
    return min(bounds, key=lambda bound: bound.upper() if bound.is_finite() else math.inf)


def enclose_without_trial(problem: Problem, source: Source, level: arb, balls: Balls) -> tuple[arb, arb]:
    """Return the bounds of `enclose_form` for the trial function 0."""
    function = source.on(source_tree(source), balls)
    square = 0 if function is None else function.inner(function, [1 / weight for weight in problem.weights])
    return arb(0), square / level


def enclosure(equation: Equation, pairs: Sequence[tuple[arb, arb]], balls: Balls) -> Enclosure:
    """Return the bounds that follow from those of `enclose_form` for each of the equation's sources."""
    lows = [low.lower() if low.is_finite() else arb.neg_inf() for low, _ in pairs]
    highs = [high.upper() if high.is_finite() else arb.pos_inf() for _, high in pairs]
    require(not any(low > high for low, high in zip(lows, highs, strict=True)), "the bounds cross")
    error: arb = sum(
        (high - low).nonnegative_part().sqrt() for low, high in zip(lows, highs, strict=True)
    ) / len(pairs)
    lower, upper = (equation.combined(ends, balls) for ends in ([lows[0], highs[-1]], [highs[0], lows[-1]]))
    return Enclosure(
        lower.lower() if lower.is_finite() else arb.neg_inf(),
        upper.upper() if upper.is_finite() else arb.pos_inf(),
        error.upper() if error.is_finite() else arb.pos_inf(),
    )
