"""Other ways to write an expression in t > 0, in which interval arithmetic meets no ∞ − ∞ or 0·∞."""

from functools import lru_cache

import sympy

from exacttensor.formulas.symbols import X

T = sympy.Symbol("t", positive=True)
NOT_SMOOTH = (
    *(sympy.Piecewise, sympy.Abs, sympy.Min, sympy.Max),
    *(sympy.Heaviside, sympy.floor, sympy.ceiling, sympy.sign),
)
_MOST_TERMS = 40


@lru_cache(maxsize=1024)
def on_one_side(expression: sympy.Expr, side: int) -> sympy.Expr:
    """Return the expression at X = side·T, with any case distinctions outermost."""
    try:
        moved = expression.subs(X, side * T)
        return sympy.piecewise_fold(moved) if len(moved.atoms(sympy.Piecewise)) <= 4 else moved
    except (ValueError, TypeError):  # sympy evaluates even the branches that are not real on this side
        return expression.xreplace({X: side * X})


@lru_cache(maxsize=1024)
def factored_forms(expression: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """Return factorisations, with each term in turn taken out of a sum, its power or its absolute value."""
    factors, forms = sympy.Mul.make_args(expression), []
    for chosen in factors:
        total, power = chosen.as_base_exp()
        # A real root needs a base that is not negative.
        signless = total.func is sympy.Abs or not power.is_Integer
        total = total.args[0] if total.func is sympy.Abs else total
        if not (total.is_Add and power.is_Rational and len(total.args) <= _MOST_TERMS):
            continue
        for term in total.args:
            out = term.as_independent(T, as_Add=False)[1]
            if out.has(T) and not out.has(*NOT_SMOOTH):  # an analytic factor vanishes almost nowhere
                inside = sympy.Add(*(sympy.powsimp(other / out) for other in total.args))
                if signless:
                    out, inside = sympy.Abs(out), sympy.Abs(inside, evaluate=False)
                outside = sympy.powsimp(sympy.Mul(out**power, *(f for f in factors if f != chosen)))
                inside = inside if power == 1 else sympy.Pow(inside, power, evaluate=False)
                forms.append((outside, inside))
    return forms


@lru_cache(maxsize=1024)
def majorants(product: sympy.Expr) -> list[sympy.Expr]:
    """Return bounds on the size of a product, in which powers absorb logarithms or exponentials absorb powers.

    They use |log y| ≤ 16·(y^(1/16) + y^(−1/16)) and tᵖ ≤ (16p)ᵖ·exp(t/16).
    """
    found = []
    for chosen in product.args if product.is_Mul else ():
        base, power = chosen.as_base_exp()
        rest = sympy.Mul(*(factor for factor in product.args if factor != chosen))
        if chosen.func is sympy.log:
            roots = (chosen.args[0] ** sympy.Rational(side, 16) for side in (1, -1))
            found.append(
                sympy.Add(*(16 * sympy.Abs(sympy.powsimp(root * rest), evaluate=False) for root in roots))
            )
        elif base == T and power.is_Rational and power > 0 and rest.has(sympy.exp):
            absorbed = sympy.powsimp(rest * sympy.exp(T / 16))
            found.append((16 * power) ** power * sympy.Abs(absorbed, evaluate=False))
    return found
