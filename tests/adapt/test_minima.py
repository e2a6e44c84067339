"""Low minima that no slope leads to, against grids and against a search of every arrangement."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import diags, kronsum
from scipy.sparse.linalg import eigsh

import exacttensor as et
from exacttensor.adapt.basis.mean_field import hartree_wells


def test_a_far_well_that_only_the_coupling_digs():
    potential = "x[0]^2 + x[1]^2 - 90*exp(-(x[0] - 5)^2 - (x[1] - 5)^2)"
    points, step = np.linspace(3, 7, 81, retstep=True)
    second = diags([-1.0, 2.0, -1.0], [-1, 0, 1], (81, 81)) / step**2
    x, y = np.meshgrid(points, points)
    heights = x * x + y * y - 90 * np.exp(-((x - 5) ** 2) - (y - 5) ** 2)
    level = eigsh((kronsum(second, second) + diags(heights.ravel())).tocsc(), 1, sigma=-50)[0][0]
    result = et.solve(et.Problem(2, "line", potential=potential), tol=1e-3, lower=False)
    assert result.eigenvalues[0] == pytest.approx(level, abs=0.06)


@pytest.mark.parametrize("spacing", [3.3, 5])
def test_a_chain_in_a_rippled_potential_finds_its_troughs(spacing):
    def energy(x):
        return x[0] ** 2 / 2 - 5 * np.cos(x).sum() + ((np.diff(x) - spacing) ** 2).sum() / 2

    starts = (2 * np.pi * np.cumsum([0, *steps]) for steps in product((0, 1), repeat=2))
    best = min((minimize(energy, start) for start in starts), key=lambda found: found.fun)
    springs = f"sum((x[i+1] - x[i] - {spacing})^2 for i in range(2))/2"
    potential = f"x[0]^2/2 - 5*sum(cos(x[i]) for i in range(3)) + {springs}"
    wells = hartree_wells(et.Problem(3, "line", kinetic=0.001, potential=potential), 1)
    assert energy(np.array([well.mean for well in wells])) == pytest.approx(best.fun, abs=0.01)


def test_a_far_well_on_the_negative_side_of_an_odd_factor():
    potential = "x[0]^2 + x[1]^2 + {}*sech(x[0] - 7)^2*x[1]/(1 + x[1]^2)"
    for strength in (300, -300):
        wells = hartree_wells(et.Problem(2, "line", potential=potential.format(strength)), 1)
        assert wells[0].mean > 6 and wells[1].mean * strength < 0


def test_a_zero_mean_field_raises_no_wall_where_a_factor_overflows():
    potential = "exp(-x[0]) + exp(x[0] - x[1]) + exp(x[1] - x[2]) + exp(x[2])"
    wells = hartree_wells(et.Problem(3, "line", potential=potential), 1)
    assert all(abs(well.mean) < 0.5 < well.width < 1 for well in wells)


def test_a_wave_on_the_line_binds_nothing():
    wells = hartree_wells(et.Problem(2, "line", potential="(x[1] - sin(x[0]))^2"), 1)
    assert not wells[0].confined and wells[0].width < 10


@pytest.mark.parametrize("states", [6, 8])
def test_six_wells_on_a_ring_give_six_equal_levels(states):
    """The oracle is the symmetry: tunnelling is negligible, and the next level lies 3.7 higher."""
    wave = "x^6 - 15*x^4*y^2 + 15*x^2*y^4 - y^6"
    potential = f"5*(x^2 + y^2)^4/32 - 40*(x^2 + y^2) + 7*({wave})/32"
    result = et.solve(
        et.Problem(2, "line", kinetic=0.05, potential=potential), states=states, tol=1e-4, lower=False
    )
    assert result.converged and np.ptp(result.eigenvalues[:6]) < 0.02


def test_a_wide_well_beats_many_deeper_narrow_ones():
    narrow = " - ".join(f"100*exp(-30*(x - {k})^2 - 30*(y - 2)^2)" for k in range(-2, 4))
    potential = f"(x^2 + y^2)/50 - 80*exp(-x^2 - (y + 3)^2) - {narrow}"
    _, along_y = hartree_wells(et.Problem(2, "line", potential=potential), 1)
    assert along_y.mean == pytest.approx(-3, abs=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lattice_in_a_weak_trap_binds_its_states(sign):
    """With the minus sign the deepest troughs lie seven periods out. The oracle is collocation with sines."""
    steps = np.arange(1, 601)
    x, sines = 120 * steps / 601 - 60, np.sin(np.pi * np.outer(steps, steps) / 601) * np.sqrt(2 / 601)
    heights = x * x / 2000 + 20 * np.cos(x) + sign * 20 * np.cos(1.07 * x)
    level = np.linalg.eigvalsh((sines * (np.pi * steps / 120) ** 2) @ sines + np.diag(heights))[0]
    problem = et.Problem(1, "line", potential=f"x^2/2000 + 20*cos(x) + {sign}*20*cos(1.07*x)")
    result = et.solve(problem, tol=1e-7, lower=False)
    assert result.converged and result.eigenvalues[0] == pytest.approx(level, rel=1e-7)


def test_two_morse_bonds_start_in_their_well_and_not_in_its_valleys():
    """With equal kinetic terms the bonds separate, and each has Morse's levels."""
    bonds = "44505*((1 - exp(-2.1484*(x + y)/sqrt(2)))^2 + (1 - exp(-2.1484*(x - y)/sqrt(2)))^2)"
    result = et.solve(et.Problem(2, "line", kinetic=18, potential=bonds), states=10, atol=0.01, lower=False)
    halves = 2.1484 * 18**0.5 * (np.arange(5) + 0.5)
    levels = halves * (2 * 44505**0.5 - halves)
    assert result.converged and max(result.sizes) < 80
    assert result.eigenvalues == pytest.approx(np.sort(np.add.outer(levels, levels), None)[:10], abs=0.01)
