"""`evolve` against exact motions: Gaussians, Fourier series and dense exponentials."""

import json
import pickle
from functools import reduce

import mpmath
import numpy as np
import pytest
import scipy.linalg

import exacttensor as et
from exacttensor import errors
from exacttensor.cli.app import run
from exacttensor.evolution import integrators
from exacttensor.evolution.run import Run
from tests.evolution.oracles import distance, gaussian_at, gaussian_formula, quadratic_formula, random_case

OSCILLATOR = et.Problem(1, "line", kinetic=0.5, potential="x^2/2")
PACKET = "exp(-(x - 1)^2/2)"
ISING = "-sum(sz[i]*sz[i+1] for i in range(d-1)) - sum(sx[i] for i in range(d))"


def coherent(times, exp=np.exp):
    return [exp(-0.5j * t + (exp(-1j * t) - 1) / 2) for t in times]


@pytest.mark.parametrize(
    ("dimension", "imaginary", "tree"),
    [(2, False, None), (3, False, None), (3, True, None), (4, False, "balanced"), (3, False, "tucker")],
)
def test_quadratic_problems_stay_within_the_estimate(dimension, imaginary, tree):
    matrix, widths, centres, _ = random_case(dimension, dimension)
    problem = et.Problem(dimension, "line", kinetic=0.5, potential=quadratic_formula(matrix))
    motion = et.evolve(
        problem, gaussian_formula(widths, centres), [0, 0.5, 1.5], tol=1e-3, imaginary=imaginary, tree=tree
    )
    quadratic, linear, constant = gaussian_at(matrix, widths, centres, 0, -1.5j if imaginary else 1.5)
    constant -= imaginary * np.log(widths / np.pi).sum() / 4
    assert motion.converged
    assert distance(motion.state, (quadratic, linear, constant)) <= 2 * motion.error <= 2e-3
    if not imaginary:
        assert motion.norms == pytest.approx(1, abs=1e-3)
        assert motion.energies == pytest.approx(motion.energies[0], abs=1e-3)


def test_a_coherent_state_and_its_spectrum():
    times = np.linspace(0, 60, 241)
    motion = et.evolve(OSCILLATOR, PACKET, times, observables={"position": "x", "slope": "D[0]"})
    assert motion.autocorrelation == pytest.approx(coherent(times), abs=1e-6)
    assert motion.expectations == pytest.approx(
        np.column_stack([np.cos(times), -1j * np.sin(times)]), abs=1e-6
    )
    energies, intensities = motion.spectrum()
    areas = [
        intensities[abs(energies - level - 0.5) < 0.5].sum() * np.diff(energies)[0] for level in range(3)
    ]
    assert areas == pytest.approx(np.exp(-0.5) * np.array([1, 1 / 2, 1 / 8]), abs=2e-3)
    assert motion.spectrum(energies[::50]).intensities == pytest.approx(intensities[::50])
    for draw in (motion.plot, motion.plot_errors, motion.plot_spectrum):
        assert draw().lines


def test_the_basis_follows_a_free_packet():
    motion = et.evolve(
        et.Problem(1, "line", kinetic=0.5), "exp(-x^2/2)", [4], momentum=2, observables=["x", "x^2"]
    )
    assert motion.expectations[0] == pytest.approx([8, 64 + 17 / 2], abs=1e-5)


@pytest.mark.parametrize(
    "start", ["exp(-(x^2 + y^2 - x*y)/2)", lambda p: np.exp(-(p**2).sum(1) / 2 + p.prod(1) / 2)]
)
def test_a_start_that_is_no_sum_of_products_is_fitted(start):
    # It is the ground state, since the square of its matrix [[1, -1/2], [-1/2, 1]] is that of the potential.
    problem = et.Problem(2, "line", kinetic=0.5, potential="5/8*(x^2 + y^2) - x*y")
    assert et.evolve(problem, start, [2], tol=1e-4).autocorrelation[0] == pytest.approx(np.exp(-2j), abs=1e-6)


@pytest.mark.parametrize("shift", [-10, 10])
def test_a_norm_may_leave_the_range_of_floats(shift):
    problem = OSCILLATOR.replace(potential=f"x^2/2 + {shift}")
    motion = et.evolve(problem, "1e-200*exp(-x^2/2)", [0, 500], imaginary=True)
    assert np.diff(motion.log_norms) == pytest.approx(-500 * (0.5 + shift))
    assert "log norm" in str(motion) and json.dumps(motion.to_json(), allow_nan=False)


def test_many_digits():
    motion = et.evolve(OSCILLATOR, "exp(-x^2/2)*(1 + x*sqrt(2))", ["pi/3"], tol=1e-25, digits=30)
    with mpmath.workdps(40):
        exact = (mpmath.expjpi(mpmath.mpf(-1) / 6) + mpmath.expjpi(-0.5)) / 2
        assert abs(motion.autocorrelation[0] - exact) < 1e-25


@pytest.mark.parametrize(("imaginary", "digits"), [(False, None), (True, None), (False, 20)])
def test_spins_move_as_the_dense_exponential_says(imaginary, digits):
    count = 3 if digits else 7
    flip, sign = np.array([[0, 1], [1, 0]]), np.diag([1, -1])

    def product(factors):
        return reduce(np.kron, [factors.get(site, np.eye(2)) for site in range(count)])

    matrix = -sum(product({i: sign, i + 1: sign}) for i in range(count - 1)) - sum(
        product({i: flip}) for i in range(count)
    )
    exact = scipy.linalg.expm(-(1 if imaginary else 1j) * matrix)[:, -1]
    problem = et.Problem(count, "levels(2)", operator=ISING)
    tol = 1e-12 if digits else 1e-5
    motion = et.evolve(
        problem, "prod(x[i] for i in range(d))", [1], tol=tol, imaginary=imaginary, digits=digits
    )
    found = motion.state.tensor.to_dense().astype(complex).ravel()
    assert np.linalg.norm(found - exact) <= max(2 * motion.error, 1e-14) * np.linalg.norm(exact)
    assert motion.converged


def test_heat_flows_from_a_start_that_breaks_the_boundary_condition():
    motion = et.evolve(et.Problem(20, (0, 1)), "3", [0, 0.01, 0.1], imaginary=True, states=True)
    odd = np.arange(1, 99, 2) * np.pi
    centre = [3 * (4 / odd * np.sin(odd / 2) * np.exp(-(odd**2) * t)).sum() ** 20 for t in (0.01, 0.1)]
    assert [state([0.5] * 20) for state in motion.states] == pytest.approx([3, *centre], rel=1e-5)
    assert (motion.norms[0], motion.converged) == (pytest.approx(3), True)


@pytest.mark.parametrize(
    "problem",
    [
        et.Problem(2, (0, 1), potential="10*x*y"),
        et.Problem(1, (0, 1), [["robin(2)", "dirichlet"]], weight="1 + x"),
        et.Problem(1, (0, "2*pi"), "periodic", potential="2*cos(2*x)"),
        et.Problem(1, "half-line", potential="x"),
    ],
    ids=["coupled", "weighted", "periodic", "half-line"],
)
def test_imaginary_time_leads_to_the_ground_state_which_then_stands_still(problem):
    level = et.solve(problem, tol=1e-9, lower=False).losses[0]
    cooled = et.evolve(problem, "exp(-x[0])", [24], imaginary=True, tol=1e-5)
    assert cooled.energies[0] == pytest.approx(level, rel=1e-7)
    motion = et.evolve(problem, cooled.state, [0.1], tol=1e-3)
    assert motion.autocorrelation[0] == pytest.approx(np.exp(-0.1j * level), abs=2e-3)


def test_a_run_is_saved_as_it_goes_and_resumes(tmp_path, monkeypatch):
    path, times, advance = tmp_path / "run.npz", np.arange(9), Run.advance
    options = {"observables": "x", "states": True, "checkpoint": path}

    def killed(run):
        if run.position.time > 2:
            raise SystemExit
        advance(run)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Run, "advance", killed)
        patch.setattr("exacttensor.evolution.evolve.SAVE_EVERY", 0)
        et.evolve(OSCILLATOR, PACKET, times[:7], **options)
    early = et.load(path)
    assert 2 < len(early.times) < 7 and not early.converged
    motion = et.evolve(OSCILLATOR, PACKET, times, **options)
    assert motion.autocorrelation == pytest.approx(coherent(times), abs=1e-6)
    assert motion.converged and len(motion.states) == 9
    for copy in (
        et.load(path),
        pickle.loads(pickle.dumps(motion)),
        et.evolve(OSCILLATOR, PACKET, times, **options),
    ):
        assert (str(copy), copy.to_json()) == (str(motion), motion.to_json())
    with pytest.raises(errors.MismatchError, match="another run"):
        et.evolve(OSCILLATOR, "exp(-x^2)", times, **options)


def test_ranks_that_outgrow_their_limit_end_the_run_or_are_counted(monkeypatch):
    arguments = et.Problem(10, "levels(2)", operator=ISING), "prod(x[i] for i in range(d))", [0, 0.05, 2]
    with pytest.warns(errors.ToleranceWarning, match="not met"):
        capped = et.evolve(*arguments, rank=2, tol=1e-3)
    assert capped.budget.rank > 1e-3 and capped.ranks.max() <= 2 + integrators.EXTRA
    monkeypatch.setattr(integrators, "MAX_ENTRIES", 300)
    with pytest.warns(errors.ToleranceWarning, match="memory"):
        motion = et.evolve(*arguments, tol=1e-3, states=True)
    assert motion.times.tolist() == [0, 0.05] and 0.05 <= motion.time < 2
    assert not motion.converged and motion.state.norm() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("seed", "tree"), [(0, "linear"), (1, "balanced"), (2, "tucker")])
def test_a_real_start_goes_halfway_until_its_state_is_read(seed, tree, tmp_path):
    """The spins are coupled at random, and one of them is in no term."""
    count, rng, times = 7, np.random.default_rng(seed), [0, 0.3, 0.6]
    pauli = {"sx": np.array([[0, 1], [1, 0]]), "sz": np.diag([1, -1]), None: np.eye(2)}
    sites = np.delete(np.arange(count), 3 * seed)
    terms = [{}, *({i: "sx"} for i in sites)]
    terms += [{i: rng.choice(["sx", "sz"]) for i in rng.choice(sites, 2, replace=False)} for _ in range(8)]
    pairs = list(zip(rng.normal(size=len(terms)).round(2), terms, strict=True))
    formula = " + ".join(f"({c})" + "".join(f"*{name}[{i}]" for i, name in term.items()) for c, term in pairs)
    matrix = sum(c * reduce(np.kron, [pauli[term.get(i)] for i in range(count)]) for c, term in pairs)
    exact = np.array([scipy.linalg.expm(-1j * t * matrix)[:, -1] for t in times])

    arguments = et.Problem(count, "levels(2)", operator=formula), "prod(x[i] for i in range(d))"
    options = {"tol": 1e-3, "tree": tree, "checkpoint": tmp_path / "run.npz"}
    et.evolve(*arguments, times[:2], **options)
    motion = et.evolve(*arguments, times, **options)
    assert motion.converged and (float(motion.position.time), motion.time) == (0.3, 0.6)
    assert (abs(motion.autocorrelation - exact[:, -1]) <= 2 * motion.errors + 1e-14).all()
    assert np.linalg.norm(motion.state.tensor.to_dense().ravel() - exact[-1]) <= 2 * motion.error


@pytest.mark.parametrize(
    ("start", "times", "options", "words"),
    [
        ("0", [1], {}, "zero"),
        ("exp(-x^2)*(sin(x)^2 + cos(x)^2 - 1)", [1], {}, "zero"),
        ("1", [1], {}, "square integrable"),
        (PACKET, [0, 2, 1], {}, "must increase, but 1 follows 2"),
        (PACKET, [-1], {}, "starts at time 0"),
        (PACKET, [], {}, "number of times"),
        (PACKET, [float("nan")], {}, "times"),
        (PACKET, [1], {"tol": 1e-20}, "digits"),
        (PACKET, [1], {"observables": ["x[3]"]}, "observable"),
    ],
)
def test_bad_input_gets_one_clear_line(start, times, options, words):
    with pytest.raises(errors.InputError, match=words):
        et.evolve(OSCILLATOR, start, times, **options)


def test_the_command(tmp_path, capsys):
    (problem := tmp_path / "well.toml").write_text(
        'dimension = 1\ndomain = "line"\nkinetic = 0.5\npotential = "x^2/2"'
    )
    files = [
        f"--{flag}={tmp_path / name}"
        for flag, name in (("csv", "a.csv"), ("plot", "a.png"), ("save", "a.npz"))
    ]
    arguments = ["evolve", str(problem), "--start", PACKET, "--observable", "x"]
    assert run([*arguments, "--until", "pi", "--intervals", "4", "--json", *files]) == 0
    assert json.loads(capsys.readouterr().out)["values"]["x"] == pytest.approx(
        np.cos(np.arange(5) * np.pi / 4), abs=1e-6
    )
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 6
    assert run([*arguments, "--times", "2", "1"]) == 2
    assert "must increase" in capsys.readouterr().err
