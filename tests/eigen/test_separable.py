"""One-dimensional and separable problems, against closed forms and published values."""

import mpmath
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import ai_zeros

import exacttensor as et
from exacttensor.errors import ToleranceWarning

QUARTIC = "1.0603620904841828996470460166926635455152087285290"
AIRY, AIRY_SLOPE = -np.array(ai_zeros(2)[:2])
SQUARE_WELL = brentq(lambda k: k * np.tan(k) - np.sqrt(10 - k * k), 1, 1.5, xtol=1e-15) ** 2

CASES = {
    "quartic": ("x[0]^4", "line", {}, [float(QUARTIC), 3.7996730298013941688]),
    "anharmonic": ("x[0]^2 + x[0]^4", "line", {}, [1.3923516415302918557]),
    "double well": (
        "x[0]^4 - 6*x[0]^2",
        "line",
        {"kinetic": 0.5},
        [-6.6427270245, -6.6406282351, -2.4511860529],
    ),
    "mathieu": (
        "2*cos(2*x[0])",
        (0, "pi"),
        {"boundary": "periodic"},
        [-0.4551386041074135, 3.917024772998471],
    ),
    "far away": ("(x[0] - 1e6)^4", "line", {}, [float(QUARTIC)]),
    "huge": ("1e24*x[0]^4", "line", {}, [float(QUARTIC) * 1e8]),
    "tiny": ("1e-24*x[0]^4", "line", {}, [float(QUARTIC) * 1e-8]),
    "narrow in a box": ("1e6*(x[0] - 3)^2", (-100, 100), {}, [1000]),
    "hydrogen": ("-2/x[0]", "half-line", {}, [-1, -1 / 4, -1 / 9]),
    "airy": ("x[0]", "half-line", {}, AIRY),
    "airy, neumann": ("x[0]", "half-line", {"boundary": "neumann"}, AIRY_SLOPE),
    "kink": ("abs(x[0])", "line", {}, [AIRY_SLOPE[0], AIRY[0]]),
    "square well": ("0 if abs(x[0]) < 1 else 10", "line", {}, [SQUARE_WELL]),
    "morse": ("25*(1 - exp(-x[0]))^2", "line", {}, [4.75]),
    "flat tails": ("-6*sech(x[0])^2", "line", {}, [-4]),
}


@pytest.mark.parametrize("name", CASES)
def test_known_levels_with_nothing_chosen(name):
    potential, domain, keys, levels = CASES[name]
    result = et.solve(et.Problem(1, domain, potential=potential, **keys), states=len(levels), lower=False)
    assert result.converged and result.tolerance <= 1e-13
    assert result.eigenvalues == pytest.approx(levels, rel=5e-11 if name == "double well" else 1e-13, abs=0)


def test_cells_shrink_towards_a_fractional_power():
    result = et.solve(et.Problem(1, "half-line", potential="1/x[0]^2 + x[0]^2"), tol=1e-9, lower=False)
    assert result.eigenvalues[0] == pytest.approx(2 + np.sqrt(5), rel=1e-9)


def test_a_fast_wave_is_not_overlooked():
    problem = et.Problem(1, (0, "2*pi"), "periodic", potential="288*cos(24*x[0])")
    assert et.solve(problem, tol=1e-6, lower=False).eigenvalues[0] == pytest.approx(
        -0.4551386041 * 144, rel=1e-6
    )


def test_six_degenerate_states_are_orthogonal():
    result = et.solve(et.Problem(2, "line", potential="x[0]^2 + x[1]^2"), states=6)
    assert result.eigenvalues == pytest.approx([2, 4, 4, 6, 6, 6], abs=1e-13)
    assert result.multiplicities == (1, 2, 2, 3, 3, 3)
    assert np.allclose(result.function.inner(result.function), np.eye(6), atol=1e-14)
    assert abs(result.states[0]([[0.5, -1]])[0]) == pytest.approx(np.exp(-0.625) / np.sqrt(np.pi))


def test_a_soft_variable_supplies_all_the_excited_states():
    result = et.solve(et.Problem(3, "line", potential="1e-4*x[0]^2 + x[1]^2 + x[2]^2"), states=9, lower=False)
    assert result.eigenvalues == pytest.approx(2.01 + 0.02 * np.arange(9), rel=1e-13)


@pytest.mark.parametrize(
    ("problem", "level"),
    [
        (et.Problem(2, (0, 1), "neumann"), 0),
        (et.Problem(1, "line", potential="x[0]^4 - 3"), float(QUARTIC) - 3),
    ],
)
def test_zero_and_negative_levels_converge(problem, level):
    result = et.solve(problem, tol=1e-12, lower=False)
    assert result.converged and result.eigenvalues[0] == pytest.approx(level, abs=1e-11)


def test_fifty_digit_enclosures():
    with mpmath.workdps(80):
        box = 512 * mpmath.mpf("1.000000000153434263978237227567344572058137225189489369458489588")
        cases = [
            (et.Problem(512, (0, 1)), 512 * mpmath.pi**2, 1e-60),
            (et.Problem(512, (-5, 5), potential="sum(x[i]^2 for i in range(d))"), box, 1e-59),
            (et.Problem(1, "line", potential="x[0]^4"), mpmath.mpf(QUARTIC), 1e-49),
        ]
    for problem, level, slack in cases:
        result = et.solve(problem, digits=50)
        with mpmath.workdps(80):
            assert result.lower_bounds[0] - slack <= level <= result.upper_bounds[0] + slack
            assert result.upper_bounds[0] - result.lower_bounds[0] <= 1e-50 * level


@pytest.mark.parametrize(("potential", "states"), [(0, 1), ("cos(x[0])", 1), ("-2*sech(x[0])^2", 2)])
def test_a_state_in_the_continuum_is_no_success(potential, states):
    with pytest.warns(ToleranceWarning, match="continuum|does not decay"):
        result = et.solve(et.Problem(1, "line", potential=potential), states=states, size=24, lower=False)
    assert not result.converged
