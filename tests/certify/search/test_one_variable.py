from itertools import pairwise

import mpmath
import numpy as np
import pytest
from flint import arb
from scipy.special import mathieu_a

from exacttensor import Problem
from exacttensor.arithmetic import Balls
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.laguerre import DirichletLaguerre, NeumannLaguerre
from exacttensor.bases.families.piecewise import PiecewiseC0, PiecewiseC1
from exacttensor.bases.legendre import DirichletLegendre, NeumannLegendre
from exacttensor.certify.check.splitting import lowest_sums
from exacttensor.certify.check.sturm_liouville import ClosedForm
from exacttensor.certify.galerkin import galerkin_minimum, lowest_eigenvalue
from exacttensor.certify.search.meshes import Refinement
from exacttensor.certify.search.one_variable import enclose_levels, proved
from exacttensor.errors import ProblemError
from tests.certify.states import part as line

with mpmath.workdps(30):
    AIRY = [[-mpmath.airyaizero(k, derivative) for k in (1, 2)] for derivative in (0, 1)]
    # The even state of a square well of depth 10 and half-width 1: k·tan k = √(10 − k²).
    WELL = mpmath.findroot(lambda k: k * mpmath.tan(k) - mpmath.sqrt(10 - k**2), 1.2) ** 2 - 10
SQUARE_WELL = line("line", "-10 if abs(X) < 1 else 0")
CASES = {
    "quartic": (
        line("line", "X^4"),
        Hermite(40, "1/2"),
        ["1.06036209048418289964", "3.79967302980139416878"],
    ),
    "double well": (line("line", "X^4 - 6*X^2", kinetic=0.5), Hermite(40, "1/2"), ["-6.6427270245"]),
    "Mathieu": (
        line((0, "pi"), "2*cos(2*X)", "periodic"),
        Fourier(17, (0, "pi")),
        ["-0.45513860410741354823", "3.917024772998471"],
    ),
    "Mathieu, Neumann": (
        line((0, "pi"), "2*cos(2*X)", "neumann"),
        NeumannLegendre(24, (0, "pi")),
        ["-0.45513860410741354823"],
    ),
    "Airy": (line("half-line", "X"), DirichletLaguerre(30, scale="1/5"), AIRY[0]),
    "Airy, Neumann": (line("half-line", "X", "neumann"), NeumannLaguerre(30, scale="1/5"), AIRY[1]),
    "Airy, mirrored": (line(("-oo", 0), "-X"), DirichletLaguerre(30, ("-oo", 0), "1/5"), AIRY[0]),
    "Coulomb": (line("half-line", "-2/X"), DirichletLaguerre(24, scale="3/4"), [-1, -0.25]),
    "Coulomb, l = 1": (line("half-line", "2/X^2 - 2/X"), DirichletLaguerre(14), [-0.25]),
    "square well": (SQUARE_WELL, PiecewiseC1(44, "line", [-1, 1], scale="1/6"), [WELL]),
}


@pytest.mark.parametrize("name", CASES)
def test_levels_are_enclosed_tightly(name):
    operator, basis, references = CASES[name]
    levels = enclose_levels(operator, basis, len(references), 15)
    balls = Balls(40)
    with balls.context():
        for low, reference, high in zip(levels.lower, references, levels.upper, strict=True):
            last_place = 10.0 ** -len(reference.partition(".")[2]) if isinstance(reference, str) else 1e-28
            assert low - last_place <= balls.scalar(reference) <= high + last_place
            assert high - low < 1e-11


def test_a_basis_with_kinks_gets_the_rough_bound_of_the_step_potential():
    levels = enclose_levels(SQUARE_WELL, PiecewiseC0(20, "line", [-1, 1], scale="1/6"), 1, 15)
    assert float(WELL) - 1e-2 < levels.lower[0] < float(WELL) - 1e-12


@pytest.mark.parametrize(
    ("operator", "levels"),
    [
        (line((0, "pi"), "0"), [1, 4, 9, 16]),
        (line((0, "pi"), "0", "neumann"), [0, 1, 4, 9]),
        (line((0, "2*pi"), "0", "periodic"), [0, 1, 1, 4, 4, 9, 9]),
        (line("line", "4*X^2 - 800*X", kinetic=9), [-40000 + 6 * n for n in (1, 3, 5, 7)]),
        (line("half-line", "X^2"), [3, 7, 11]),
        (line("half-line", "X^2", "neumann"), [1, 5, 9]),
        (line("line", "-12*sech(X)^2"), [-9, -4, -1]),
        (line("line", "25*exp(-2*X) - 50*exp(-X)"), [-((4.5 - n) ** 2) for n in range(4)]),
        (line("half-line", "-2/X"), [-1, -1 / 4, -1 / 9]),
        (line("half-line", "X^2 - 3/(16*X^2)"), [2.5, 6.5, 10.5]),
        (line((0, "pi"), "2/sin(X)^2"), [4, 9, 16]),
    ],
)
def test_the_count_is_never_too_low_and_is_right_away_from_the_levels(operator, levels):
    distinct = sorted(set(levels))
    refinement = Refinement(operator, distinct[-1] + 1e-6, distinct[1] - distinct[0])
    refinement.refine(400)
    steps = refinement.mesh.steps(operator)
    for below, above in pairwise(distinct):
        count = sum(level <= below for level in levels)
        assert steps.at_most(below + 1e-7) == count == steps.at_most((below + above) / 2)
        assert steps.at_least(above - 1e-7) == count >= steps.at_least(below + 1e-7)
    closed = proved(ClosedForm(), operator, len(levels)).upper
    assert not closed or [float(level) for level in closed] == pytest.approx(levels)


@pytest.mark.parametrize("operator", [line("half-line", "X^2 - 0.26/X^2"), line("line", "X^2 - X^4/1000")])
def test_nothing_is_counted_for_an_operator_that_is_unbounded_below(operator):
    refinement = Refinement(operator, 1.0, 1.0)
    refinement.refine(50)
    assert refinement.mesh.at_most(operator, -100.0) is None


def test_lowest_sums_match_brute_force():
    ladders = np.sort(np.random.default_rng(0).integers(0, 30, (2, 7)), axis=1).tolist()
    brute = sorted(5 + a + b + c for a in ladders[0] for b in ladders[1] for c in ladders[1])[:7]
    found = lowest_sums(arb(5), [(list(map(arb, ladders[0])), 1), (list(map(arb, ladders[1])), 2)], 7)
    assert found == brute


def agrees(ball, text, digits):
    with Balls(80).context():
        return abs(ball / arb(text) - 1) < arb(10) ** -digits


def test_the_minima_of_the_published_spaces_have_45_digits():
    laplacian = galerkin_minimum(Problem(10, (0, 1)), [DirichletLegendre(10, (0, 1))] * 10, 50)
    assert agrees(laplacian, "98.696044010893587028990673249208795483056400069", 45)
    oscillator, bases = Problem(1, (-5, 5), potential="x[0]^2"), [DirichletLegendre(22, (-5, 5))]
    assert agrees(
        galerkin_minimum(oscillator, bases, 50), "1.0000000403390499256621933954666567953142099536", 45
    )
    true = "1.000000000153434263978237227567344572058137225189489369458489588"
    assert agrees(lowest_eigenvalue(oscillator, bases, 50), true, 50)


def test_a_coupled_problem_has_no_exact_minimum():
    with pytest.raises(ProblemError, match="coupled"):
        galerkin_minimum(Problem(2, (0, 1), potential="x[0]*x[1]"), [DirichletLegendre(3, (0, 1))] * 2)


def test_a_gap_is_found_past_a_band_of_levels():
    lattice = line((0, "16*pi"), "5*cos(X)", "periodic")
    levels = enclose_levels(lattice, Fourier(97, (0, "16*pi")), 1, 8, 0)
    assert levels.lower[0] <= mathieu_a(0, 10) / 4 <= levels.upper[0] < levels.lower[0] + 1e-4
