from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import arb
from hypothesis import given
from hypothesis import strategies as st

from exacttensor import CPFunction, CPTensor, DimensionTree, Problem, TreeFunction, TreeTensor
from exacttensor.arithmetic import RATIONALS, Balls, floating
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify.check import tree_forms
from exacttensor.certify.prove import certify
from exacttensor.certify.ritz import rayleigh_ritz
from exacttensor.errors import InputError, SingularError
from exacttensor.operators.discrete import discretise
from tests.certify.states import exact_pencil, single

BOX = Problem(
    4,
    (-1, 2),
    kinetic="1 + i",
    potential="x[0]^4 - 7 + x[0]*x[1]*x[3]/3 - 50*x[1]^2*x[2] + x[2]*x[3] + x[0]*x[3]",
)
BASES = [DirichletLegendre(size, (-1, 2)) for size in (3, 2, 3, 3)]
TREES = [
    DimensionTree.linear(4),
    DimensionTree.balanced(4, [2, 0, 3, 1]),
    DimensionTree.tucker(4),
    DimensionTree.from_nested([3, [0, 1, 2]]),
]


def holds(ball, exact):
    with Balls(200).context():
        return ball.contains(arb(exact))


@given(st.sampled_from(TREES), st.integers(0, 999), st.integers(1, 3), st.integers(2, 5), st.booleans())
def test_tree_forms_enclose_the_rational_forms_even_with_few_limbs(tree, seed, outputs, count, sparse):
    tensor = TreeTensor.random([3, 2, 3, 3], 3, tree, seed=seed, outputs=outputs)
    rng = np.random.default_rng(seed)
    tensor = tensor.with_cores([core * 10.0 ** rng.integers(-3, 4, core.shape[-1]) for core in tensor.cores])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_forms, "_ONE_PRODUCT", 0 if sparse else 10**9)
        forms = tree_forms.tree_forms(discretise(BOX.operator(tree), BASES, Balls(30)), tensor.cores, count)
    exact = np.stack(exact_pencil(BOX, TreeFunction(tensor, BASES)))
    assert all(map(holds, forms.flat, exact.flat))


@pytest.mark.parametrize("arithmetic", [floating(), floating(40), floating(25, "mpmath"), RATIONALS], ids=str)
def test_the_bound_is_the_quotient_of_the_state_to_its_last_digits(arithmetic):
    factors = [np.random.default_rng(size).standard_normal((size, 3)) for size in (3, 2, 3, 3)]
    tree = TreeFunction(TreeTensor.from_factors(factors, arithmetic=arithmetic), BASES)
    for state, same in ((tree, tree), (CPFunction(CPTensor(factors, arithmetic), BASES), None)):
        same = same or TreeFunction(TreeTensor.from_factors(factors, arithmetic=RATIONALS), BASES)
        (overlap,), (energy,) = (form[0] for form in exact_pencil(BOX, same))
        certificate = certify(BOX, state, lower=False)
        assert holds(certificate.ritz_values[0], energy / overlap)
        excess = RATIONALS.scalar(certificate.upper_bounds[0]) - energy / overlap
        assert (
            0
            <= excess / abs(energy / overlap)
            < RATIONALS.scalar(Fraction(1, 10 ** (certificate.digits or 14)))
        )


def test_several_states_get_the_pencil_and_not_their_own_quotients():
    # Both functions are mostly the ground state, so both quotients are near 1, far below the second level 3.
    states = single(Hermite(4).orthonormal(), [1, 0.01], [1, -0.01])
    bounds = certify(Problem(1, "line", potential="x[0]^2"), states).upper_bounds
    assert 1 <= bounds[0] < 1 + 1e-13 and 3 <= bounds[1] < 3 + 1e-13


def test_nearly_dependent_states_get_more_guard_digits():
    states = single(Hermite(4).orthonormal(), [1, 1e-14], [1, -1e-14])
    bounds = certify(Problem(1, "line", potential="x[0]^2"), states).upper_bounds
    assert 3 <= bounds[1] < 3 + 1e-13


@pytest.mark.parametrize("columns", [([1, 2], [2, 4]), ([0],)])
def test_dependent_or_zero_states_give_no_bound(columns):
    with pytest.raises(SingularError):
        certify(Problem(1, "line", potential="x[0]^2"), single(Hermite(3).orthonormal(), *columns))


def test_anything_but_a_function_is_refused():
    with pytest.raises(InputError, match="TreeTensor"):
        certify(BOX, TreeTensor.random([3, 2, 3, 3], 2))


def chain(dimension):
    potential = "sum(x[i]^2 for i in range(d)) + 0.3 * sum(x[i]*x[i+1] for i in range(d-1))"
    return Problem(dimension, "line", potential=potential)


def test_the_ball_stays_tight_along_a_long_chain():
    # 10,000 sites are in benchmarks/certify.py; entrywise balls lose hundreds of digits already here.
    tensor = TreeTensor.random([2] * 600, 3).orthogonalised()
    ritz = rayleigh_ritz(chain(600), TreeFunction(tensor, Hermite(2).orthonormal()), 48)
    assert ritz.count == 4 and ritz.values[0].rel_accuracy_bits() >= 47


def test_a_long_chain_in_an_arbitrary_gauge_gives_the_same_value():
    tensor, basis = TreeTensor.random([2] * 150, 3), Hermite(2).orthonormal()
    raw, gauged = (
        certify(chain(150), TreeFunction(t, basis), lower=False) for t in (tensor, tensor.orthogonalised())
    )
    assert raw.ritz_values[0].rel_accuracy_bits() >= 47
    assert raw.upper_bounds[0] == pytest.approx(gauged.upper_bounds[0], rel=1e-13)


def test_a_cp_state_of_ten_thousand_variables_is_tight_and_does_not_overflow():
    problem = Problem(10_000, (0, 1))
    factor = np.array([[1e3, -1e3], [0.0, 0.0]]) * [1, 0.9999]
    state = CPFunction(CPTensor([factor] * 10_000), [DirichletLegendre(2, (0, 1))] * 10_000)
    certificate = certify(problem, state)
    assert 100_000 <= certificate.upper_bounds[0] < 100_000 * (1 + 1e-14)  # x(1 − x) has the quotient 10
    with mpmath.workdps(30):
        assert 0 <= 10_000 * mpmath.pi**2 - certificate.lower_bounds[0] < 1e-10


def test_a_core_that_is_taken_a_block_of_columns_at_a_time_gives_the_same_forms(monkeypatch):
    monkeypatch.setattr(tree_forms, "_BLOCK", 0)
    tensor = TreeTensor.random([basis.size for basis in BASES], 6, outputs=5)
    forms = tree_forms.tree_forms(discretise(BOX.operator(), BASES, Balls(30)), tensor.cores, 4)
    exact = np.stack(exact_pencil(BOX, TreeFunction(tensor, BASES)))
    assert all(map(holds, forms.flat, exact.flat))


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize(("ranks", "count"), [((1, 3), 2), ((3, 2), 4)])
def test_tree_forms_enclose_the_forms_between_two_tensors(tree, ranks, count):
    bra, ket = (TreeTensor.random([3, 2, 3, 3], rank, tree, seed=rank) for rank in ranks)
    operator = discretise(BOX.operator(tree), BASES, Balls(30))
    forms = tree_forms.tree_forms(operator, ket.cores, count, bras=bra.cores)
    both, first, second = (np.stack(exact_pencil(BOX, TreeFunction(u, BASES))) for u in (bra + ket, bra, ket))
    assert all(map(holds, forms.flat, ((both - first - second) / 2).flat))
    assert count < 4 or all(form.rad() < 1e-12 * abs(form) for form in forms.flat)
