"""Linear solves against closed forms, the heat kernel and manufactured solutions."""

import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import exacttensor as et
from benchmarks.manufactured import manufactured
from exacttensor.arithmetic import FLOAT64
from exacttensor.errors import InputError, ProblemError, ToleranceWarning
from exacttensor.linear import sweeps
from exacttensor.linear.exponential_sum import exponential_sum

P, UNIT = et.Problem, (0, 1)
POISSON = {  # ∫u and u at the centre, from the heat kernel of the interval
    2: (0.03514425373878842890, 0.07367135328151381556),
    16: (0.001283338452382808010, 0.02496457846681335707),
    64: (9.153824748222179462e-5, 0.01647864850064501607),
}


def encloses(solution, value, width):
    lower, upper = solution.bounds
    return solution.converged and lower <= value <= upper and solution.width < width


@pytest.mark.parametrize(("dimension", "tree"), [(2, None), (16, None), (64, None), (2, "linear")])
def test_poisson(dimension, tree):
    solution, (integral, centre) = et.solve_linear(P(dimension, UNIT), "1", tree=tree), POISSON[dimension]
    assert solution.function.integral() == pytest.approx(integral, rel=1e-8) == solution.value
    assert solution.function([0.5] * dimension) == pytest.approx(centre, rel=1e-6)
    assert encloses(solution, integral, 1e-8)
    assert integral - solution.value <= solution.energy_error**2 and solution.error < 1e-8


def test_values_beyond_the_range_of_float64():
    small, large = (et.solve_linear(P(400, (0, length)), "1", tol=1e-4) for length in (1, 10))
    assert float(large.value / mpmath.mpf(10) ** 402) == pytest.approx(small.value, rel=1e-4)
    assert large.bounds[0] <= large.bounds[1] and large.width < 1e-4


@pytest.mark.parametrize(("error", "span", "dimension"), [(1e-3, 10, 1), (1e-7, 1e9, 2), (1e-12, 1e5, 64)])
def test_the_sum_of_exponentials(error, span, dimension):
    times, weights = exponential_sum(error, span, dimension, FLOAT64)
    x = np.geomspace(1, span, 2000)
    assert abs(np.exp(-np.outer(x, times)) @ weights * x - 1).max() < 2 * error


@pytest.mark.parametrize(("potential", "extra"), [("0", 0), ("x*y", 1 / mpmath.mpf(16))])
def test_forty_digits(potential, extra):
    source = f"(2*pi^2 + {potential})*sin(pi*x)*sin(pi*y)"
    solution = et.solve_linear(P(2, UNIT, potential=potential), source, tol=1e-30, digits=40)
    with mpmath.workdps(50):
        assert encloses(solution, mpmath.pi**2 / 2 + extra, 1e-30)
        assert abs(solution.function([0.5, 0.5]) - 1) < 1e-14


@pytest.mark.filterwarnings("ignore::exacttensor.errors.ToleranceWarning")
@pytest.mark.parametrize("seed", [5, 6, 11, 12, 16])
def test_manufactured_solutions_are_enclosed(seed):
    problem, source, options, value = manufactured(seed)
    solution = et.solve_linear(problem, source, **options)
    assert -math.inf < solution.bounds[0] <= value <= solution.bounds[1] < math.inf


@pytest.mark.parametrize(
    ("problem", "source", "value", "width"),
    [
        (P(1, UNIT, ["robin(2)", "neumann"]), "1", 5 / 6, 1e-8),
        (P(2, (0, "2*pi"), "periodic", potential=1), "cos(x)*cos(2*y)", math.pi**2 / 6, 1e-8),
        (P(2, "line", potential="x^2 + y^2 + x*y/2"), "(2 + x*y/2)*exp(-(x^2 + y^2)/2)", 2 * math.pi, 1e-7),
        (P(1, "half-line", potential=4), "exp(-x)", 1 / 18, 1e-7),
        (P(1, UNIT, operator="-D[0]*x*D[0]", weight="x"), "x", 1 / 16, 1e-8),
        (P(1, UNIT), "1 if x < 1/2 else 0", 5 / 192, 1e-8),
        (P(1, UNIT), "x^(-1/4)", 32 / 245, 1e-2),
        (P(1, (-1, 1), operator="-D[0]*(1 if x < 0 else 3)*D[0]"), "1", 13 / 36, 1),
        (P(2, UNIT, potential=-19), "sin(pi*x)*sin(pi*y)", 0.25 / (2 * math.pi**2 - 19), 1e-8),
    ],
)
def test_closed_forms(problem, source, value, width):
    solution = et.solve_linear(problem, source)
    assert solution.value == pytest.approx(value, rel=1e-8)
    assert solution.bounds[0] <= value * (1 + 1e-14) and value * (1 - 1e-14) <= solution.bounds[1]
    assert solution.width < width and bool(solution.certificate.cause) == (width > 1e-3)


def test_a_narrow_source_is_not_missed():
    solution = et.solve_linear(P(1, UNIT), "1 + 10000*exp(-10^8*(x - 0.3)^2)", tol=1e-6)
    mass = math.sqrt(math.pi)
    assert solution.function([0.8]) == pytest.approx(0.08 + mass * 0.3 * 0.2, rel=1e-5)


def test_a_source_of_high_degree_is_not_missed():
    x = sympy.Symbol("x")
    solution = et.solve_linear(P(1, (-1, 1)), 1 + 1000 * sympy.legendre(20, x))
    assert solution.value == pytest.approx(2 / 3 + 4e6 / (39 * 41 * 43), rel=1e-10)


def test_a_coupling_between_distant_variables_is_found():
    problem, mode = P(6, UNIT, potential="20*x[0]*x[5]"), "prod(sin(pi*x[i]) for i in range(d))"
    pair = et.solve_linear(P(2, UNIT, potential="20*x*y + 4*pi^2"), "sin(pi*x)*sin(pi*y)", tol=1e-12)
    for tree in ("linear", "balanced"):
        assert encloses(et.solve_linear(problem, mode, tree=tree), pair.value / 16, 1e-7)


def test_the_source_in_every_form():
    problem, (x, y) = P(2, UNIT, potential="c*x*y", constants={"c": 3}), sympy.symbols("x y")
    expected = et.solve_linear(problem, "1 + c*x*y^2", tol=1e-9)
    function = et.TreeFunction.from_sympy(1 + 3 * x * y**2, [x, y], domain=UNIT)
    for source in (
        1 + 3 * x * y**2,
        function,
        function.astype(FLOAT64),
        lambda p: 1 + 3 * p[:, 0] * p[:, 1] ** 2,
    ):
        solution = et.solve_linear(problem, source, tol=1e-3)
        assert encloses(solution, expected.value, 1e-2)
    assert solution.fit_error < 1e-3 and "for the fitted source" in repr(solution)
    assert et.solve_linear(problem, "1/(1 + x + y)", tol=1e-4).fit_error is not None


def test_boundary_values():
    harmonic = et.solve_linear(P(2, UNIT), 0, boundary_values="exp(x)*sin(y) + x*y*(1 - x)*(1 - y)")
    points = np.array([[0.3, 0.6], [1, 0.5]])
    assert harmonic.function(points) == pytest.approx(np.exp(points[:, 0]) * np.sin(points[:, 1]), abs=1e-6)
    assert harmonic.bounds == (0, 0) and harmonic.energy_error < 1e-4
    fitted = et.solve_linear(P(2, UNIT), lambda p: -2 * p[:, 1], tol=1e-4, boundary_values="x^2*y")
    assert fitted.value == pytest.approx(-2 / 9, rel=1e-4) and fitted.width < 1e-3
    # u = x², with u(0) = 0 and u′(1) = 2
    flux = et.solve_linear(P(1, UNIT, ["dirichlet", "neumann"]), "-2", boundary_values="2*x")
    assert flux.function([0.5]) == pytest.approx(0.25) and encloses(flux, Fraction(-2, 3), 1e-8)
    assert flux.value == pytest.approx(-2 / 3, rel=1e-12)


def test_a_source_of_zero():
    solution = et.solve_linear(P(2, UNIT), "0")
    assert solution.bounds == (0, 0) and solution.function([0.5, 0.5]) == 0 and et.verify(solution)


def test_discrete_variables_are_solved_without_a_proof():
    solution = et.solve_linear(P(2, [UNIT, "levels(2)"], operator="-D[0]^2 + sx[1]"), "sin(pi*x[0])")
    assert solution.value == pytest.approx(1 / (math.pi**2 + 1)) and solution.bounds == (-math.inf, math.inf)
    assert "not proved positive" in repr(solution) and solution.to_json()["upper_bound"] is None


@pytest.mark.parametrize(
    "options", [{}, {"tree": "linear"}, {"digits": 24, "tol": 1e-5}, {"boundary_values": "x*y^2"}]
)
def test_files_and_pickles(tmp_path, options):
    solution = et.solve_linear(P(2, UNIT), "1", **{"tol": 1e-4} | options)
    solution.save(tmp_path / "u.npz")
    for copy in (et.load(tmp_path / "u.npz"), pickle.loads(pickle.dumps(solution))):
        assert copy.to_json() == solution.to_json() and copy.function([0.3, 0.4]) == solution.function(
            [0.3, 0.4]
        )
    assert et.verify(tmp_path / "u.npz")


@pytest.mark.parametrize(
    ("problem", "source", "cause"),
    [
        (P(2, UNIT, potential=-30), "sin(2*pi*x)*sin(2*pi*y)", "indefinite"),
        (P(2, (-1, 1), potential="100*x*y"), "x*y*(x - y)", "indefinite"),
        (P(1, "line", potential="-x^2"), "exp(-x^2)", "indefinite"),
        (P(2, UNIT, "neumann"), "cos(pi*x[0])", "singular"),
        (P(2, UNIT, "neumann"), "0", "singular"),
        (P(2, UNIT, potential="-2*pi^2"), "sin(2*pi*x[0])", "singular"),
        (P(2, UNIT, "neumann", operator="-D[0]*(1 + y)*D[0] - D[1]^2"), "cos(pi*x[0])", "singular"),
        (P(1, "line"), "exp(-x^2)", "singular"),
        (P(2, UNIT), "1/sqrt(x[1])", r"not square integrable in x\[1\]"),
        (P(2, "line", potential=1), "exp(-x[0]^2)", r"not square integrable in x\[1\]"),
        (P(1, "line", potential=1), np.sin, "bounded box"),
        (P(1, UNIT), "D[0]", "no derivative"),
    ],
)
def test_refusals_are_one_line(problem, source, cause):
    with pytest.raises(ProblemError, match=cause) as caught:
        et.solve_linear(problem, source)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"tol": 0},
        {"tol": 1e-40, "digits": 20},
        {"rank": 0},
        {"steps": 1.5},
        {"boundary_values": "abs(x - 1/2)"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError):
        et.solve_linear(P(1, UNIT), "1", **options)


def test_a_rank_of_one_does_not_hide_its_error():
    with pytest.warns(ToleranceWarning, match="rank 1"):
        solution = et.solve_linear(P(2, UNIT), "1", rank=1)
    assert 1 <= solution.error / (POISSON[2][0] / solution.value - 1) < 3


def test_a_miss_keeps_what_was_reached(monkeypatch):
    problem = P(4, UNIT, potential="x[0]*x[1]")
    best = et.solve_linear(problem, "1").value
    with pytest.warns(ToleranceWarning, match="rank 2"):
        limited = et.solve_linear(problem, "1", rank=2)
    monkeypatch.setattr(sweeps, "MAX_PAIR_ENTRIES", 10_000)
    with pytest.warns(ToleranceWarning, match="limit of size"):
        outgrown = et.solve_linear(problem, "1")
    for solution in (limited, outgrown):
        assert not solution.converged and solution.bounds[0] < best < solution.bounds[1]
        assert "NOT met" in repr(solution) and solution.error > solution.tolerance
