"""Whether the functions of given bases may be used in a bound. The stored bases decide, never a label."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import sympy

from exacttensor.arithmetic.rigorous.intervals import at_infinity
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.sturm_liouville import FREE
from exacttensor.errors import MismatchError, NonFiniteError
from exacttensor.formulas.symbols import X
from exacttensor.operators.problem.ends import Ends
from exacttensor.operators.problem.problem import Problem


def require_form_domain(problem: Problem, bases: Sequence[Basis]) -> None:
    """Raise unless every function is continuous and meets the Dirichlet and periodic conditions exactly.

    Outside the form domain a Rayleigh quotient can lie below the lowest level. That the energy is finite is shown
    by the matrices, which refuse an integral that diverges.
    """
    if len(bases) != problem.dimension:
        raise MismatchError(
            f"the problem has {problem.dimension} variables, but there are {len(bases)} bases"
        )
    for variable, basis, (start, end) in _distinct(problem, bases):
        name, domain = f"the {basis.raw.name} basis of x[{variable}]", problem.domains[variable]
        if basis.domain != domain:
            raise MismatchError(f"{name} lives on {basis.domain}, but the problem's domain is {domain}")
        if not meets_essential_conditions(basis, (start.kind, end.kind)):
            condition = "periodic" if start.kind == "periodic" else "dirichlet"
            raise MismatchError(
                f"{name} is not continuous or does not meet the {condition} condition, so it gives no upper bound"
            )
    for variable, basis in enumerate(bases) if problem.kinetic_matrix is None else ():
        coupled = (
            factor for _, factors in problem.formula_part.couplings for j, factor in factors if j == variable
        )
        if not suits_infinity(
            basis, [part.kinetic for part in (problem.formula_part.one_dimensional(variable), *coupled)]
        ):
            raise MismatchError(f"the basis of x[{variable}] must vanish at infinity to give an upper bound")


def suits_infinity(basis: Basis, kinetics: Sequence[sympy.Expr]) -> bool:
    """Return whether the functions vanish at the infinite ends, or can be cut off there at no cost.

    They can if each leading coefficient p grows at most like |x|, so that 1/p has no integral.
    """
    domain, varying = basis.domain, [p for p in kinetics if p.has(X)]
    start, end = ("dirichlet" if end.is_infinite else "free" for end in (domain.start, domain.end))
    if not varying or _meets_values(basis, (start, end)):
        return True
    return all(math.isfinite(high - low) for p in varying for low, high in at_infinity(p / X, domain))


def meets_essential_conditions(basis: Basis, ends: tuple[str, str]) -> bool:
    """Return whether the functions have no jump, and vanish at Dirichlet ends or agree at periodic ones."""
    return "discrete" in ends or (basis.smoothness >= 0 and _meets_values(basis, ends))


@lru_cache(maxsize=1024)
def meets_slope_conditions(basis: Basis, ends: Ends) -> bool:
    """Return whether the functions are C¹ and meet each Neumann, Robin or periodic condition on the slope."""
    sides = [side for side, end in enumerate(ends) if end.kind in (*FREE, "periodic")]
    if basis.smoothness < 1 or not sides:
        return basis.smoothness >= 1
    try:
        values, slopes = basis.raw.end_values(0), basis.raw.end_values(1)
    except NonFiniteError:
        return False
    misfits = [slopes[side] * (1 if side else -1) + values[side] * ends[side].coefficient for side in sides]
    if ends[0].kind == "periodic":
        misfits = [misfits[0] + misfits[1]]
    return all(misfit.terms == () for misfit in misfits)


def outside_operator_domain(problem: Problem, bases: Sequence[Basis]) -> str | None:
    """Return why ‖Hu‖ is not formed in these bases, or None if they are C¹ and meet every condition."""
    if problem.kinetic_matrix is None:
        return "‖Hu‖ is formed only for a constant kinetic matrix and a potential that is a formula"
    for variable, basis, ends in _distinct(problem, bases):
        if not meets_slope_conditions(basis, ends):
            return (
                f"the {basis.raw.name} basis of x[{variable}] is not C¹ or does not meet the condition on the "
                "slope, so the state is not in the domain of H"
            )
    return None


def _distinct(problem: Problem, bases: Sequence[Basis]) -> Iterator[tuple[int, Basis, Ends]]:
    places = zip(bases, problem.domains, problem.ends, strict=True)
    for (basis, _, ends), variable in {place: j for j, place in enumerate(places)}.items():
        yield variable, basis, ends


@lru_cache(maxsize=1024)
def _meets_values(basis: Basis, ends: tuple[str, str]) -> bool:
    """Return whether the functions vanish at each Dirichlet end, and agree at periodic ends."""
    if "dirichlet" not in ends and "periodic" not in ends:
        return True
    try:
        values = basis.raw.end_values(0)
        if "periodic" in ends:
            return (values[0] - values[1]).terms == ()
        return all(value.terms == () for value, end in zip(values, ends, strict=True) if end == "dirichlet")
    except NonFiniteError:
        return False
