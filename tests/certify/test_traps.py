"""Each test here is a way to a false proof."""

import json
import math
from decimal import Decimal
from fractions import Fraction

import mpmath
import pytest
from flint import arb

from exacttensor import Problem, load
from exacttensor.arithmetic import RATIONALS, Balls
from exacttensor.bases.families.custom import CustomBasis
from exacttensor.bases.families.end_powers import EndPowers
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.laguerre import DirichletLaguerre, Laguerre
from exacttensor.bases.families.multiwavelet import Multiwavelet
from exacttensor.bases.families.piecewise import PiecewiseC0
from exacttensor.bases.legendre import DirichletLegendre, Legendre, NeumannLegendre
from exacttensor.certify.galerkin import galerkin_minimum, lowest_eigenvalue
from exacttensor.certify.prove import certify
from exacttensor.certify.ritz import rayleigh_ritz
from exacttensor.certify.search import extra_states
from exacttensor.errors import ExactTensorError, InputError, MismatchError
from tests.certify.states import galerkin_states, leading, single

QUARTIC_2D = Problem.from_file("examples/quartic-2d.toml")
QUARTIC_LEVELS = ("2.952050091962874287056570387045522", "6.4629059998638721377", "6.4629059998638721377")


def test_the_square_is_of_the_operator_and_not_of_its_projection():
    # In a space of one function the projected variance is 0. For u = x(1 − x), ‖u″‖²/‖u‖² = 120, not 10².
    state = leading(DirichletLegendre(1, (0, 1)))
    forms = rayleigh_ritz(Problem(1, (0, 1)), state, 60).forms
    assert abs(forms.square[0, 0] / forms.overlap[0, 0] - 120) < 1e-12
    certificate = certify(Problem(1, (0, 1)), state, residuals=True)
    assert certificate.residuals[0] == pytest.approx(math.sqrt(20))


def test_a_galerkin_solution_in_a_small_basis_keeps_a_true_lower_bound():
    state = galerkin_states(QUARTIC_2D, [Hermite(4, "0.7").orthonormal()] * 2, 1)
    certificate = certify(QUARTIC_2D, state)
    assert 2.7 < certificate.lower_bounds[0] < 2.952 and certificate.upper_bounds[0] > 2.9521
    assert certificate.residuals[0] > 0.1


@pytest.mark.parametrize(
    ("problem", "basis"),
    [
        (Problem(1, "half-line", potential="x[0]"), Laguerre(4)),
        (Problem(1, (0, 1), "neumann", potential="x[0]"), Multiwavelet(6, (0, 1))),
        (Problem(1, (0, 1)), Legendre(4, (0, 1))),
        (Problem(1, (0, 1), "periodic"), NeumannLegendre(4, (0, 1))),
        (Problem(1, (0, 1)), DirichletLegendre(4, (0, 2))),
    ],
)
def test_a_basis_outside_the_form_domain_gives_no_upper_bound(problem, basis):
    with pytest.raises(MismatchError, match=r"basis of x\[0\]"):
        certify(problem, leading(basis))


def test_a_hat_function_proves_nothing_false():
    hat = PiecewiseC0(1, (0, 1), breakpoints=["1/2"], boundary="dirichlet")
    # With a slope in the potential there is no closed form to fall back on; the level is below π² + 0.01.
    certificate = certify(Problem(1, (0, 1), potential="x[0]/100"), leading(hat))
    assert 9.8 < certificate.lower_bounds[0] < math.pi**2 + 0.005 < 12 <= certificate.upper_bounds[0]
    coupled = Problem(2, (0, 1), potential="x[0]*x[1]/100")
    certificate = certify(coupled, galerkin_states(coupled, [hat.orthonormal()] * 2, 1))
    assert 19.7 < certificate.lower_bounds[0] < 2 * math.pi**2 + 0.0025 and "not C¹" in certificate.reasons[0]


def test_temple_needs_the_neumann_condition_although_the_upper_bound_does_not():
    problem = Problem(2, (0, 1), "neumann", potential="x[0]*x[1]")
    free, fitting = (
        certify(problem, galerkin_states(problem, [family(5, (0, 1)).orthonormal()] * 2, 1))
        for family in (Legendre, NeumannLegendre)
    )
    assert free.lower_bounds == (0,) and "domain of H" in free.reasons[0]
    assert fitting.lower_bounds[0] <= free.upper_bounds[0] < fitting.lower_bounds[0] + 1e-4


def test_temple_needs_a_square_integrable_image():
    problem = Problem(2, "half-line", potential="2/x[0]^2 + x[0]^2 + x[1]^2 + x[0]*x[1]/100")
    bases = [DirichletLaguerre(8, scale="1/8").orthonormal()] * 2
    certificate = certify(problem, galerkin_states(problem, bases, 1))
    assert certificate.lower_bounds[0] < 8 and "square integrable" in certificate.reasons[0]


def test_a_gap_never_comes_from_a_ritz_value():
    # An exact excited state has no residual, and Temple with any assumed gap would "prove" the level 1 to be 5.
    state = single(Hermite(3).orthonormal(), [0, 0, 1])
    certificate = certify(Problem(1, "line", potential="x[0]^2 + x[0]^4/10^9"), state)
    assert 1 <= certificate.lower_bounds[0] < 1.001 and certificate.upper_bounds[0] >= 5


def test_a_well_that_the_basis_misses_is_still_counted():
    problem = Problem(1, "line", potential="x[0]^2 - (900 if 19 < x[0] < 21 else 0)")
    certificate = certify(problem, leading(Hermite(2).orthonormal()))
    assert certificate.upper_bounds[0] == pytest.approx(1) and certificate.lower_bounds[0] < -500


def test_the_states_must_reach_past_a_cluster(monkeypatch):
    bases = [Hermite(16, "0.6").orthonormal()] * 2
    monkeypatch.setattr(extra_states, "MAX_COEFFICIENTS", 0)
    inside, past = (certify(QUARTIC_2D, galerkin_states(QUARTIC_2D, bases, count)) for count in (2, 3))
    assert inside.lower_bounds[1] < 6.4628 and "cluster" in inside.reasons[1] and inside.residuals[1] < 1e-2
    for low, level, high in zip(past.lower_bounds, QUARTIC_LEVELS, past.upper_bounds, strict=True):
        assert low <= float(level) <= high < low + 1e-5


@pytest.mark.parametrize("digits", [None, 5, 30])
def test_every_conversion_rounds_outward_also_after_saving(digits, tmp_path):
    certify(Problem(1, (0, 3)), leading(DirichletLegendre(1, (0, 3))), digits).save(tmp_path / "bounds.npz")
    certificate = load(tmp_path / "bounds.npz")
    (low,), (high,) = certificate.lower_bounds, certificate.upper_bounds
    with mpmath.workdps(60):
        level = Fraction(Decimal(str(mpmath.pi**2 / 9)))
    texts = str, repr, "{:.3f}".format, lambda x: json.dumps(str(x))[1:-1], lambda x: x._repr_latex_()[1:-1]
    for convert in (float, *texts):
        assert Fraction(convert(low)) <= level and Fraction(convert(high)) >= Fraction(10, 9)
    assert RATIONALS.scalar(high) >= RATIONALS.scalar(Fraction(10, 9))
    with Balls(60).context():
        assert certificate.lower_points[0] <= arb.pi() ** 2 / 9


def test_a_value_not_below_the_continuum_is_no_eigenvalue():
    # −2·sech² has the one eigenvalue −1, and its continuum starts at 0.
    problem = Problem(1, "line", potential="-2*sech(x[0])^2")
    certificate = certify(problem, galerkin_states(problem, [Hermite(16).orthonormal()], 2))
    assert certificate.is_eigenvalue == (True, False) and -1e-12 < certificate.threshold <= 0
    assert certificate.lower_bounds[0] <= -1 <= certificate.upper_bounds[0]
    assert certificate.lower_bounds[1] <= 0 < certificate.upper_bounds[1]


def test_an_operator_that_is_unbounded_below_gets_a_reason_and_a_residual():
    problem = Problem(2, "line", potential="x[0]^2 + x[1]^2 + (x[0]*x[1]^2 - x[0]^3/3)/10")
    certificate = certify(problem, galerkin_states(problem, [Hermite(6).orthonormal()] * 2, 1))
    assert certificate.lower_bounds == (None,) and "unbounded below" in certificate.reasons[0]
    assert 0 < certificate.residuals[0] < 0.1 and certificate.is_eigenvalue == (None,)


@pytest.mark.parametrize("step", ["Heaviside(max(x[0], 0), 0)", "Heaviside(floor(x[0]), 1)"])
def test_a_step_whose_argument_is_zero_on_an_interval_takes_its_stated_value(step):
    # Left of the step u = sin k(x + 2), right of it sinh q(2 − x), with k² = λ and q² = 10 − λ.
    def mismatch(level):
        k, q = mpmath.sqrt(level), mpmath.sqrt(10 - level)
        return k * mpmath.cot(2 * k) + q * mpmath.coth(2 * q)

    problem = Problem(1, (-2, 2), potential=f"10*{step}")
    certificate = certify(problem, leading(DirichletLegendre(12, (-2, 2))))
    assert 1.7 < certificate.lower_bounds[0] <= mpmath.findroot(mismatch, 1.8)


def test_a_family_does_not_grow_out_of_the_form_domain():
    # The constant is periodic, but more Legendre polynomials are not, and give the Neumann level −12.49.
    problem = Problem(1, (-1, 1), "periodic", potential="20*x[0]")
    true = galerkin_minimum(problem, [Fourier(21, (-1, 1))])
    assert lowest_eigenvalue(problem, [Legendre(1)]).contains(true)


@pytest.mark.parametrize(("dimension", "potential"), [(1, "-10/sin(3*x[0])^2"), (2, "-(1 + x[1])/x[0]^2")])
def test_no_level_is_called_an_eigenvalue_without_proof_that_there_is_a_lowest(dimension, potential):
    problem, bases = (
        Problem(dimension, (0, 1), potential=potential),
        [DirichletLegendre(4, (0, 1))] * dimension,
    )
    states = galerkin_states(problem, [basis.orthonormal() for basis in bases], 1)
    assert certify(problem, states).is_eigenvalue == (None,)


def test_bounds_that_contradict_each_other_are_not_reported(monkeypatch):
    monkeypatch.setattr("exacttensor.certify.check.splitting.lowest_sums", lambda *_: [arb(11)])
    with pytest.raises(ExactTensorError, match="above its upper bound"):
        certify(Problem(1, (0, 1)), leading(DirichletLegendre(1, (0, 1))))


def test_a_function_must_vanish_at_an_infinite_end_that_can_be_reached():
    # With x = tan t this is −d²/dt² on an interval of length π. A constant would put its lowest level at 0.
    problem = Problem(1, "line", operator="-D[0]*(1 + x[0]^2)*D[0]", weight="1/(1 + x^2)")
    with pytest.raises(MismatchError, match="infinity"):
        certify(problem, leading(CustomBasis(["1"], "line")))


def test_the_other_solution_at_a_singular_end_gives_no_upper_bound():
    # x^(1/4) vanishes at 0 and solves the equation there, but only x^(3/4) is in the Friedrichs domain.
    basis = EndPowers(Legendre(3, (0, 1)), ("1/4", 1))
    with pytest.raises(InputError, match="singular"):
        certify(Problem(1, (0, 1), potential="-3/(16*x^2)"), leading(basis))
