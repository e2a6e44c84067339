import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import sympy
from sympy import Rational, pi

from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError, LimitError, ProblemError
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem

EXAMPLES = Path(__file__).parents[2] / "examples"
FILE = """\
dimension = 3
domain = [[0, "L*pi"], "line", [0.1, inf]]
boundary = ["periodic", "dirichlet", "Neumann"]
kinetic = "1/(2*m[i])"
potential = '''
K[0][1]*x[0]*x[1] + x[2]^2
- ω*x[2]^4 + 7
'''

[constants]
L = 2
m = [1, 0.1, "sqrt(L)"]
K = [[0, 0.100000000000000000000000001], [0, 0]]
"ω" = 1e-3
"""


def read(tmp_path, content):
    path = tmp_path / "problem.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Problem.from_file(path)


def test_every_key_of_a_file_is_read_exactly(tmp_path):
    problem = read(tmp_path, FILE)
    assert problem.domains == (Interval(0, 2 * pi), Interval.of("line"), Interval("1/10", sympy.oo))
    assert problem.boundaries == ("periodic", "dirichlet", "neumann")
    assert problem.kinetics == (Rational(1, 2), 5, sympy.sqrt(2) / 4)
    assert (Rational(10**26 + 1, 10**27), ((0, X), (1, X))) in problem.terms
    assert (len(problem.terms), problem.constant, problem.is_separable) == (4, 7, False)
    assert problem.one_dimensional(2) == LocalOperator(sympy.sqrt(2) / 4, X**2 - X**4 / 1000)


def test_a_file_saved_on_windows_is_the_same_problem(tmp_path):
    assert read(tmp_path, "\ufeff" + FILE.replace("\n", "\r\n")) == read(tmp_path, FILE)


def test_records_and_pickles_give_back_the_problem(tmp_path):
    for problem in [
        read(tmp_path, FILE),
        Problem(2, "line"),
        *map(Problem.from_file, EXAMPLES.glob("*.toml")),
    ]:
        assert Problem.from_record(json.loads(json.dumps(problem.to_record()))) == problem
    assert pickle.loads(pickle.dumps(problem)) == problem


def test_like_terms_merge_across_irrational_coefficients():
    problem = Problem(2, (0, 1), potential="x[0]*x[1] + pi*x[1]*x[0] + x[0] - x[0]")
    assert problem.terms == ((1 + pi, ((0, X), (1, X))),)


def test_sympy_expressions_and_arrays_state_the_same_problem():
    expected = Problem(2, (-1, 1), potential="0.1*x[0]^2 + 0.1*x[1]^2 + 3*cos(x[0] - x[1])")
    i, k, indexed = sympy.Symbol("i"), sympy.Symbol("k"), sympy.IndexedBase("x")
    potentials = [
        0.1 * (a**2 + b**2) + k * sympy.cos(a - b) for a, b in (sympy.symbols("x y"), sympy.symbols("x:2"))
    ]
    potentials.append(sympy.Sum(indexed[i] ** 2 / 10, (i, 0, 1)) + k * sympy.cos(indexed[0] - indexed[1]))
    for potential in potentials:
        assert (
            Problem(
                np.int64(2), np.array([-1.0, 1]), kinetic=np.ones(2), potential=potential, constants={"k": 3}
            )
            == expected
        )
    assert expected != Problem(2, (-1, 1))


def test_replacing_the_dimension_reads_every_formula_afresh():
    problem = Problem(2, (0, "L"), kinetic=sympy.Symbol("i") + 1, potential="L", constants={"L": "2*d"})
    assert pickle.loads(pickle.dumps(problem)).replace(dimension=3) == Problem(
        3, (0, 6), "dirichlet", [1, 2, 3], 6
    )


def test_a_problem_cannot_be_changed():
    with pytest.raises(AttributeError):
        Problem(2, "line").dimension = 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'dimension = 1\ndomain = "line"\npotental = "1"',
            "unknown key 'potental'; did you mean 'potential'",
        ),
        ('Dimension = 1\ndomain = "line"', "did you mean 'dimension'"),
        ('dimension = 1\ndomain = "line"\nq = 1', r"go under \[constants\]"),
        ('dimension = 1\ndomain = "line"\n[constants]\nq = 1\npotential = "q"', "move it above"),
        ("dimension = 1", "'domain' is missing"),
        ('dimension = 0\ndomain = "line"', "dimension: 0 is not"),
        ('dimension = 2.5\ndomain = "line"', "dimension: 2.5 is not"),
        ('dimension = 1000000000000\ndomain = "line"', "dimension: .* at most"),
        ("dimension = 1\ndomain = [5, -5]", "domain: .*reversed"),
        ("dimension = 1\ndomain = [0, nan]", "domain: nan is not a finite"),
        ("dimension = 1\ndomain = [0,5, 1,5]", "domain: an interval has two ends, not 4"),
        ('dimension = 1\ndomain = "halfline"', "did you mean 'half-line'"),
        ("dimension = 3\ndomain = [[0, 1], [0, 1]]", "list of 3, not of 2"),
        ('dimension = 2\ndomain = ["line", [1, 1]]', "domain: entry 1: .*empty"),
        ('dimension = 1\ndomain = "line"\nboundary = "periodic"', "must be bounded"),
        ('dimension = 1\ndomain = [0, 1]\nboundary = "neuman"', "did you mean 'neumann'"),
        ('dimension = 3\ndomain = "line"\nkinetic = "2 - i"', r"kinetic: 0 is not positive, for x\[2\]"),
        ('dimension = 1\ndomain = "line"\nkinetic = 1e999999999', "kinetic: .*digits"),
        ('dimension = 1\ndomain = "line"\nkinetic = 1e-400', "kinetic: .*below 1e-100"),
        ('dimension = 1\ndomain = "line"\npotential = "exp(999)*x[0]^2"', "potential: .*larger than"),
        ('dimension = 1\ndomain = "line"\npotential = "1/(sin(1)^2 + cos(1)^2 - 1)"', "potential: .*finite"),
        ("dimension = 1\ndomain = [0, 1e400]", "domain: .*larger than"),
        ('dimension = 1\ndomain = "line"\npotential = nan', "potential: nan"),
        ('dimension = 1\ndomain = "line"\npotential = x[0]^2', "line 3.*need quotes"),
        ('dimension = 1\ndomain = "line"\n[constants]\nw = [1, inf]', "constants: w: .*finite"),
        ('dimension = 1\ndomain = "line"\n[constants]\nlambda = 1', "'lambda' cannot be the name"),
        ('dimension = 1\ndomain = "line"\n[constants]\nd = 1', "'d' cannot be the name"),
        pytest.param("dimension = " + "9" * 5000, "too long", id="digits"),
        pytest.param("dimension = " + "[" * 5000, "nest", id="nesting"),
        pytest.param("dimension = 1".encode("utf-16"), "UTF-8", id="utf-16"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"problem.toml: .*{message}") as caught:
        read(tmp_path, content)
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent.toml: cannot be read"):
        Problem.from_file(tmp_path / "absent.toml")


def test_a_constant_named_e_is_not_eulers_number():
    x, field = sympy.symbols("x E")
    problem = Problem(1, (0, 1), potential=sympy.E * x + field * x**2, constants={"E": 5})
    assert {term.coefficient for term in problem.terms} == {sympy.E, 5}
    with pytest.raises(ProblemError, match="'E' is neither"):
        Problem(1, (0, 1), potential=field * x)


@pytest.mark.parametrize("domain", [(0, "1e-400"), (1, "1 + 1e-20"), (0, "1e-60")])
def test_an_interval_too_narrow_for_float64_is_refused(domain):
    with pytest.raises(LimitError, match="domain"):
        Problem(1, domain)


def test_infinite_ends_may_be_typed_in_any_usual_way():
    for ends in [("-Inf", "+Infinity"), ("−∞", "∞"), (-float("inf"), sympy.oo)]:
        assert Problem(1, ends).replace() == Problem(1, "line")


def test_different_functions_are_limited_in_step_with_the_dimension(monkeypatch):
    monkeypatch.setattr("exacttensor.formulas.reader.MAX_FUNCTIONS", 10)
    with pytest.raises(LimitError, match="more than 110 different functions"):
        Problem(1, (0, 1), potential="sum(sin(i*x[0]) for i in range(10^6))")
    assert len(Problem(200, (0, 1), potential="sum(sin((i + 1)*x[i]) for i in range(d))").terms) == 200


def test_a_long_coefficient_is_summed_exactly_or_refused():
    problem = Problem(1, (0, 1), potential="sum(x[0]/i for i in range(1, 5001))")
    assert problem.one_dimensional(0).potential == sum(Rational(1, i) for i in range(1, 5001)) * X
    with pytest.raises(LimitError, match="100,000 digits"):
        Problem(1, (0, 1), potential="sum(x[0]/(10^1000 + i) for i in range(10^6))")


@pytest.mark.parametrize(
    ("dimension", "lettered", "indexed"),
    [
        (1, "x^2 + arctan(x)", "x[0]^2 + atan(x[0])"),
        (1, "sum(x)", "x[0]"),
        (2, "x^2 + x*y", "x[0]^2 + x[0]*x[1]"),
        (3, "z^4 + sum(y^k for k in range(3))", "x[2]^4 + 1 + x[1] + x[1]^2"),
        (2, "sum(y^2 for y in x)", "x[0]^2 + x[1]^2"),
    ],
)
def test_a_formula_may_use_letters(dimension, lettered, indexed):
    assert Problem(dimension, "line", potential=lettered) == Problem(dimension, "line", potential=indexed)


@pytest.mark.parametrize(
    ("dimension", "potential", "constants", "message"),
    [
        (2, "x^2", {}, "a list stands"),
        (2, "x^2 + y", {"y": 1}, "a list stands"),
        (2, "x[0]^2 + y^2", {}, "the variables are"),
        (2, "x^2 + y^2 + z^2", {}, "the variables are"),
        (4, "x^2 + y^2", {}, "a list stands"),
        (1, "lambda*x^4", {}, "call it lam"),
    ],
)
def test_ambiguous_letters_are_refused(dimension, potential, constants, message):
    with pytest.raises(ValueError, match=message):
        Problem(dimension, "line", potential=potential, constants=constants)


@pytest.mark.parametrize("power", ["exp({})", "2^({})"])
def test_an_off_centre_gaussian_splits_into_moderate_factors(power):
    (term,) = Problem(2, "line", potential=power.format("-(x-30)^2 - pi*(y+40)^2")).terms
    peaks = [factor.subs(X, centre) for (_, factor), centre in zip(term.factors, (30, -40), strict=True)]
    assert [float(value) for value in (term.coefficient, *peaks)] == pytest.approx([1, 1, 1])
