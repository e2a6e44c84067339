"""No low state is missed because its well is narrow, far, or not where the start was."""

import numpy as np
import pytest

import exacttensor as et
from benchmarks import wells
from exacttensor.adapt.basis import potential_1d
from exacttensor.adapt.basis.features import features
from exacttensor.adapt.basis.mean_field import hartree_wells

NARROW = "x^2 - 1000*exp(-((x - 7.3)/0.01)^2)"
TILTED = "(x^2 - 9)^2/2 + (y^2 - 9)^2/2 + (x - y)^2/2 + ({})*(x + y)"


@pytest.mark.parametrize(
    ("factor", "centres", "width"),
    [
        ("exp(-((x - 1000.3)/0.0001)^2)", [1000.3], 1e-4),
        ("tanh(1000*(x - 5))", [5], 1e-3),
        ("sqrt(1 + x^2 - 0.9*exp(-1e6*(x - 7)^2))", [7], 1e-3),
    ],
)
def test_a_feature_is_found_however_narrow(factor, centres, width):
    ((_, expression),) = et.Problem(1, "line", potential=factor).terms[-1].factors
    narrow = np.array([one for one in features(expression, -np.inf, np.inf) if one.width < 10 * width])
    distances = np.abs(narrow[:, :1] - centres)
    assert distances.min(axis=0).max() < 2 * width and distances.min(axis=1).max() < 3 * width


def test_a_narrow_well_far_up_a_trap():
    result = et.solve(et.Problem(1, "line", potential=NARROW), tol=1e-9, lower=False)
    assert result.converged and result.eigenvalues[0] == pytest.approx(-15.747132, abs=1e-6)


def test_the_same_well_with_a_coupling():
    """Beside x = 7.3, y is an oscillator of level 1 whose minimum is −x²/16."""
    result = et.solve(et.Problem(2, "line", potential=f"{NARROW} + y^2 + x*y/2"), tol=1e-6, lower=False)
    assert result.converged and result.eigenvalues[0] == pytest.approx(-15.747132 + 1 - 7.3**2 / 16, abs=0.01)


@pytest.mark.parametrize("options", [{}, {"rank": 4}, {"method": "lbfgs", "steps": 3}])
def test_a_start_in_the_wrong_well_is_only_one_candidate(options):
    before, after = (et.Problem(2, "line", kinetic=0.5, potential=TILTED.format(f)) for f in (0.05, -0.05))
    result = et.solve(after, start=et.solve(before, tol=1e-5, lower=False), lower=False, **options)
    assert result.converged or options.get("steps")
    assert result.eigenvalues[0] - 5.7315338 == pytest.approx(0, abs=2 * result.error + 1e-7)


def test_a_well_that_the_survey_misses_is_found_through_the_lower_bound(monkeypatch):
    problem = et.Problem(1, "line", potential="x^2 - 2000*exp(-((x - 12.3)/0.02)^2)")
    level = et.solve(problem, tol=1e-4, lower=False).eigenvalues[0]
    monkeypatch.setattr(potential_1d, "features", lambda *given: ())
    assert level < 0 < et.solve(problem, tol=1e-4, lower=False).eigenvalues[0]
    assert et.solve(problem, tol=1e-4).eigenvalues[0] == pytest.approx(level, rel=1e-4)


@pytest.mark.parametrize("seed", [2, 7, 13, 78])
def test_a_sample_of_the_survey(seed):
    for converged, excess in wells.attempts(seed):
        assert converged and -10 < excess < 2


def test_the_rounding_noise_of_terms_that_cancel_is_no_minimum():
    problem = et.Problem(2, ["line", (49, 51)], potential="x^2 + exp(-x)*(y - 50)^8")
    along_x, _ = hartree_wells(problem, 1)
    assert abs(along_x.mean) < 5
    assert all(abs(mean) < 5 for mean, _ in along_x.packets)
