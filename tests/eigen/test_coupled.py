"""Sweeps, against normal modes, dense matrices and published values."""

from functools import reduce
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exacttensor as et
from exacttensor.eigen import coupled
from exacttensor.eigen.start import states as starts
from exacttensor.errors import InputError, ToleranceWarning, UnboundedError

EXAMPLES = Path(__file__).parents[2] / "examples"
HENON_HEILES = "(x[0]^2 + x[1]^2)/2 + (x[0]*x[1]^2 - x[0]^3/3)/sqrt(80)"


def quadratic(form, kinetic=1, centre=None):
    shifted = [f"(x[{j}] - ({0 if centre is None else centre[j]}))" for j in range(len(form))]
    terms = [f"({form[i, j]:.4f})*{shifted[i]}*{shifted[j]}" for i, j in zip(*np.nonzero(form), strict=True)]
    return et.Problem(len(form), "line", kinetic=kinetic, potential=" + ".join(terms))


def normal_modes(form, kinetic=1, count=1):
    roots = np.sqrt(np.broadcast_to(kinetic, len(form)))
    frequencies = np.sqrt(np.linalg.eigvalsh(roots[:, None] * form * roots))
    levels = [frequencies.sum()]
    for frequency in frequencies:
        levels = sorted(level + 2 * frequency * n for level in levels for n in range(count))[:count]
    return np.array(levels)


def chain(dimension, coupling=0.3):
    return np.eye(dimension) - coupling * (np.eye(dimension, k=1) + np.eye(dimension, k=-1))


def assert_within_tolerance(result, levels):
    assert result.converged
    errors = np.array(result.eigenvalues) - levels
    assert (errors > -1e-14 * levels).all() and (errors <= (result.tolerance + 2e-15) * levels).all()


@settings(max_examples=12)
@given(
    st.integers(0, 10**6),
    st.integers(2, 4),
    st.sampled_from([None, "balanced", "tucker"]),
    st.sampled_from([1, 1, 4]),
    st.sampled_from([1e-4, 1e-7, 1e-10]),
)
def test_the_true_error_is_within_the_tolerance(seed, dimension, tree, states, tol):
    generator = np.random.default_rng(seed)
    root = generator.normal(size=(dimension, dimension))
    form = np.round(root @ root.T / dimension + np.eye(dimension), 2)
    kinetic = np.round(generator.uniform(0.5, 2, dimension), 1)
    problem = quadratic(form, kinetic.tolist(), generator.integers(-3, 4, dimension))
    result = et.solve(problem, tol=tol, tree=tree, states=states, seed=seed, lower=False)
    assert_within_tolerance(result, normal_modes(form, kinetic, states))


@pytest.mark.parametrize("tree", ["linear", "balanced"])
def test_a_coupling_across_the_whole_tree(tree):
    form = np.eye(8)
    form[0, 7] = form[7, 0] = 0.4
    assert_within_tolerance(et.solve(quadratic(form), tree=tree, lower=False), normal_modes(form))


def test_a_far_and_narrow_valley():
    form = np.array([[101, -100], [-100, 101]])
    result = et.solve(quadratic(form, centre=[10**6, 10**6 - 3]), tol=1e-11, lower=False)
    assert_within_tolerance(result, normal_modes(form))
    assert max(result.sizes) < 80 and abs(result.states[0]([[1e6, 1e6 - 3]])[0]) > 1


def test_an_even_state_of_two_quanta_is_not_missed_among_odd_ones():
    form = chain(5, 0.5)
    assert_within_tolerance(
        et.solve(quadratic(form), states=4, tol=1e-5, lower=False), normal_modes(form, count=4)
    )


def test_a_shuffled_chain_is_put_in_order():
    order = np.random.default_rng(0).permutation(12)
    result = et.solve(quadratic(chain(12)[np.ix_(order, order)]), tol=1e-8, lower=False)
    tree = result.function.tree
    assert set(np.abs(np.diff(order[list(tree.variables(tree.root))]))) == {1}
    assert_within_tolerance(result, normal_modes(chain(12)))


@pytest.mark.parametrize(
    ("name", "level"), [("chain-32", 15.248626549916347623), ("coupled-oscillator-64", 121.62094767479976011)]
)
def test_long_examples(name, level):
    assert_within_tolerance(et.solve(EXAMPLES / f"{name}.toml", tol=1e-10, lower=False), np.array([level]))


def test_a_degenerate_pair():
    result = et.solve(EXAMPLES / "quartic-2d.toml", states=3, lower=False)
    assert result.eigenvalues == pytest.approx(
        [2.9520500919628742871, *[6.4629059998638721377] * 2], rel=1e-13
    )
    assert result.multiplicities == (1, 2, 2)
    assert np.allclose(result.function.inner(result.function), np.eye(3), atol=1e-13)


@pytest.mark.parametrize(
    ("name", "digits", "level", "width"),
    [
        ("quartic-2d", 33, "2.952050091962874287056570387045522", 1e-30),
        ("weak-chain-8", 25, "7.9956156852934394488195928361043123714643", 1e-20),
    ],
)
def test_enclosures_beyond_float64(name, digits, level, width):
    result = et.solve(EXAMPLES / f"{name}.toml", digits=digits)
    with mpmath.workdps(50):
        assert result.lower_bounds[0] - 1e-33 <= mpmath.mpf(level) <= result.upper_bounds[0] + 1e-33
        assert result.upper_bounds[0] - result.lower_bounds[0] <= width * result.upper_bounds[0]


def test_mixed_boundaries_and_factors_match_the_dense_matrix():
    problem = et.Problem(
        3,
        ["half-line", (0, "2*pi"), (0, 1)],
        ["dirichlet", "periodic", "neumann"],
        potential="x[0] + cos(x[1]) + exp(x[2] - x[0]) + 0.2*x[0]*abs(x[2] - 0.3)*sin(x[1])",
    )
    result = et.solve(problem, size=[7, 5, 6], states=2, lower=False)
    bases = result.function.bases

    def product(factors):
        return reduce(np.kron, [factors.get(j, np.eye(basis.size)) for j, basis in enumerate(bases)])

    dense = sum(product({j: basis.stiffness().rounded()}) for j, basis in enumerate(bases))
    for coefficient, factors in problem.terms:
        dense += float(coefficient) * product({j: bases[j].matrix(f).rounded() for j, f in factors})
    assert result.sizes == (7, 5, 6) and not result.budget.basis.counted
    assert result.eigenvalues == pytest.approx(np.linalg.eigvalsh(dense)[:2], rel=1e-12)


def test_an_exponential_of_a_sum_is_a_product():
    joint, split = (et.Problem(2, (0, 1), potential=v) for v in ("exp(x[0] + x[1])", "exp(x[0])*exp(x[1])"))
    level = et.solve(joint, lower=False).eigenvalues[0]
    first_order = 2 * np.pi**2 + (4 * np.pi**2 * (np.e - 1) / (1 + 4 * np.pi**2)) ** 2
    assert level == et.solve(split, lower=False).eigenvalues[0] and first_order - 0.05 < level < first_order


def test_a_higher_rank_is_never_higher_and_the_budget_tells_by_how_much():
    problem, level = quadratic(chain(6)), normal_modes(chain(6))[0]
    results = [et.solve(problem, size=10, rank=rank, lower=False) for rank in (1, 2, 3, 5, 8)]
    assert [result.rank for result in results] == [1, 2, 3, 5, 8]
    assert (np.diff([result.eigenvalues[0] for result in results]) < 0).all()
    for result in results:
        assert result.converged and 0.1 < result.budget.rank.error / (result.eigenvalues[0] - level) < 30


def test_too_small_a_rank_for_the_states_is_refused():
    with pytest.raises(InputError, match="too small to hold 3 states"):
        et.solve(quadratic(chain(4)), rank=1, states=3)


def test_an_unbounded_operator_needs_a_size():
    problem = et.Problem(2, "line", kinetic=0.5, potential=HENON_HEILES)
    with pytest.raises(UnboundedError, match=r"box.*size"):
        et.solve(problem)
    result = et.solve(problem, size=20, states=4)
    assert result.eigenvalues == pytest.approx(
        [0.99859477260462, *[1.99007676008316] * 2, 2.95624298898781], abs=1e-11
    )
    assert result.metastable and result.lower_bounds == (None,) * 4 and "not proved lowest" in repr(result)


def test_a_force_field():
    path = EXAMPLES.parents[1] / "shared/problems/acetonitrile.toml"
    if not path.exists():
        pytest.skip("the force field of acetonitrile is not part of the project")
    assert et.solve(path, size=12, tol=5e-8, lower=False).eigenvalues[0] == pytest.approx(9837.4067, abs=1e-3)


def test_ctrl_c_keeps_the_state_and_a_solve_continues_from_it(monkeypatch, tmp_path):
    problem, level = quadratic(chain(6)), normal_modes(chain(6))
    step = coupled.CoupledStates.improve

    def interrupted(states, target):
        if states.sweeps:
            raise KeyboardInterrupt
        return step(states, target)

    with monkeypatch.context() as patch, pytest.warns(ToleranceWarning, match="interrupted"):
        patch.setattr(coupled.CoupledStates, "improve", interrupted)
        first = et.solve(problem)
    assert first.interrupted and not first.converged and 0 < first.eigenvalues[0] - level[0] < 1e-2
    first.save(tmp_path / "first.npz")
    second = et.solve(problem, start=tmp_path / "first.npz", lower=False)
    assert second.history[0].loss - level[0] < (first.eigenvalues[0] - level[0]) / 100
    assert_within_tolerance(second, level)


def test_one_seed_gives_one_result_and_the_start_is_unchanged():
    problem = quadratic(chain(4))
    start = et.solve(problem, tol=1e-3, lower=False)
    before = [core.copy() for core in start.function.tensor.cores]
    first, second = (
        et.solve(problem, start=start, seed=5, lower=False).function.tensor.cores for _ in range(2)
    )
    assert all(map(np.array_equal, first, second))
    assert all(map(np.array_equal, before, start.function.tensor.cores))


@pytest.mark.parametrize("depth", [2, 10])
def test_the_lowest_of_several_deep_minima_is_found(depth):
    """Alone, x would sit on the left and y on the right; coupled, both are best on the right."""
    potential = f"{depth}*((x[0]^2 - 4)^2 + (x[1]^2 - 4)^2) - 0.8*x[0]*x[1] + 0.5*x[0] - 0.7*x[1]"
    result = et.solve(et.Problem(2, "line", potential=potential), tol=1e-8, lower=False)
    quadrant = et.solve(et.Problem(2, (0, 5), potential=potential), tol=1e-8, lower=False)
    assert result.eigenvalues[0] == pytest.approx(quadrant.eigenvalues[0], rel=1e-5)


def test_a_second_minimum_that_only_the_coupling_makes_holds_the_second_state():
    """The minima near ±(√10, √10) differ by the tilt alone, far less than a quantum in either."""
    problem = et.Problem(2, "line", potential="x[0]^4 + x[1]^4 - 40*x[0]*x[1] + 0.2*x[0]")
    lower, upper = et.solve(problem, states=2, tol=1e-7, lower=False).eigenvalues
    assert upper - lower == pytest.approx(0.4 * np.sqrt(10), rel=0.03)


def test_a_pass_that_symmetry_blinds_is_no_convergence(monkeypatch):
    """From constants, the first pass over these rotors gains exactly nothing. The oracle is in plane waves."""
    monkeypatch.setattr(starts, "_gaussian", lambda basis, mean, width: np.eye(basis.size, 1))
    problem = et.Problem(3, (0, "2*pi"), "periodic", potential="-0.2*cos(x[0] - x[1]) - 0.2*cos(x[1] - x[2])")
    first, last = np.meshgrid(np.arange(-7, 8), np.arange(-7, 8))
    hop = np.eye(15, k=1) + np.eye(15, k=-1)
    kinetic = np.diag((first**2 + last**2 + (first + last) ** 2).ravel())
    level = np.linalg.eigvalsh(kinetic - 0.1 * (np.kron(hop, np.eye(15)) + np.kron(np.eye(15), hop)))[0]
    assert et.solve(problem, lower=False).eigenvalues[0] == pytest.approx(level, abs=1e-11)


def test_creeping_sweeps_do_not_pass_for_converged():
    form = np.eye(2) + 1e6 * np.array([[1, -1], [-1, 1]])
    result = et.solve(quadratic(form), tol=4e-3, lower=False)
    assert_within_tolerance(result, normal_modes(form))
    assert result.budget.total > result.eigenvalues[0] - normal_modes(form)[0]


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("adapt.policy.CHEAP", 1e3, "far too long"), ("eigen.sweeps.local_problem.MAX_ENTRIES", 2000, "a core")],
)
def test_a_search_past_its_means_ends_with_its_last_state(monkeypatch, limit, value, cause):
    monkeypatch.setattr(f"exacttensor.{limit}", value)
    form = chain(3, 0.7071)
    with pytest.warns(ToleranceWarning, match=cause):
        result = et.solve(quadratic(form), tol=1e-10, lower=False)
    assert not result.converged and result.upper_bounds[0] > normal_modes(form)[0]


def test_several_states_settle_at_a_fixed_rank():
    form = np.diag([4.0, 4, 4, 4, 1, 1.1, 1.2]) + 0.1 * (1 - np.eye(7))
    result = et.solve(quadratic(form), size=6, rank=5, states=4, tol=1e-7, lower=False)
    assert result.converged and result.rank == 5
    assert 0 < max(result.eigenvalues - normal_modes(form, count=4)) < result.budget.rank.error < 0.1


def test_a_float_state_is_relaxed_as_far_as_the_digits_ask():
    result = et.solve(EXAMPLES / "quartic-2d.toml", digits=30)
    assert result.upper_bounds[0] - result.lower_bounds[0] < 1e-28
