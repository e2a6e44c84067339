"""A separable operator below a coupled one, in which each variable's own highest power outweighs the coupling.

Young's inequality: if the weights wⱼ add up to W ≤ 1 and every tⱼ > 0, then Π (tⱼ·yⱼ)^wⱼ · t₀^(1 − W) is at most
Σ wⱼ·tⱼ·yⱼ + (1 − W)·t₀. Here yⱼ is that highest power. The result is far from sharp, but rises where V does.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import permutations

import sympy

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.bounds import upper_bound
from exacttensor.arithmetic.rigorous.intervals import extent
from exacttensor.certify.check.infimum import infimum
from exacttensor.certify.check.separable import Piece, Separable
from exacttensor.certify.search.linear_forms import without_bonds
from exacttensor.certify.search.one_variable import leading_power
from exacttensor.formulas.symbols import X, power_of
from exacttensor.operators.problem.problem import Problem, Term

_BALLS = Balls(20)


def coercive_comparison(problem: Problem) -> Separable | None:
    """Return the operator, or None if a coupled term that falls to −∞ is not outweighed."""
    part, coupled = without_bonds(problem)
    pieces, coupled = _stiffnesses(coupled, problem)
    falling = []
    for term in coupled:
        if (least := infimum(term, problem)) > -math.inf:
            pieces.append((None, sympy.Rational(least), sympy.S.One))
        else:
            falling.append(term)
    uses = Counter(j for term in falling for j, _ in term.factors)
    for term in falling:
        with _BALLS.context():
            found = _outweighed(term, part, uses)
        if found is None:
            return None
        pieces += found
    return part.plus(pieces)


def _stiffnesses(terms: Sequence[Term], problem: Problem) -> tuple[list[Piece], list[Term]]:
    """Replace the terms (Σ c·f(x))·y²ⁿ by the sum's infimum times y²ⁿ, where it has one. Return the rest too."""
    groups: dict[tuple[int, int, sympy.Expr], dict[Term, sympy.Expr]] = defaultdict(dict)
    for term in terms:
        for (i, f), (j, g) in permutations(term.factors) if len(term.factors) == 2 else ():
            if (power_of(g) or 1) % 2 == 0:
                groups[i, j, g][term] = term.coefficient * f
    pieces, left = list[Piece](), dict.fromkeys(terms)
    for (i, j, g), group in groups.items():
        if all(term in left for term in group) and any(infimum(term, problem) == -math.inf for term in group):
            least = extent(sympy.Add(*group.values()), problem.domains[i])[0]
            if least > -math.inf:
                pieces.append((j, sympy.Rational(least), g))
                for term in group:
                    del left[term]
    return pieces, list(left)


def _outweighed(term: Term, part: Separable, uses: Counter[int]) -> list[Piece] | None:
    size, weights, degrees, scales = abs(_BALLS.scalar(term.coefficient)), {}, {}, {}
    for j, factor in term.factors:
        largest = max(map(abs, extent(factor, part.lines[j].domain)))
        degree, (own, _) = leading_power(part.lines[j].operator.potential)
        if largest < math.inf:
            size *= largest
        elif (power := power_of(factor)) and own > 0 and degree % 2 == 0:
            weights[j], degrees[j] = sympy.Rational(power, degree), degree
            scales[j] = sympy.Rational(own) / (4 * uses[j] * weights[j])
        else:
            return None
    for j, weight in weights.items():
        size /= _BALLS.scalar(scales[j]) ** _BALLS.scalar(weight)
    rest = 1 - sympy.Add(*weights.values())
    # With weight to spare the powers lose a quarter, and a constant takes the rest; or else they take it all.
    bound = (size ** _BALLS.scalar(1 / rest) if rest > 0 else size).upper()
    if rest < 0 or not bound < 1e300:
        return None
    above = sympy.Rational(float(upper_bound(bound)))
    pieces: list[Piece] = [(None, -rest * above, sympy.S.One)]
    return pieces + [
        (j, -w * scales[j] * (1 if rest else above), X ** degrees[j]) for j, w in weights.items()
    ]
