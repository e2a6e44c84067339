"""Pieces in which each variable's own highest power outweighs the coupling.

What they leave is far from sharp, but it rises where V does.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

import sympy

from exacttensor.arithmetic.rigorous.intervals import extent, hull
from exacttensor.certify.check.continuum import highest_power
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.pieces import LINE, Piece, Power, Product, Young
from exacttensor.certify.check.splitting import remainder
from exacttensor.certify.check.witness import FAILURES
from exacttensor.certify.search.linear_forms import find_bonds
from exacttensor.formulas.symbols import power_of
from exacttensor.operators.problem.problem import Term


def coercive_pieces(operator: Hamiltonian) -> tuple[Piece, ...] | None:
    """Return the pieces, or None if a coupled term that falls to −∞ is not outweighed."""
    bonds: tuple[Piece, ...] = tuple(found := find_bonds(operator.terms)[0])
    if any(extent(bond.function, LINE)[0] == -math.inf for bond in found):
        bonds = ()
    try:
        sites = remainder(operator, bonds)
        products = tuple(_products(sites))
        falling = [term for term in remainder(sites, products).terms if sites.infimum(term) == -math.inf]
    except FAILURES:
        return None
    uses = Counter(j for term in falling for j, _ in term.factors)
    means = [mean for term in falling if (mean := _outweighed(term, sites, uses))]
    return (*bonds, *products, *means) if len(means) == len(falling) else None


def size_of(constant: sympy.Expr) -> sympy.Expr:
    """Return a rational that is at least |constant|. sympy's own `abs` takes the sign from a few digits."""
    return abs(constant) if constant.is_Rational else sympy.Rational(max(map(abs, hull(constant))))


def _products(operator: Hamiltonian) -> Iterator[Piece]:
    """Yield pieces that take terms (Σ c·f(x))·y²ⁿ together, where the sum has an infimum and a term has none."""
    groups: dict[tuple[int, int, sympy.Expr], dict[Term, sympy.Expr]] = defaultdict(dict)
    for term in operator.terms:
        for (i, f), (j, g) in permutations(term.factors) if len(term.factors) == 2 else ():
            if (power_of(g) or 1) % 2 == 0:
                groups[i, j, g][term] = term.coefficient * f
    taken: set[Term] = set()
    for (i, j, g), group in groups.items():
        if taken.isdisjoint(group) and any(operator.infimum(term) == -math.inf for term in group):
            total = sympy.Add(*group.values())
            if extent(total, operator.parts[i].domain)[0] > -math.inf:
                taken.update(group)
                yield Product((i, total), (j, g))


def _outweighed(term: Term, operator: Hamiltonian, uses: Counter[int]) -> Young | None:
    size, powers = size_of(term.coefficient), list[Power]()
    for j, factor in term.factors:
        largest = max(map(abs, extent(factor, operator.parts[j].domain)))
        degree, (own, _) = highest_power(operator.parts[j].potential)
        if largest < math.inf:
            size *= sympy.Rational(largest)
        elif (power := power_of(factor)) and own > 0 and degree % 2 == 0:
            powers.append(
                Power(j, degree, sympy.Rational(power, degree), sympy.Rational(own) / (4 * uses[j]))
            )
        else:
            return None
    rest = 1 - sympy.Add(*(power.weight for power in powers))
    # With weight to spare the powers lose a quarter, and a constant takes the rest; or else they take it all.
    exponent = _log_shortfall(size, powers) / float(rest or 1)
    if rest < 0 or abs(exponent) > 690:
        return None
    factor = sympy.Rational(math.exp(exponent) * (1 + 1e-9))
    scaled = (power._replace(coefficient=power.coefficient * (1 if rest else factor)) for power in powers)
    return Young(term, tuple(scaled), rest * factor)


def _log_shortfall(size: sympy.Expr, powers: Sequence[Power]) -> float:
    """Return log(size / Π (s/w)^w)."""
    logs = (power.weight * sympy.log(power.coefficient / power.weight, evaluate=False) for power in powers)
    return float(sympy.log(size, evaluate=False)) - sum(map(float, logs))
