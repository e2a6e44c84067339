"""The weight w of Hu = λwu, and the operator written relative to it."""

from collections.abc import Sequence

import sympy

from exacttensor.bases.interval import Interval
from exacttensor.errors import ProblemError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.sum_of_products import CONSTANT, Expansion, Factor
from exacttensor.formulas.text import to_text
from exacttensor.operators import algebra
from exacttensor.operators.factors import ONE
from exacttensor.operators.problem.samples import doubt_of_sign, sample_points, values_at


def factorised(weight: Expansion, domains: Sequence[Interval]) -> tuple[sympy.Expr, ...]:
    """Return the positive factor of each variable, as an expression in X. The first takes the constant."""
    factors = sums.as_product(weight) if weight else None
    if factors is None:
        raise ProblemError("it must be a product of positive one-variable factors")
    constant = factors.pop(CONSTANT)
    for variable, factor in factors.items():
        if _is_mostly_negative(factor, domains[variable]):
            factors[variable], constant = -factor, -constant
    first = min(factors, default=0)
    factors[first] = sympy.expand_mul(constant * factors.get(first, ONE), deep=False)
    for variable, factor in factors.items():
        if (doubt := doubt_of_sign(factor, domains[variable])) is not None:
            text = to_text(factor, lambda _, variable=variable: f"x[{variable}]")[:60]  # type: ignore[misc]
            fault = "is not positive" if doubt.is_certain else "cannot be proved positive"
            raise ProblemError(f"the factor `{text}` {fault} near x[{variable}] = {doubt.point:.6g}")
    return tuple(factors.get(variable, ONE) for variable in range(len(domains)))


def _is_mostly_negative(factor: sympy.Expr, domain: Interval) -> bool:
    values = values_at(factor, sample_points(domain))
    return bool((values < 0).sum() > (values > 0).sum())


def relative_to(operator: Expansion, weights: Sequence[sympy.Expr]) -> Expansion:
    """Return the operator in a form where a variable without a factor carries its weight.

    The factor 0 then stands for the function 1. Sums such as H₀ ⊗ w₁ + w₀ ⊗ H₁ are separable in this form.
    """
    for variable, weight in enumerate(weights):
        if weight != 1:
            operator = {
                monomial
                if variable in dict(monomial)
                else tuple(sorted({**dict(monomial), variable: 0}.items())): value
                for monomial, value in operator.items()
            }
            if len(weights) > 1:
                operator = _without(operator, variable, weight)
    return operator


def _without(operator: Expansion, variable: int, weight: sympy.Expr) -> Expansion:
    """Take a variable's weight out of its factors: if w = c₀f₀ + Σ cₖfₖ, then f₀ = (w − Σ cₖfₖ)/c₀."""
    terms = sums.coefficients(sums.from_expression(weight, variable))
    parts = {monomial[0][1] if monomial else 0: value for monomial, value in terms.items()}
    pivot = max(parts, key=lambda factor: factor != 0)
    scale = 1 / parts.pop(pivot)
    others = (algebra.term(variable, factor, -scale * value) for factor, value in parts.items())
    replacements: dict[Factor, Expansion] = {pivot: sums.add([sums.from_expression(scale), *others])}
    if parts:  # a long product keeps a sum as one factor
        replacements[weight] = {(): 1}
    return algebra.substituted(
        operator, lambda v, factor: replacements.get(factor) if v == variable else None
    )
