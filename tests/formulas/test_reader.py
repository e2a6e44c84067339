import math
import random
from fractions import Fraction

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from exacttensor.errors import FormulaError, LimitError, NonFiniteError
from exacttensor.formulas.reader import Formula, coordinates
from exacttensor.formulas.sum_of_products import CONSTANT, factor_expression
from exacttensor.formulas.symbols import X
from exacttensor.formulas.values import to_expansion


def expand(text, dimension=3, **names):
    return to_expansion(Formula(text).evaluate({"x": coordinates(dimension), "d": dimension, **names}))


def value_at(expansion, point):
    return sum(
        float(value)
        * math.prod(
            float(factor if variable == CONSTANT else factor_expression(factor).subs(X, point[variable]))
            for variable, factor in monomial
        )
        for monomial, value in expansion.items()
    )


def by_python(text, point):
    return eval(f"({text.replace('^', '**')}\n)", {**vars(math), "x": point, "d": len(point), "E": math.e})


@pytest.mark.parametrize(
    "text",
    [
        "-x[0]^2 + 2^3^2*x[1] - 2*x[2]^2/3",
        "x[0]^2  # the well\n- 0.5*x[1]\n+ 1e-3*x[2]",
        "sum(x[i]*x[j]/(1 + i + j) for i in range(d) for j in range(i) if (i + j) % 2)",
        "prod([1 + x[i]^2 for i in range(d)]) + sum(x)^3",
        "sum(c*x[i]*x[j] for i, j, c in [[0, 1, 0.5], [1, 2, -2]])",
        "sum(sum(x[j] for j in range(i + 1))^2 for i in range(d)) + x[(0 - 1) % d] + x[5 // 2]",
        "exp(x[0] + 2*x[1] - x[2]^2 + 1) + 2^(x[0] - x[1]) + E^(x[1] + x[2])",
        "cos(x[0] + x[1] - 2*x[2] + pi/3) + sin(x[0] - x[1]) + cosh(x[0] + x[2]) - sinh(x[1] + x[2])",
        "(1 - exp(-sqrt(2)*(x[0] - 1)))^2 * sqrt(2) * pi",
        "sqrt(3)/((1 + x[0]^2)*(2 + pi*x[1]^2)) + abs(x[0]*x[1]) + sqrt(x[0]^2*exp(x[1])) + x[0]/x[1]",
        "x[0]^2 if x[0] < 0.1 else 3 if x[0] < 1 else x[0]",
        "x[1]*sqrt(x[0]) if x[0] > 0 else x[2]",
        "x[2] if -1 < x[0] < 1 and not x[1] > 0 else 1 if x[0] > 1 or x[2] < 0 else 2",
        "max(x[0], 0.2)*min(1, 2) + tanh(x[1])^2 + log(1 + x[2]^2)",
    ],
)
def test_a_formula_has_the_value_that_python_gives_it(text):
    expansion = expand(text)
    for point in [(0.3, -0.7, 1.1), (-0.4, 0.9, 0.2), (1.5, 0.6, -0.8)]:
        assert value_at(expansion, point) == pytest.approx(by_python(text, point), rel=1e-12)


POLYNOMIALS = st.recursive(
    st.sampled_from(["x[0]", "x[1]", "x[2]", "2", "3"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner),
        st.builds("-({})^{}".format, inner, st.integers(0, 3)),
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(POLYNOMIALS)
def test_polynomials_expand_exactly(text):
    point = (Fraction(1, 3), Fraction(-5, 7), Fraction(11, 2))
    terms = (int(value) * math.prod(point[v] ** n for v, n in m) for m, value in expand(text).items())
    assert sum(terms) == by_python(text, point)


def test_decimals_are_exact_to_their_last_digit():
    assert expand("0.1 + 0.2 - 0.3") == {}
    assert expand("(1.000000000000000000000000000001 - 1) * 1e30 * 1e400 / 1e400") == {(): 1}


def test_inverse_reciprocal_functions_have_their_usual_values():
    for name, point in [("acot", -2), ("acoth", 2), ("asec", -2), ("acsc", 2), ("asech", 0.5), ("acsch", -2)]:
        assert value_at(expand(f"{name}(x[0])"), [point]) == pytest.approx(float(getattr(sympy, name)(point)))


def test_irrational_factors_combine():
    assert expand("sqrt(2)*x[0]*sqrt(2) + exp(x[1])*exp(-x[1]) + pi*x[2] - pi*x[2]") == {((0, 1),): 2, (): 1}


def test_typeset_signs_are_read():
    assert expand("2\xa0×\xa0x[0] − ω·0.5", ω=4) == expand("2*x[0] - 2")
    assert expand("x[0]²·10⁻¹² \N{EN DASH} π") == expand("x[0]^2 * 1e-12 - pi")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1  # a comment ends at any line end\r+ 2", 3),
        ("floor(cos(1e-200))", 0),
        ("ceil(cosh(1e-200))", 2),
        ("floor(log(8) / log(2))", 3),
        ("log10(1000) + log2(1/4)", 1),
        ("sum(1 for i in range(2) for d in range(d))", 6),
        ("sum(1/i - 1/(i + 1) for i in range(1, 5000)) * 5000", 4999),
        ("sum(1/i for i in range(1, 5000)) - sum([1/i for i in range(4999, 1, -1)])", 1),
    ],
)
def test_awkward_constants_have_their_values(text, value):
    assert Formula(text).evaluate({"d": 3}) == value


@pytest.mark.parametrize("wrap", ["{}", "-1*(-({}))", "sum([{}, 0])", "{} if 1 < 2 else - 1"])
def test_a_long_sum_keeps_its_meaning_wherever_it_stands(wrap):
    rng = random.Random(1)
    pieces = ["7 % 4", "2*-3", "1e-1*10", "-1", "2^-1*2", "9 // 2", "(1 - 2)", "1.E+1"]
    terms = [f"{rng.choice('+-')} {rng.choice(pieces)}\n" for _ in range(5000)]
    expected = sum(round(by_python(f"0 {term}", ())) for term in terms)
    assert expand(wrap.format("0" + "".join(terms))) == {(): expected}


def test_a_product_of_one_variable_sums_stays_one_term():
    expansion = expand("prod(1 + x[i]^2 for i in range(d))", 2000)
    assert expansion == {tuple((variable, 1 + X**2) for variable in range(2000)): 1}


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("x[0]^2 + sin(x[0]*x[1])", FormulaError, r"`sin\(x\[0\]\*x\[1\]\)`: no finite sum"),
        ("x[0]\n+ 1/sqrt(x[0]^2 + x[1]^2)", FormulaError, r"sqrt.*line 2.*no finite sum"),
        ("1/(1 + x[0]*x[1])", FormulaError, "no finite sum"),
        ("1/(1 + x[0] + x[1] + 2*x[0]*x[1])", FormulaError, "no finite sum"),
        ("sqrt(x[0]*x[1])", FormulaError, "no finite sum"),
        ("1 if x[0] < x[1] else 0", FormulaError, r"`x\[0\] < x\[1\]`"),
        ("x[0]^x[1]", FormulaError, "no finite sum"),
        ("x[3]", FormulaError, "index 3 is outside 0 to 2"),
        ("x[-1]", FormulaError, "index -1 is outside"),
        ("x[0.5]", FormulaError, "whole number"),
        ("x^2", FormulaError, "a list stands where a number is needed"),
        ("x", FormulaError, "a list stands where a number is needed"),
        ("y^2", FormulaError, r"the variables are x\[0\]"),
        ("Pi*x[0]", FormulaError, "did you mean 'pi'"),
        ("coss(x[0])", FormulaError, "did you mean 'cos'"),
        ("sin(x[0], 1)", FormulaError, "one argument"),
        ("x[0] +", FormulaError, "syntax"),
        ("1) + (2", FormulaError, "unmatched"),
        ("2(x[0])", FormulaError, r"needs \*"),
        ("2x[0]", FormulaError, r"needs \*"),
        ("abs(Heaviside(min(-1, x[0])^(1/3)))", FormulaError, "real"),
        ("0^x[0]", FormulaError, "variable power"),
        ("log(x[0], 0)", NonFiniteError, "finite"),
        ("cbrt(10^50000 + 1)", LimitError, "under a root"),
        ("[10^99999 for i in range(10^6)]", LimitError, "steps"),
        pytest.param("1." + "3" * 10**6, LimitError, "digits", id="decimals"),
        pytest.param("exp(-" * 40 + "1" + ")" * 40, LimitError, "nest", id="functions"),
        pytest.param("sqrt(3 - " * 40 + "1/3" + ")" * 40, LimitError, "nest", id="roots"),
        ("", FormulaError, "empty"),
        ("x[0]\0", FormulaError, "null|not text"),
        ("1j*x[0]", FormulaError, "not a real number"),
        ("sqrt(-1)", FormulaError, "not real"),
        ("asin(2)", FormulaError, "not real"),
        ("(-8)^(1/3)", FormulaError, "not real"),
        ("__import__('os')", FormulaError, "unknown function"),
        ("x.__class__", FormulaError, "not allowed"),
        ("(lambda: 1)()", FormulaError, "not allowed"),
        ("nan", NonFiniteError, "finite"),
        ("x[0]/0", NonFiniteError, "division by zero"),
        ("1/(x[0] - x[0])", NonFiniteError, "finite"),
        ("log(0)", NonFiniteError, "finite"),
        ("x[0]^1000000", LimitError, "exponent"),
        ("(x[0]^1000)^1000", LimitError, "exponent"),
        ("9^9^9", LimitError, "digits"),
        ("2^(10^9 + 1/2)", LimitError, "digits"),
        ("exp(exp(exp(9)))", LimitError, "digits"),
        ("1e999999999", LimitError, "digits"),
        ("sqrt(10^50000 + 1)", LimitError, "under a root"),
        ("floor(exp(99999))", LimitError, "rounded"),
        ("prod(sin(x[0] + i) for i in range(120))", LimitError, "functions of one variable"),
        ("factorial(10^9)", LimitError, "digits"),
        ("sum(x[0] for i in range(10^30))", LimitError, "steps"),
        ("sum(1 for i in range(9999) for j in range(9999))", LimitError, "steps"),
        ("sum(sum(sum(1 for i in range(999)) for j in range(999)) for k in range(999))", LimitError, "steps"),
        ("(1 + sum(x))^900", LimitError, "steps"),
        pytest.param("(" * 101 + "1" + ")" * 101, LimitError, "nest", id="brackets"),
        pytest.param("-" * 100_000 + "1", LimitError, "too many", id="signs"),
    ],
)
def test_bad_formulas_get_one_line_that_names_the_cause(text, error, message):
    with pytest.raises(error, match=message) as caught:
        expand(text)
    assert "\n" not in str(caught.value)


def test_a_constant_formula_stays_symbolic():
    assert Formula("sqrt((i + 1)/2)/2").evaluate({"i": 2}) == sympy.sqrt(6) / 4
