"""Each error term of a proof is needed: here the error that it covers is made large, and the bound must hold."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import arb
from scipy.linalg import eigh

from exacttensor import DimensionTree, Problem, TreeFunction, TreeTensor
from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.rigorous.limbs import Limbs
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.certify.check import box, pencil, tree_forms
from exacttensor.certify.check.bracketing import Box, Grid, Outside
from exacttensor.certify.check.continuum import check_continuum
from exacttensor.certify.check.convexity import convex_gap
from exacttensor.certify.check.families import Lowered
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.normal_modes import NormalModes
from exacttensor.certify.check.pieces import Power, Ridge, Young
from exacttensor.certify.check.singular_end import end_form
from exacttensor.certify.check.splitting import Separable
from exacttensor.certify.check.step_potential import Mesh, StepPotential
from exacttensor.certify.check.sturm_liouville import ClosedForm, Infimum
from exacttensor.certify.check.trial_functions import TrialFunctions, TrialSpace
from exacttensor.certify.check.witness import LevelBounds, UnprovedError
from exacttensor.certify.search.one_variable import proved
from exacttensor.formulas.symbols import X
from exacttensor.operators.discrete import Transfers, discretise
from tests.certify.states import exact_pencil, floors, part

BALLS = Balls(30)


def holds(balls, exact):
    with Balls(200).context():
        return all(ball.contains(arb(value)) for ball, value in zip(balls.flat, exact.flat, strict=True))


@pytest.mark.parametrize("tree", [DimensionTree.linear(3), DimensionTree.tucker(3)])
def test_the_error_of_a_matrix_reaches_the_root(tree):
    problem, basis = Problem(3, (0, 1), potential="x*y + 3*y*z"), DirichletLegendre(2, (0, 1))
    tensor = TreeTensor.random([2] * 3, 2, tree, seed=1)
    operator = discretise(problem.operator(tree), [basis] * 3, BALLS)
    with BALLS.context():  # wider balls that still hold the matrices, off their centres
        blurred = [stack * arb(1 + 2**-20, 2**-19) for stack in operator.matrices]
    forms = tree_forms.tree_forms(
        type(operator)(**vars(operator) | {"matrices": tuple(blurred)}), tensor.arrays, 4
    )
    assert holds(forms, np.stack(exact_pencil(problem, TreeFunction(tensor, basis))))


def test_the_error_of_a_core_reaches_the_root():
    problem, basis = Problem(2, (0, 1), potential="x*y"), DirichletLegendre(2, (0, 1))
    tensor = TreeTensor.random([2] * 2, 2, seed=1)
    with BALLS.context():
        cores = [*tensor.arrays[:-1], BALLS.array(tensor.arrays[-1]) * arb(1 + 2**-20, 2**-19)]
    forms = tree_forms.tree_forms(discretise(problem.operator(tensor.tree), [basis] * 2, BALLS), cores, 4)
    assert holds(forms, np.stack(exact_pencil(problem, TreeFunction(tensor, basis))))


def test_the_errors_of_all_children_grow_with_the_core():
    def child(error):
        return tree_forms._Message(
            Limbs.of(np.ones((1, 1, 1)), 3), np.zeros(1, int), np.array([error]), np.ones(1)
        )

    product = Transfers(np.zeros(1, int), np.zeros((1, 2), int), BALLS.array([1]))
    with BALLS.context():
        message = tree_forms._interior(
            Limbs.of(np.full((1, 1, 1), 1.5), 3), 2.25, [child(1e9), child(2e9)], product
        )
    assert np.ldexp(message.errors[0], message.exponents[0]) >= 2.25 * 3e9


@pytest.mark.parametrize("channels", [[0, 0], [1, 0]])
def test_transfers_that_are_repeated_or_out_of_order_are_not_dropped_in_silence(channels):
    ones = Limbs.of(np.ones((1, 1, 1)), 3)
    child = tree_forms._Message(ones, np.zeros(1, int), np.zeros(1), np.ones(1))
    transfers = Transfers(np.array(channels), np.zeros((2, 2), int), BALLS.array([1, 2]))
    with BALLS.context(), pytest.raises(UnprovedError, match="transfer"):
        tree_forms._interior(ones, 1.0, [child, child], transfers)


def test_the_norm_of_a_message_covers_its_error():
    message = tree_forms._rescaled(Limbs.of(np.zeros((1, 1)), 2), np.zeros(1, int), np.array([2.0**38]))
    assert message.norms[0] >= message.errors[0] * message.matrices.unit


@pytest.mark.parametrize("rough", [False, True])
@pytest.mark.parametrize(("stretch", "tilt"), [(1.1, 0), (0.9, 0), (1, 0.03), (0.85, 0.02)])
def test_poor_eigenvectors_only_widen_an_enclosure(stretch, tilt, rough, monkeypatch):
    matrix, metric = np.array([[1.0, 0.25], [0.25, 3]]), np.array([[1.0, 0.125], [0.125, 1]])
    values, vectors = eigh(matrix, metric)
    poor = vectors @ np.array([[1, tilt], [-tilt, 1]]) * stretch
    monkeypatch.setattr(
        pencil, "approximate_eigh", lambda *_: ((poor.T @ matrix @ poor).diagonal().copy(), poor)
    )
    found = pencil.eigenvalues(BALLS.array(matrix), BALLS.array(metric), BALLS, rough)
    assert all(ball.overlaps(arb(value, 1e-14)) for ball, value in zip(found, values, strict=True))


def test_the_residual_of_an_isolated_eigenvalue_is_measured_in_the_metric():
    matrix, metric = BALLS.array([[0, 0.125], [0.125, 0.625]]), BALLS.array([[1, 0], [0, 0.625]])
    values = eigh(matrix.astype(float), metric.astype(float))[0]
    with BALLS.context():
        narrowed = pencil._narrowed([arb(values[0], 0.5), arb(values[1], 1e-9)], matrix, metric, arb(0.375))
    assert narrowed[0].contains(values[0]) and narrowed[0].rad() < 0.1


def test_lehmann_takes_the_safe_end_of_every_ball():
    # For u = 0.8·u₀ + 0.6·u₁ with the levels 1 and 4, Temple's bound is exactly 1.
    with BALLS.context():
        forms = pencil.Forms(*(np.array([[arb(v)]]) for v in ("1", "[2.08 +/- 1e-9]", "[6.39 +/- 0.02]")))
        assert (
            0.9 < pencil.sharpened(LevelBounds.of([arb(0), arb(4.01, 0.01)], 2), forms, BALLS).lower[0] <= 1
        )
        assert all(pencil.coarsened(arb(bound), arb(9)) <= bound for bound in np.linspace(-1, 1, 30))


def test_the_box_bounds_the_errors_of_lapack(monkeypatch):
    operator, inverse, decompose = Hamiltonian.of(Problem(2, (0, "pi"))), np.linalg.inv, np.linalg.eigh
    sides = [box.Side(sympy.S.Zero, sympy.pi, ("dirichlet",) * 2)] * 2
    faults = (
        ("inv", lambda matrix: inverse(matrix) * 1.001),
        ("eigh", lambda matrix: (decompose(matrix)[0] + 1e-3, decompose(matrix)[1])),
        ("eigh", lambda matrix: (decompose(matrix)[0] * 1.01**2, decompose(matrix)[1] / 1.01)),
    )
    for name, faulty in faults:
        with monkeypatch.context() as patch:
            patch.setattr(np.linalg, name, faulty)
            assert -1 < box.box_bounds(operator, sides, 4, 3)[0] <= 2


def test_the_box_bounds_the_rounding_of_its_kinetic_energies(monkeypatch):
    monkeypatch.setattr(box, "_distance", lambda *_: 0.0)
    monkeypatch.setattr(box, "_projection", lambda weights, sides, numbers: 4 * np.eye(len(numbers[0])))
    monkeypatch.setattr(box, "_cell_lows", lambda *_: np.zeros((2, 2)))
    sides = [box.Side(sympy.S.Zero, sympy.pi / 2, ("dirichlet",) * 2)] * 2
    for kinetic in range(1, 12):
        assert (
            box.box_bounds(Hamiltonian.of(Problem(2, (0, "pi/2"), kinetic=[1, kinetic])), sides, 2, 9)[0]
            <= 4 + 4 * kinetic
        )


def test_no_bound_on_a_box_passes_the_first_wave_that_is_left_out():
    operator = Hamiltonian.of(Problem(2, (0, "pi"), potential="1000*x[0]"))
    assert (
        max(box.box_bounds(operator, [box.Side(sympy.S.Zero, sympy.pi, ("dirichlet",) * 2)] * 2, 8, 3)) <= 8
    )


def test_the_box_bounds_the_rounding_of_a_product():
    left, right = np.array([[1.0, 2.0**-60]]), np.ones((2, 1))
    assert box._distance(left, right, np.ones((1, 1))) >= 2.0**-60


def test_the_matrix_of_a_step_function_lies_above_the_exact_one():
    # A constant weight of 3 has the matrix 3·I.
    sides, numbers = (
        [box.Side(sympy.S.Zero, sympy.S.One, ("neumann",) * 2)] * 2,
        np.indices((3, 3)).reshape(2, -1),
    )
    assert np.linalg.eigvalsh(box._projection(np.full((6, 6), 3.0), sides, numbers) - 3 * np.eye(9))[0] >= 0


def test_cells_cover_their_exact_ranges():
    side = box.Side(sympy.Integer(1), sympy.Integer(2), ("neumann",) * 2)
    for k, (low, high) in enumerate(zip(*side.cells(22), strict=True)):
        assert Fraction(low) <= 1 + Fraction(k, 22) and 1 + Fraction(k + 1, 22) <= Fraction(high)


def test_the_least_value_on_a_cell_survives_rounding_and_the_width_of_its_factors():
    operator, points = (
        Hamiltonian.of(Problem(2, (0, 9), potential="-x*y")),
        np.linspace(1, 8, 23).astype("f4").astype(float),
    )
    lows = box._cell_lows(operator, [(points, points + 1)] * 2)
    assert (lows <= -np.outer(points + 1, points + 1)).all()
    assert box._cell_lows(operator, [(np.full(1, 1e-200),) * 2] * 2)[0, 0] < 0  # where the product underflows
    steps = "(2^60 if x < 2 else 0) - (1 if y < 2 else 0)"
    lows = box._cell_lows(Hamiltonian.of(Problem(2, (0, 9), potential=steps)), [(np.ones(1), np.ones(1))] * 2)
    assert Fraction(lows[0, 0]) <= 2**60 - 1


def riccati(p, q, order, level, length):
    """Return p·u′/u at `length` for the solution that starts as t to the power `order`."""
    from scipy.integrate import solve_ivp

    def slope(s, y):
        t = np.exp(s)
        return t * (q(t) - level - y * y / p(t))

    start = 1e-7
    return solve_ivp(slope, np.log([start, length]), [p(start) * order / start], rtol=1e-12, atol=1e-12).y[
        0, -1
    ]


@pytest.mark.parametrize(
    ("p", "q", "order", "level"),
    [
        ("1", "-3/(16*x^2)", 0.75, 0.0),
        ("1", "-1/(4*x^2)", 0.5, 9.0),
        ("1", "-1/(4*x^2) - 1/x", 0.5, 0.0),
        ("1 - x", "-1/(4*x^2)", 0.5, 0.0),
        ("x", "0", 0, 2.0),
        ("1", "-2/x", 1, 0.0),
    ],
)
def test_a_singular_end_is_credited_with_no_more_energy_than_it_has(p, q, order, level):
    problem = Problem(1, (0, "1/2"), operator=f"-D[0]*({p.replace('x', 'x[0]')})*D[0]", potential=q)
    (operator,) = Hamiltonian.of(problem).parts
    p, q = (sympy.lambdify("x", sympy.sympify(text)) for text in (p, q))
    with BALLS.context():
        form = end_form(operator, sympy.S.Zero, 1, arb(0.0625), level)
    exact = riccati(p, q, order, level, 0.0625)
    assert exact - 2 < form <= exact + 1e-7


def test_a_long_cell_at_a_singular_end_is_refused():
    # Bessel's J₀(√μ·t) has a zero in the cell, so its energy has no least value.
    with BALLS.context():
        assert end_form(part((0, 1), "-1/(4*X^2)"), sympy.S.Zero, 1, arb(0.5), 25.0) is None


def test_a_cell_that_holds_a_level_of_its_own_is_refused():
    assert Mesh(np.array([0.01, 0.02, 0.03])).at_most(part((0, 1), "0"), 11.0) is None


def test_steps_take_the_safe_end_of_each_coefficient():
    # With y = log x this is −d²/dy² + 5·y on (0, 1), whose lowest level is 12.342.
    problem = Problem(1, (1, "E"), operator="-D[0]*x[0]*D[0]", potential="5*log(x)/x", weight="1/x")
    constant = (
        problem.replace(potential=0),
        problem.replace(potential=0, weight=1),
        problem.replace(operator="-D[0]^2", potential=0),
    )
    for each in (problem, *constant):
        (operator,), basis = Hamiltonian.of(each).parts, DirichletLegendre(14, (1, "E"))
        level = eigh(operator.operator.matrix(basis).rounded(), basis.matrix(operator.weight).rounded())[0][0]
        mesh = Mesh(np.array([1.3, 1.7, 2.2]))
        assert mesh.at_most(operator, level + 1e-6) == 1 and mesh.at_least(operator, level - 1e-6) == 0


def test_a_tail_below_the_level_pays_for_its_end():
    # Hermite's equation has the levels 0, 2, 4, …, and Liouville's potential x² − 1.
    (operator,) = Hamiltonian.of(
        Problem(1, "line", operator="-D[0]*exp(-x[0]^2)*D[0]", weight="exp(-x^2)")
    ).parts
    mesh = Mesh(np.linspace(-2, 2, 201))
    assert [mesh.at_most(operator, level) for level in (1, 2.001, 3.5)] == [1, 2, None]


def test_an_attractive_robin_end_counts():
    # u = exp(−2x) has the level −4.
    (operator,) = Hamiltonian.of(Problem(1, "half-line", "robin(-2)")).parts
    mesh = Mesh(np.array([1.0, 2, 3]))
    assert mesh.at_most(operator, -4.001) == 0 and mesh.at_most(operator, -3.999) == 1
    assert not proved(Infimum(), operator, 1).lower[0].is_finite()


def test_a_shared_witness_pays_for_what_the_potential_lacks():
    lowered = Lowered(sympy.S.One, sympy.Integer(3), ClosedForm())
    assert proved(lowered, part((0, "pi"), "X"), 1).lower[0] <= 1
    assert not proved(lowered, part((0, "pi"), "X", kinetic=0.5), 1).lower[0].is_finite()


def test_a_coupling_that_barely_survives_at_infinity_moves_the_continuum():
    tail = Hamiltonian.of(Problem(2, ["line", (0, "pi")], potential="-max(exp(-x^2), 1e-7)*tanh(1000 + y)"))
    found = check_continuum(tail, Separable((Infimum(), ClosedForm())))
    assert 1 - 1e-6 < found.start <= 1 - 0.99e-7


def test_the_gap_of_convexity_is_that_of_the_softest_oscillator():
    operator = Hamiltonian.of(Problem(2, "line", kinetic=[9, 0.25], potential="x^2 + 4*y^2 + y^4"))
    assert 2 - 1e-9 < convex_gap(operator, ()) <= 2


def test_a_box_yields_to_what_lies_outside_it():
    problem = Problem(2, "line", potential="(x^2 + y^2)/100")
    witness = Box(((-4.0, -3.0), (3.0, 4.0)), Grid(4, 3), Outside(None, 0.0, 1.0))
    assert -1e-9 < floors(witness, problem, 2)[1] <= 0


@pytest.mark.parametrize("witness", [NormalModes(), Separable((ClosedForm(),) * 2)])
def test_a_term_that_is_left_over_gives_its_infimum(witness):
    problem = Problem(2, "line", potential="x^2 + y^2 - 3*cos(x)*cos(y)")
    assert -1.001 < floors(witness, problem, 1)[0] <= -1


def test_a_bounded_factor_counts_in_youngs_inequality():
    operator = Hamiltonian.of(Problem(2, ["line", (0, 3)], potential="x^2 + x*y"))
    half = sympy.S.Half
    with pytest.raises(UnprovedError, match="outweigh"):
        Young(operator.terms[0], (Power(0, 2, half, half),), half).form(operator)


def test_a_ridge_gives_up_no_more_than_its_lowest_level():
    operator, one = Hamiltonian.of(Problem(1, "line", potential="x^2")), sympy.S.One
    with BALLS.context():
        form = Ridge((0,), (one,), X**2 / 100, one, np.ones(1), ClosedForm()).form(operator)
    assert 0.0999 < -form.terms[-1].coefficient <= one / 10


def test_trial_functions_are_made_to_meet_a_neumann_condition():
    # cos(x/2) has no residual inside, and would put the lowest level, which is 0, at 1/4.
    basis = Legendre(12, (0, "pi")).orthonormal()
    vectors = basis.integrals("cos(x/2)").rounded()
    witness = TrialFunctions(TrialSpace(basis), vectors, 20, StepPotential(Mesh(np.array([1.0, 2, 3])), 0.9))
    assert proved(witness, part((0, "pi"), "0", "neumann"), 1).lower[0] <= 0
