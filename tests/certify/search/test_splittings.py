"""Each theorem that gives floors, alone against an independent oracle; then all of them against bad states."""

import warnings

import numpy as np
import pytest
import sympy

import exacttensor as et
from exacttensor import Problem, TreeFunction, TreeTensor
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify import certify
from exacttensor.certify.check.box import Side, box_bounds
from exacttensor.certify.check.bracketing import Potential
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.splitting import remainder, separable_part
from exacttensor.certify.search.boxes import box_witnesses
from exacttensor.certify.search.coercive import coercive_pieces
from exacttensor.certify.search.linear_forms import find_bonds
from exacttensor.certify.search.pairs import pairs_witness
from exacttensor.certify.search.shared_kinetic import Sharing
from exacttensor.certify.search.young import comparisons
from exacttensor.formulas.symbols import X
from tests.certify.states import collocation_levels, dense_operator, floors, galerkin_states, potential_at

HERMITE = Hermite(12, "3/4").orthonormal()
CIRCLE = (0, "2*pi")


def bracketed_bounds(problem, reaches, grids, value, count):
    boxes = box_witnesses(Hamiltonian.of(problem), reaches, grids, value, count)
    return [floors(box, problem, count) for box in boxes]


def shortfalls(bounds, levels):
    assert len(bounds) == len(levels)
    return levels - np.array([float(bound) for bound in bounds])


@pytest.mark.parametrize(
    ("potential", "loss"),
    [
        ("x^2 + x^4/3 + 2*y^2 + y^3/4 + y^4/5 - x*y + x/2", 0.06),
        ("x^2 + y^2 + (x - y/2)^4/5 + (x - y/2)^3/5", 0.03),
        ("x^2 + y^2 + 3*exp((x + 2*y)/4)", 0.01),
    ],
)
def test_shared_kinetic_energy_loses_little(potential, loss):
    problem = Problem(2, "line", kinetic=[1, "1/2"], potential=potential)
    levels = collocation_levels(problem, 3, 40)
    bounds = floors(Sharing.of(Hamiltonian.of(problem), [HERMITE] * 2, levels[0]).witness(), problem, 3)
    assert (shortfalls(bounds, levels) > 0).all() and levels[0] - loss < bounds[0] < levels[0] < bounds[1]


def test_sharing_needs_ends_that_extend_by_zero():
    problem = Problem(2, (0, 1), "neumann", potential="x^4 + y^4 + x*y")
    assert Sharing.of(Hamiltonian.of(problem), [DirichletLegendre(4, (0, 1))] * 2, 0.0) is None


def test_only_an_exact_power_is_taken_for_a_bond():
    def bonds(potential):
        terms = Problem(2, "line", potential=potential).terms
        return [bond.weights for bond in find_bonds([term for term in terms if len(term.factors) > 1])[0]]

    assert bonds("(2*x - 3*y)^4") == [(1, sympy.Rational(-3, 2))]
    assert bonds("(2*x - 3*y)^4 - x^2*y^2/10^30") == []


@pytest.mark.parametrize(
    ("conditions", "numbers"),
    [
        (("dirichlet", "dirichlet"), [1, 2, 3, 4, 5]),
        (("neumann", "dirichlet"), [0.5, 1.5, 2.5, 3.5, 4.5]),
        (("dirichlet", "neumann"), [0.5, 1.5, 2.5, 3.5, 4.5]),
        (("neumann", "neumann"), [0, 1, 2, 3, 4]),
        (("periodic", "periodic"), [0, 2, 2, 4, 4]),
    ],
)
def test_standing_waves_give_the_levels_of_an_empty_box(conditions, numbers):
    side = Side(sympy.S.Zero, sympy.pi, conditions)
    bounds = box_bounds(
        Hamiltonian.of(Problem(2, (0, "pi"), kinetic=[1, 2], potential=3)), [side] * 2, 16, 60
    )[:5]
    levels = np.sort(np.add.outer(np.square(numbers), 2 * np.square(numbers)), axis=None)[:5] + 3.0
    assert ((shortfalls(bounds, levels) > 0) & (shortfalls(bounds, levels) < 1e-6)).all()


@pytest.mark.parametrize(
    ("domains", "boundaries", "potential", "reaches"),
    [
        ("line", "dirichlet", "(x^2 - 2)^2 + (y - x/2)^2", [(-3, 3), (-4, 4)]),
        ([CIRCLE, "line"], ["periodic", "dirichlet"], "y^2 + 2*y*sin(x) + cos(x)", [(0, 7), (-4, 4)]),
        (["half-line", (1, 3)], "dirichlet", "x^2*y + 3*x*(y - 2)", [(0, 4), (1, 3)]),
    ],
)
def test_bracketing_is_close_below_every_level(domains, boundaries, potential, reaches):
    problem = Problem(2, domains, boundaries, potential=potential)
    levels = collocation_levels(problem, 4, 44)
    (bounds,) = bracketed_bounds(problem, reaches, [(512, 150)], levels[0], 4)
    assert ((shortfalls(bounds, levels) > 0) & (shortfalls(bounds, levels) < 0.1)).all()


def test_bracketing_holds_where_floats_barely_locate_the_ends():
    start = "10^24*sqrt(2) - 1414213562373095048801688"  # 0.7242096980785697, by cancellation
    problem = Problem(2, (start, f"{start} + 1"), potential="1000*(x - 1.2)^2 + 1000*(y - 1.2)^2 + x*y")
    levels = collocation_levels(problem.replace(domain=(0.7242096980785697, 1.7242096980785697)), 2, 30)
    (bounds,) = bracketed_bounds(problem, [(-9, 9)] * 2, [(256, 100)], levels[0], 2)
    assert (shortfalls(bounds, levels) > 0).all()


def test_bracketing_is_silent_where_the_potential_leaves_float64():
    problem = Problem(2, (-9, 9), kinetic="1e-30", potential="exp(39*(x + y))")
    with warnings.catch_warnings(action="error"):
        (bounds,) = bracketed_bounds(problem, [(-9, 9)] * 2, [(64, 20)], 2.0, 1)
    assert bounds[0] < 1e-30


@pytest.mark.parametrize(
    "coupling",
    [
        "(1e5*acos(1 - 1e-10) - 1/2)*x*y",  # 0.91, which sympy takes for negative
        "(1e5*acos(1 - 1e-10) - 1/2)*x*y*z",
        "sqrt(2)*x*y*z^2 - abs(x)*sin(y) + (x - z/2)^4/9",
        "x^2*y - y*z^2*cos(x) + (1 if x > 1/3 else -2)*z",
    ],
)
def test_each_separable_potential_lies_below_the_coupled_one_at_every_point(coupling):
    problem = Problem(3, "line", potential=f"x^6 + y^6 + z^6 + y + {coupling}")
    points = np.random.default_rng(0).standard_normal((3, 2000)) * np.geomspace(0.1, 10, 2000)
    operator = Hamiltonian.of(problem)
    coercive = [separable_part(remainder(operator, p)) for p in [coercive_pieces(operator)] if p]
    for below in [*(below for _, below in comparisons(operator, [HERMITE] * 3)), *coercive]:
        if any(line.operator.kinetic != 1 for line in below.parts):
            continue  # the zero-point bound has paid for a higher potential
        own = (sympy.lambdify(X, line.operator.potential) for line in below.parts)
        heights = float(below.constant) + sum(f(x) for f, x in zip(own, points, strict=True))
        assert (heights <= potential_at(problem, points) + 1e-5 * (1 + abs(heights))).all()


def test_the_bound_outside_a_box_sees_a_narrow_far_well_and_an_endless_valley():
    def least(potential):
        return Potential(Hamiltonian.of(Problem(2, "line", potential=potential))).least_outside(
            [(-4, 4)] * 2, 3, 9
        )[0]

    assert 7 < least("x^2 + y^2") <= 16
    assert least("x^2 + y^2 - 1e7*exp(-1e6*(x - 700)^2 - 1e6*(y + 900)^2)") <= 700**2 + 900**2 - 1e7
    assert least("(y - x^2)^2 + 20/(1 + x^2)") <= 0


def test_overlapping_pairs_prove_a_gap_for_rotors():
    potential = "sum(sin(x[i]) - 2*cos(x[i]) for i in range(3)) - cos(x[0] - x[1])/2 + sin(x[1])*cos(x[2])"
    problem = Problem(3, CIRCLE, "periodic", potential=potential)
    levels = collocation_levels(problem, 3, 17)
    bounds = floors(
        pairs_witness(Hamiltonian.of(problem), [Fourier(11, CIRCLE).orthonormal()] * 3, 3), problem, 3
    )
    assert (shortfalls(bounds, levels) > 0).all() and levels[0] - 0.1 < bounds[0] < levels[0] < bounds[1]


def test_the_zero_point_energy_closes_the_valleys_of_x2y2():
    problem = Problem(2, "line", potential="x^2*y^2")
    certificate = certify(problem, galerkin_states(problem, [Hermite(16).orthonormal()] * 2, 1))
    assert 1.09 < certificate.lower_bounds[0] < 1.10822 and certificate.is_eigenvalue == (True,)


def test_more_states_are_found_to_reach_past_a_cluster():
    problem = Problem.from_file("examples/quartic-2d.toml")
    certificate = certify(problem, galerkin_states(problem, [Hermite(16, "0.6").orthonormal()] * 2, 2))
    assert 6.46289 < certificate.lower_bounds[1] < 6.4629059998638 and certificate.reasons == (None, None)


def test_an_excited_state_offered_as_the_ground_state_is_exposed():
    problem = Problem(2, "line", potential="(x^2 - 2)^2 + (y - x/2)^2")
    bases = [HERMITE] * 2
    odd = np.linalg.eigh(dense_operator(problem, bases, FLOAT64)[1])[1][:, 1].reshape(12, 12)
    certificate = certify(problem, TreeFunction(TreeTensor.from_dense(odd), bases))
    ground, excited = collocation_levels(problem, 2, 44)
    assert ground - 0.2 < certificate.lower_bounds[0] < ground < excited < certificate.upper_bounds[0]


def test_a_state_in_the_wrong_well_is_exposed():
    problem = Problem(2, "line", potential="(x^2 - 9)^2 + x + (y - x/8)^2")
    state = galerkin_states(problem, [Hermite(8, "2/5", 3).orthonormal(), Hermite(8)], 1)
    certificate, (ground,) = certify(problem, state), collocation_levels(problem, 1, 64)
    assert ground - 1 < certificate.lower_bounds[0] < ground < certificate.upper_bounds[0] - 5
    assert "no gap" in certificate.reasons[0]


def test_a_rough_bound_keeps_its_reason_in_a_file(tmp_path):
    chain = "sum(x[i]^2 + x[i]^4/11 for i in range(d)) + sum(x[i]*x[i+1] for i in range(d-1))/7"
    et.solve(Problem(6, "line", potential=chain), states=2, size=7, rank=6).save(tmp_path / "result.npz")
    result = et.load(tmp_path / "result.npz")
    assert result.certificate.widths[0] < 1e-4 < result.certificate.widths[1] < 0.1
    assert any(note.startswith("Only a rough lower bound: no gap") for note in result.notes)
    assert et.verify(result)


def test_a_far_well_keeps_its_digits_although_its_expanded_square_cancels():
    def width(centre):
        problem = Problem(2, "line", potential=f"((x - {centre})^2 - 1)^2 + (y - (x - {centre})^2/2)^2")
        return certify(problem, TreeFunction(state, [Hermite(12, "3/4", centre), HERMITE])).widths[0]

    state = galerkin_states(
        Problem(2, "line", potential="(x^2 - 1)^2 + (y - x^2/2)^2"), [HERMITE] * 2, 1
    ).tensor
    assert width(10**4) < 2 * width(0) < 0.01
