"""Solves of problems that are not of Schrödinger form, against dense matrices and closed forms."""

import pickle
from functools import reduce

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import jv, yv

import exacttensor as et
from exacttensor.errors import InputError, ProblemError, UnboundedError

SX, SZ = np.array([[0.0, 1], [1, 0]]), np.diag([1.0, -1])


def levels(problem, count, **options):
    result = et.solve(problem, states=count, progress=False, **options)
    assert result.converged
    return np.array(result.eigenvalues, float), result


def dense_levels(terms, sizes, count):
    def whole(factors):
        return reduce(np.kron, [factors.get(j, np.eye(size)) for j, size in enumerate(sizes)])

    return np.linalg.eigvalsh(sum(c * whole(factors) for c, factors in terms))[:count]


@pytest.mark.parametrize("dimension", [2, 4])
def test_a_kinetic_matrix_gives_its_normal_modes_between_the_bounds(dimension):
    rng = np.random.default_rng(dimension)
    root, forces = rng.normal(size=(dimension,) * 2) / 3, rng.uniform(1, 2, dimension).round(2)
    kinetic = (np.eye(dimension) + root @ root.T).round(2)
    problem = et.Problem(
        dimension,
        "line",
        operator="-sum(K[i][j]*D[i]*D[j] for i in range(d) for j in range(d))",
        potential="sum(a[i]*(x[i] - 500*i)^2 for i in range(d))",
        constants={"K": kinetic, "a": forces},
    )
    modes = np.sqrt(np.sort(np.linalg.eigvals(kinetic * forces).real))
    exact = modes.sum() + 2 * np.array([0, *modes[:2]])
    found, result = levels(problem, 3, tol=1e-11)
    assert (np.array(result.lower_bounds) - 1e-13 <= exact).all()
    assert (exact - 1e-13 <= found).all()
    np.testing.assert_allclose(result.lower_bounds, found, rtol=1e-8)


def test_a_coriolis_term_splits_the_levels_by_angular_momentum():
    operator = "-D[0]^2 - D[1]^2 - 0.1*(x[0]*D[1] - x[1]*D[0])^2"
    found, result = levels(et.Problem(2, "line", operator=operator, potential="x^2 + y^2"), 6)
    np.testing.assert_allclose(found, [2, 4.1, 4.1, 6, 6.4, 6.4], rtol=1e-13)
    assert "kinetic matrix is not constant" in result.certificate.reasons[0]
    assert result.observe("x[0]").is_degenerate


def test_a_ring_in_polar_coordinates_has_the_zeros_of_bessel_functions():
    keys = {"operator": "-D[0]*x[0]*D[0] - D[1]^2/x[0]", "weight": "x[0]"}
    problem = et.Problem(2, [(1, 2), (0, "2*pi")], ["dirichlet", "periodic"], **keys)
    zeros = [
        brentq(lambda k, m=m: jv(m, k) * yv(m, 2 * k) - jv(m, 2 * k) * yv(m, k), 2, 4) for m in (0, 1, 1)
    ]
    found, result = levels(problem, 3)
    np.testing.assert_allclose(found, np.square(zeros), rtol=1e-11)
    np.testing.assert_allclose(result.matrix("1"), np.eye(3), atol=1e-12)
    laplacian = "-1/x[0]*D[0]*x[0]*D[0] - D[1]^2/x[0]^2"
    np.testing.assert_allclose(result.matrix(laplacian), np.diag(found), atol=1e-9)
    assert result.density(0).integral("x") == pytest.approx(1)
    assert et.verify(pickle.loads(pickle.dumps(result)))
    assert levels(problem, 3, start=result, digits=20)[0] == pytest.approx(found, rel=1e-13)


def test_the_ising_chain_has_its_published_level():
    operator = "-sum(sz[i]*sz[i+1] for i in range(d - 1)) - sum(sx[i] for i in range(d))"
    assert levels(et.Problem(10, "levels(2)", operator=operator), 1)[0] == pytest.approx(
        -12.3814899996547, abs=1e-12
    )


@pytest.mark.parametrize("count", [1, 5])
def test_a_chain_that_conserves_its_magnetisation_misses_no_sector(count):
    bond = "sx[i]*sx[i+1] - sx[i]*sz[i]*sx[i+1]*sz[i+1] + sz[i]*sz[i+1]"
    problem = et.Problem(
        8, "levels(2)", operator=f"sum({bond} for i in range(d - 1)) + 1.5*sum(sz[i] for i in range(d))"
    )
    terms = [(c, {i: m, i + 1: m}) for c, m in ((1, SX), (-1, SX @ SZ), (1, SZ)) for i in range(7)]
    terms += [(1.5, {i: SZ}) for i in range(8)]
    np.testing.assert_allclose(levels(problem, count)[0], dense_levels(terms, [2] * 8, count), atol=1e-11)


@pytest.mark.parametrize("coupling", [0.5, 2])
def test_a_spin_coupled_to_oscillators_matches_a_dense_solve(coupling):
    problem = et.Problem(
        3,
        ["levels(2)", "line", "line"],
        operator=f"0.6*sx[0] + 0.1*sz[0] - (D[1]^2 + 2*D[2]^2)/2 + sz[0]*({coupling}*x[1] + 0.4*x[2])",
        potential="x[1]^2/2 + x[2]^2",
    )
    lowering, energy = np.diag(np.sqrt(np.arange(1, 26) / 2), 1), np.diag(np.arange(26) + 0.5)
    position, few = lowering + lowering.T, np.s_[:9, :9]
    terms = [(0.6, {0: SX}), (0.1, {0: SZ}), (1, {1: energy}), (2, {2: energy[few]})]
    terms += [(coupling, {0: SZ, 1: position}), (0.4, {0: SZ, 2: position[few]})]
    found, result = levels(problem, 3)
    np.testing.assert_allclose(found, dense_levels(terms, [2, 26, 9], 3), atol=1e-11)
    assert result.plot_states(1).get_lines()
    assert result.density(0)([[0], [1]]) @ [1, -1] == pytest.approx(result.matrix("sz[0]")[0, 0])


def test_a_far_well_on_another_surface_is_found():
    operator = "-D[1]^2 + outer(0, 0, 0)*x[1]^2 + outer(0, 1, 1)*(25*(x[1] - 12)^2 - 4.5)"
    found, _ = levels(et.Problem(2, ["levels(2)", "line"], operator=operator), 2)
    np.testing.assert_allclose(found, [0.5, 1], atol=1e-12)


def test_what_a_general_problem_cannot_have_is_refused():
    spins = et.Problem(2, "levels(2)", operator="sx[0]*sx[1]")
    with pytest.raises(InputError, match="only 4 states"):
        et.solve(spins, states=5)
    with pytest.raises(ProblemError, match="Schrödinger form"):
        et.solve(spins, "tnn")
    disc = {"operator": "-D[0]*x[0]*D[0] - D[1]^2/x[0]", "weight": "x[0]"}
    with pytest.raises(ProblemError, match="each m apart"):
        et.solve(et.Problem(2, [(0, 1), (0, "2*pi")], ["dirichlet", "periodic"], **disc))
    with pytest.raises(UnboundedError, match=r"along x\[1\]"):
        et.solve(et.Problem(2, ["levels(2)", "line"], operator="sx[0] - D[1]^2 + sz[0]*x[1]^4"))
