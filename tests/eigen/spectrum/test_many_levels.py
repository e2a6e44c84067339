"""Many levels and metastable ones, against normal modes, dense matrices and published values."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.families.hermite import Hermite
from exacttensor.eigen.spectrum.contraction import ChainContraction
from exacttensor.errors import ToleranceWarning
from exacttensor.operators.discrete import discretise
from exacttensor.operators.tree_contraction import Contraction
from tests.eigen.test_coupled import HENON_HEILES, chain, normal_modes, quadratic

# The quartic force field of water in cm⁻¹, as tabulated in zhangqi94/VibrationalSystem.
WATER = et.Problem(
    3,
    "line",
    kinetic="w[i]/2",
    constants={"w": [1639.13, 3799.52, 3899.80]},
    potential="""sum(w[i]/2*x[i]^2 for i in range(d))
        - 58.7*x[0]^3 - 46.4*x[0]^2*x[1] + 60.2*x[0]*x[1]^2 - 301.3*x[1]^3 + 116.5*x[0]*x[2]^2 - 906.7*x[1]*x[2]^2
        - 4.3*x[0]^4 + 7.8*x[0]^3*x[1] + 3.3*x[0]^2*x[1]^2 - 2.6*x[0]^2*x[2]^2 - 14*x[0]*x[1]^3 + 31*x[1]^4
        + 192.7*x[1]^2*x[2]^2 - 45.8*x[0]*x[1]*x[2]^2 + 32.3*x[2]^4""",
    metastable=True,
)
WATER_LEVELS = 4635.1104 + np.array([0, 1606.7046, 3179.5777, 3685.7230, 3781.5931])


def test_the_messages_on_two_chains_are_the_general_ones():
    problem = et.Problem(5, "line", potential="sum(x[i]^4 + x[i]*x[(i+2)%d]^2*x[(i+1)%d] for i in range(d))")
    tree, rng = et.DimensionTree.from_nested([[[0, 1], 2], [4, 3]]), np.random.default_rng(0)
    operator = discretise(problem.operator(tree), [Hermite(4)] * 5, FLOAT64)
    cores = et.TreeTensor.random([4] * 5, 3, tree, seed=1, outputs=2).arrays
    top = np.stack([np.diag(rng.normal(size=2)), np.diag(rng.normal(size=2))])
    messages = []
    for rule in (Contraction(operator), ChainContraction(operator)):
        up = rule.upward(cores, rescale=False)[0]
        messages.append([*up, *rule.downward(cores, up, [0] * len(cores), top)])
    for general, special in zip(*messages, strict=True):
        assert np.allclose(general, special, rtol=0, atol=1e-12 * np.abs(general).max())


@pytest.mark.parametrize("seed", range(3))
def test_no_level_is_skipped_and_the_error_is_within_its_estimate(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(5, 5))
    form = [chain(6, 0.45), np.round(root @ root.T / 8 + np.diag([1, 1, 2, 4, 9]), 2), chain(3, 0.6)][seed]
    result = et.solve(quadratic(form), states=16, atol=1e-4, lower=False)
    errors = result.eigenvalues - normal_modes(form, count=16)
    assert result.converged and errors.min() > -1e-12 and errors.max() < min(2 * result.error, 1e-4)
    assert np.allclose(result.function.inner(result.function), np.eye(16), atol=1e-12)


def test_a_bond_between_the_far_ends_of_the_two_chains_is_felt():
    """Neither chain holds a function that the bond leads to. The oracle is the other sweep, for one state."""
    sites = "sum((0.6 + 0.3*cos(2*i))*x[i]^4 for i in range(d))"
    bonds = "sum(0.4*sin(1.7*i + 1)^3*x[i]*x[i+1] for i in range(d-1)) + 0.06*x[0]*x[d-1]"
    ring = et.Problem(20, "line", potential=f"{sites} + {bonds}")
    ground = et.solve(ring, tol=1e-8, lower=False).eigenvalues[0]
    assert et.solve(ring, states=8, tol=1e-6, lower=False).eigenvalues[0] == pytest.approx(ground, rel=1e-6)


def test_a_soft_variable_that_nothing_couples_supplies_every_level():
    form = np.array([[1e-4, 0, 0], [0, 1, 0.3], [0, 0.3, 1]])
    result = et.solve(quadratic(form), states=25, atol=1e-6, lower=False)
    assert result.eigenvalues == pytest.approx(normal_modes(form, count=25), abs=1e-6)


def test_an_executor_gives_the_same_levels():
    problem, options = quadratic(chain(3)), {"states": 10, "atol": 1e-6, "lower": False}
    with ThreadPoolExecutor(2) as executor:
        spread = et.solve(problem, executor=executor, **options)
    assert spread.eigenvalues == pytest.approx(et.solve(problem, **options).eigenvalues, abs=1e-10)


def test_water_finds_its_own_bases(tmp_path):
    result = et.solve(WATER, states=5, atol=2e-4)
    assert result.converged and result.eigenvalues == pytest.approx(WATER_LEVELS, abs=3e-4)
    assert "E − E₀" in str(result) and "3685.72" in str(result) and not result.false_levels
    result.save(tmp_path / "water.npz")
    assert et.verify(tmp_path / "water.npz").verified


@pytest.mark.parametrize(("size", "false"), [(40, 4635 + 6215), (50, 203.86)])
def test_a_forced_size_names_its_false_levels_and_leaves_them_out(size, false, tmp_path):
    result = et.solve(WATER, states=5, size=size, atol=1e-3)
    assert result.eigenvalues == pytest.approx(WATER_LEVELS, abs=2e-3)
    assert result.false_levels[0] == pytest.approx(false, rel=2e-3) and "past the barrier" in str(result)
    result.save(tmp_path / "water.npz")
    assert et.load(tmp_path / "water.npz").false_levels == result.false_levels


def test_a_search_that_has_no_wall_says_when_it_has_collapsed():
    problem = et.Problem(2, "line", kinetic=0.5, potential=HENON_HEILES.replace("80", "8"))
    with pytest.warns(ToleranceWarning, match="are false"):
        assert not et.solve(problem, size=40, rank=20, states=2, lower=False).converged


def test_levels_near_the_barrier_are_not_called_converged():
    """The barrier lies at 10/3, between the second level and the third."""
    problem = et.Problem(2, "line", kinetic=0.5, potential=HENON_HEILES.replace("80", "20"))
    with pytest.warns(ToleranceWarning, match="reach the barrier"):
        result = et.solve(problem, states=6, metastable=True, atol=1e-6)
    assert result.eigenvalues[0] == pytest.approx(1 - 1 / 180, abs=1e-3)
