"""Variable coefficients, weights and singular ends, solved with default settings against known levels."""

import mpmath
import numpy as np
import pytest
from scipy.special import jn_zeros

import exacttensor as et
from exacttensor.errors import ToleranceWarning, UnboundedError

K = np.arange(3)
BESSEL = jn_zeros(0, 20) ** 2


def problem(p, q, w, domain, boundary="dirichlet"):
    if p == w == 1:
        return et.Problem(1, domain, boundary, potential=q)
    return et.Problem(1, domain, boundary, operator=f"-D[0]*({p})*D[0]", potential=q, weight=w)


KNOWN = {
    "a condition for each end": ((1, 0, 1, (0, "pi"), [["dirichlet", "neumann"]]), (K + 0.5) ** 2),
    "a boundary layer": ((1, 0, 1, "half-line", "robin(-30)"), [-900]),
    "Bessel": (("x", 0, "x", (0, 1)), BESSEL),
    "Legendre": (("1 - x^2", 1, 1, (-1, 1)), K * (K + 1) + 1),
    "critical": ((1, "-1/(4*x^2)", 1, (0, 1)), BESSEL[:3]),
    "critical at both ends": ((1, "-sec(x)^2/4", 1, ("-pi/2", "pi/2")), (K + 0.5) ** 2),
    "critical Coulomb": ((1, "-1/x - 1/(4*x^2)", 1, "half-line"), -1 / (2 * K + 1) ** 2),
    "radial oscillator": ((1, "x^2 + 0.75/x^2", 1, "half-line"), 4 * (K + 1)),
    "irrational power": ((1, "x^2 + 1/x^2", 1, "half-line"), [2 + 5**0.5]),
    "unbounded states": (
        ("x^2", "-2/9", "x^2", (0, 1)),
        [float(mpmath.besseljzero(mpmath.mpf(1) / 6, 1) ** 2)],
    ),
    "Chebyshev": (("sqrt(1 - x^2)", 0, "1/sqrt(1 - x^2)", (-1, 1)), (K + 1) ** 2),
    "Hermite": (("exp(-x^2)", "exp(-x^2)", "exp(-x^2)", "line"), 2 * K + 1),
    "a jump of p": (("1 if x < 1 else 4", 0, "1 if x < 1 else 1/4", (0, 5)), ((K + 1) * np.pi / 2) ** 2),
    "an irregular end": (("x", "log(x)^2/x", "1/x", "half-line"), 2 * K + 1),
    "powers at infinity": (("1 + x^2", 0, "1/(1 + x^2)", "line"), (K + 1) ** 2),
    "a limit at infinity": ((1, 0, "exp(-2*x)", "half-line"), BESSEL[:3]),
    "one end brought in": (("exp(-x)", "exp(3*x)", "exp(x)", "line"), 4 * K + 3),
    "a weight that dies out": ((1, 0, "exp(-2/x)/x^4", "half-line"), BESSEL[:3]),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_levels(name):
    arguments, levels = KNOWN[name]
    result = et.solve(problem(*arguments), states=len(levels), lower=False)
    assert result.converged and list(map(float, result.eigenvalues)) == pytest.approx(levels, rel=1e-12)


def test_the_power_at_the_end_gives_forty_digits_from_few_functions():
    result = et.solve(problem(*KNOWN["critical"][0]), digits=40)
    with mpmath.workdps(50):
        lower, upper = (mpmath.mpf(str(bounds[0])) for bounds in (result.lower_bounds, result.upper_bounds))
        assert lower <= mpmath.besseljzero(0, 1) ** 2 <= upper < lower + 1e-37
    assert result.function.bases[0].size < 40


@pytest.mark.parametrize("name", ["critical", "powers at infinity"])
def test_the_new_bases_are_saved_and_verified(name, tmp_path):
    result = et.solve(problem(*KNOWN[name][0]))
    result.save(tmp_path / "result.npz")
    assert et.load(tmp_path / "result.npz").function.bases == result.function.bases
    assert et.verify(tmp_path / "result.npz")


def test_a_coupled_radial_problem_has_the_same_level_in_both_its_forms():
    domain, potential = ["half-line", "line"], "(x[0]^2 + x[1]^2 + x[0]^2*x[1]^2/10)"
    normal = et.Problem(2, domain, potential=f"{potential} - 1/(4*x[0]^2)")
    operator = "-D[0]*x[0]*D[0] - x[0]*D[1]^2"
    polar = et.Problem(2, domain, operator=operator, weight="x[0]", potential=f"x[0]*{potential}")
    first, second = (float(et.solve(one, lower=False).eigenvalues[0]) for one in (normal, polar))
    assert first == pytest.approx(second, rel=1e-12) and 3.04 < first < 3.05


def test_a_level_that_is_not_bound_is_not_called_converged():
    with pytest.warns(ToleranceWarning):
        result = et.solve(problem("x", "-5*x*exp(-x^2)", "x", "half-line"), states=2, lower=False)
    assert not result.converged and result.eigenvalues[0] < -1.58 < 0 < result.eigenvalues[1]


def test_solutions_that_oscillate_at_an_end_are_refused():
    with pytest.raises(UnboundedError):
        et.solve(problem("x", "-1/x", "x", (0, 1)))


def test_a_potential_with_no_end_to_its_kinks():
    line, box = (et.Problem(1, domain, potential="x^2 + abs(sin(x))") for domain in ("line", (-8, 8)))
    first, second = (float(et.solve(one, lower=False).eigenvalues[0]) for one in (line, box))
    assert first == pytest.approx(second, rel=1e-12)
