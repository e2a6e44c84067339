"""The operator is the text: whatever is made of a formula agrees with its direct evaluation in balls."""

import math
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from flint import arb, fmpq

import exacttensor as et
from exacttensor.arithmetic import precision
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.arithmetic.rigorous.intervals import ranges
from exacttensor.bases import Legendre
from exacttensor.bases.integrals.breakpoints import segments
from exacttensor.errors import FormulaError, InputError
from exacttensor.formulas.reader import Formula, coordinates
from exacttensor.formulas.sum_of_products import factor_expression
from exacttensor.formulas.symbols import X
from exacttensor.formulas.text import from_text, to_text
from exacttensor.formulas.values import to_expansion
from tests.formulas.direct import direct_value, random_formula

POINTS = [Fraction(n, 1024) for n in (-2777, -1403, -423, -11, 37, 387, 1321, 2435)]
NESTED = "max(0, min(1, x), min(-x, max(2, x^2)))"


def ball(point):
    return arb(fmpq(point.numerator, point.denominator))


def disagreements(text):
    """Yield the forms of a formula in x that miss its value at some point; none if it is refused."""
    known = {point: value for point in POINTS if (value := direct_value(text, x=point)) is not None}
    try:
        expression = from_text(text)
    except InputError:
        return
    forms = {"terms": expression}
    if len(known) == len(POINTS):
        forms["text"] = from_text(to_text(expression))
        forms["substituted"] = expression.xreplace({X: 1 - X}).subs(X, 1 - X)
    try:
        pieces = segments(expression, sympy.Integer(-3), sympy.Integer(3))
    except InputError:
        pieces = ()
    points = np.array([float(point) for point in known])
    cells = [ranges(expression, points - width, points + width) for width in (1e-3, 0.7, np.inf)]
    with precision(300):
        for k, (point, value) in enumerate(known.items()):
            here = [("segments", piece.weight) for piece in pieces if piece.start < point < piece.end]
            for name, form in [*forms.items(), *here]:
                found = enclose(form, {X: ball(point)})
                if not (found.is_finite() and found.overlaps(value)):
                    yield name
            if any(value < low[k] or value > high[k] for low, high in cells):
                yield "ranges"


@pytest.mark.parametrize("seed", range(2))
def test_random_nested_formulas_keep_their_values(seed):
    rng = random.Random(seed)
    texts = [random_formula(rng, 3) for _ in range(30)] + [
        random_formula(rng, 3, functions=["abs"]) for _ in range(10)
    ]
    assert [(text, wrong) for text in texts if (wrong := set(disagreements(text)))] == []


def test_random_formulas_in_two_variables_split_into_the_right_terms():
    rng, split = random.Random(0), 0
    for _ in range(400):
        text = random_formula(rng, 2, "xy", ["exp", "sin", "cosh", "abs", "sign", "sqrt", "cbrt"])
        try:
            terms = to_expansion(Formula(text).evaluate(dict(zip("xy", coordinates(2), strict=True))))
        except InputError:
            continue
        x, y = rng.sample(POINTS, 2)
        if (value := direct_value(text, x=x, y=y)) is not None:
            with precision(300):
                places = [{X: ball(x)}, {X: ball(y)}, {}]  # the constant factor has the variable −1
                found = sum(
                    math.prod((enclose(factor_expression(f), places[j]) for j, f in monomial), start=arb(c))
                    for monomial, c in terms.items()
                )
                assert value.overlaps(arb(found)) and arb(found).is_finite(), text
            split += 1
    assert split > 150


def test_nested_extremes_keep_every_argument():
    assert not set(disagreements(NESTED))
    result = et.solve(et.Problem(1, (-3, 3), potential=NESTED))
    assert result.lower_bounds[0] < 0.969256655 and result.upper_bounds[0] > 0.969256645
    assert float(result.upper_bounds[0]) - float(result.lower_bounds[0]) < 1e-7


def test_a_result_saved_when_an_argument_was_dropped_does_not_verify():
    """The first release wrote this file, with the enclosure [0.49948521, 0.49948522]."""
    verification = et.verify(Path(__file__).with_name("dropped-argument.npz"))
    assert not verification and "upper bound 0.499485" in verification.failures[0]


def test_a_sympy_expression_is_taken_as_it_stands():
    x = sympy.Symbol("x")
    inner = sympy.Min(-x, sympy.Max(2, x**2), evaluate=False)
    given = sympy.Max(0, sympy.Min(1, x), inner, evaluate=False)
    assert et.Problem(1, (-3, 3), potential=given) == et.Problem(1, (-3, 3), potential=NESTED)
    assert Legendre(1, (-3, 3)).integrals(given).entry(0) == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sqrt(x)*sqrt(x)", "root of a negative number"),
        ("(x^(1/3))^3", "cbrt takes one"),
        ("exp(log(x))", "logarithm"),
        ("log(x) - log(x)", "logarithm"),
        ("sin(asin(x))", "not real"),
        ("max(x, 0)/max(x, 0)", "division by zero"),
        ("sqrt(x)^2 if x < 1 else 0", "negative number"),
    ],
)
def test_terms_that_cancel_do_not_hide_that_the_text_has_no_value(text, cause):
    with pytest.raises(FormulaError, match=cause):
        et.Problem(1, (-2, 2), potential=text)
    with pytest.raises(FormulaError, match=cause):
        et.Problem(1, (-2, 2), operator=f"-D[0]^2 + ({text})")
    with pytest.raises(FormulaError, match=cause):
        Legendre(2, (-2, 2)).matrix(text)


@pytest.mark.parametrize(
    "text",
    ["sqrt(x)^2 if x > 0 else 0", "1 if x > 0 and log(x) > 0 else 0", "1 if x <= 0 or log(x) > 0 else 0"],
)
def test_a_branch_needs_a_value_only_where_it_is_taken(text):
    assert et.Problem(1, (-2, 2), potential=text).terms


def test_the_cube_root_is_real():
    assert from_text("cbrt(-8)") == -2
    assert et.Problem(2, (-1, 1), potential="cbrt(x*y)") == et.Problem(
        2, (-1, 1), potential="cbrt(x)*cbrt(y)"
    )
