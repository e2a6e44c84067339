"""Lower bounds beyond Schrödinger's form, for long chains, and for many distinct variables."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import jn_zeros

import exacttensor as et
from exacttensor import CPFunction, CPTensor, Problem
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.mapped import Mapped
from exacttensor.bases.families.piecewise import PiecewiseC1
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.certify import certify
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.search import chains
from exacttensor.certify.search.frobenius import frobenius_space
from exacttensor.certify.search.one_variable import enclose_levels
from exacttensor.certify.search.room import room_for_lower_states
from exacttensor.certify.witness_records import from_entries, to_entries
from tests.certify.states import floors, galerkin_states

BESSEL = jn_zeros(0, 2) ** 2
ROBIN = [brentq(lambda k: k * np.cos(k) + np.sin(k), n - 1.5, n) ** 2 for n in (np.pi, 2 * np.pi)]
UNIT, FREE_END = DirichletLegendre(16, (0, 1)), PiecewiseC1(16, (0, 1), boundary=("dirichlet", None))


@pytest.mark.parametrize(
    ("problem", "basis", "levels"),
    [
        (Problem(1, (0, 1), [["dirichlet", "robin(1)"]]), FREE_END, ROBIN),
        (Problem(1, (0, 1), operator="-D[0]*x[0]*D[0]", weight="x"), UNIT, BESSEL),
        (
            Problem(1, (1, "oo"), operator="-D[0]*x[0]^2*D[0]", weight="x^-2"),
            Mapped(UNIT, centre=1),
            [np.pi**2],
        ),
        (
            Problem(1, (0, "log(2)"), "neumann", operator="-D[0]*exp(-x[0])*D[0]", weight="exp(x)"),
            PiecewiseC1(24, (0, "log(2)"), ["7/20"]),
            [0, np.pi**2],
        ),
        (Problem(1, (0, 1), potential="-1/(4*x^2)"), UNIT, BESSEL),
        (Problem(1, (-1, 1), operator="-D[0]*(1 - x[0]^2)*D[0]"), Legendre(8), [0, 2]),
        (
            Problem(
                1, (0, 1), [["dirichlet", "neumann"]], operator="-D[0]*(1 + x[0])*D[0]", weight="1/(1 + x)"
            ),
            FREE_END,
            (np.pi * np.array([0.5, 1.5]) / np.log(2)) ** 2,
        ),
    ],
)
def test_sturm_liouville_levels_are_enclosed_tightly(problem, basis, levels):
    found = enclose_levels(Hamiltonian.of(problem).parts[0], basis, 2, 12)
    for low, level, high in zip(found.lower, levels, found.upper, strict=False):
        assert low - 1e-11 <= level <= high + 1e-11 and high - low < 1e-9


def test_a_leading_coefficient_that_jumps_gets_no_bound_from_smooth_functions():
    # The flux p·u′ is continuous, so k·cot(k/2) + 2k·cot(k/4) = 0 for λ = k².
    level = brentq(lambda k: 1 / np.tan(k / 2) + 2 / np.tan(k / 4), 3.2, 6.2) ** 2
    problem = Problem(1, (0, 1), operator="-D[0]*(1 if x[0] < 1/2 else 4)*D[0]")
    assert 0.98 * level < enclose_levels(Hamiltonian.of(problem).parts[0], UNIT, 1, 12).lower[0] <= level


def test_a_separable_sum_with_weights_is_verified():
    problem = Problem(2, (0, 1), operator="-D[0]*x[0]*D[0] - x[0]*D[1]^2", weight="x[0]")
    result = et.solve(problem, tol=1e-10)
    assert result.lower_bounds[0] - 1e-12 <= BESSEL[0] + np.pi**2 <= result.upper_bounds[0] + 1e-12
    assert result.certificate.widths[0] < 1e-9 and et.verify(result)


@pytest.mark.parametrize("quartic", [0, 0.1])
def test_a_kinetic_matrix_with_cross_terms(quartic):
    # In the variables (x ± y)/√2 this is separable, with the kinetic constants 1.4 and 0.6.
    potential = f"x^2 + y^2 + {quartic}*(x + y)^4/4"
    result = et.solve(
        Problem(2, "line", operator="-D[0]^2 - D[1]^2 - 0.8*D[0]*D[1]", potential=potential), tol=1e-9
    )
    level = (
        np.sqrt(0.6)
        + et.solve(Problem(1, "line", kinetic=1.4, potential=f"x^2 + {quartic}*x^4")).upper_bounds[0]
    )
    assert result.lower_bounds[0] - 1e-13 <= level <= result.upper_bounds[0] + 1e-13
    assert result.certificate.widths[0] < 1e-7 and et.verify(result)


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (Problem(2, ["levels(2)", "line"], operator="sz[0] - D[1]^2 + x[1]^2 + sx[0]*x[1]"), "discrete"),
        (Problem(2, (0, 1), operator="-D[0]*(1 + x[1])*D[0] - D[1]^2"), "not constant"),
    ],
)
def test_an_upper_bound_alone_comes_with_the_reason(problem, words):
    result = et.solve(problem, tol=1e-4)
    assert result.lower_bounds == (None,) and words in result.certificate.reasons[0] and et.verify(result)


@pytest.mark.parametrize("potential", ["3*sin(x)/x", "-exp(-x^2) - 2*exp(-(x - 1000)^2)"])
def test_a_removable_singularity_and_a_far_second_well_get_sharp_bounds(potential):
    result = et.solve(Problem(1, (-3, 3.5) if "sin" in potential else "line", potential=potential), tol=1e-10)
    assert result.certificate.widths[0] < 1e-8


@pytest.mark.parametrize("strength", [1, 5])
def test_a_chain_is_cut_until_its_gap_is_proved(strength):
    def solver(part, _):
        states = galerkin_states(part, [Hermite(8, "1/2").orthonormal()] * part.dimension, 1)
        return states, float(certify(part, states, lower=False).upper_bounds[0])

    bonds = f"{strength}*((x - y)^2 + (y - z)^2)/2"
    problem = Problem(3, "line", kinetic=0.5, potential=f"(x^2 + 2*y^2 + 3*z^2)/2 + {bonds}")
    stiffness = np.diag([1, 2, 3]) + strength * np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]])
    frequencies = np.sqrt(np.linalg.eigvalsh(stiffness))
    states, value = solver(problem, 0)
    witness = from_entries(to_entries(chains.chain_witness(Hamiltonian.of(problem), states, value, solver)))
    ground, excited = floors(witness, problem, 2)
    assert ground < frequencies.sum() / 2 < value < excited < frequencies.sum() / 2 + frequencies[0]


def test_similar_variables_share_a_step_potential_and_keep_their_digits():
    problem = Problem(12, "line", potential="sum((1 + i/100)*x[i]^4 for i in range(d))")
    certificate = certify(problem, CPFunction(CPTensor([np.eye(30)[:, :1]] * 12), Hermite(30, "1/2")))
    level = 1.0603620904841829 * sum((1 + i / 100) ** (1 / 3) for i in range(12))
    assert level - 1e-11 < certificate.lower_bounds[0] < level + 1e-14
    assert sum(entry.get("type") == "Mesh" for entry in to_entries(certificate.witness)) == 1


@pytest.mark.parametrize("rest", ["", " + y^2 + x*y/100"])
def test_a_missed_well_is_pointed_out(rest):
    problem = Problem(1 + bool(rest), "line", potential=f"x^2 - 200*exp(-4*(x - 12)^2){rest}")
    states = CPFunction(CPTensor([np.eye(3)[:, :1]] * problem.dimension), Hermite(3))
    (place,) = room_for_lower_states(problem, states, certify(problem, states, lower=False))
    assert abs(place[0] - 12) < 0.5


def test_a_high_centrifugal_barrier_is_enclosed_under_a_low_power():
    problem = Problem(1, "half-line", potential="2450/x^2 - 1/x")
    part = Hamiltonian.of(problem).parts[0]
    assert frobenius_space(part, PiecewiseC1(8, "half-line")).powers == (2, 0)
    result = et.solve(problem)
    assert -1e-4 - 1e-17 < result.lower_bounds[0] <= -1e-4 <= result.upper_bounds[0] and et.verify(result)


def test_a_dozen_levels_beside_a_singular_end_are_all_sharp():
    result = et.solve(Problem(1, (0, 1), operator="-D[0]*x[0]*D[0]", weight="x[0]"), states=12)
    assert max(result.certificate.widths) < 1e-12
