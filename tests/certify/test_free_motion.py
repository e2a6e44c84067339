"""A free direction, such as a centre of mass, is refused, and nothing else is."""

import pytest

import exacttensor as et
from exacttensor.certify.free_motion import free_direction
from exacttensor.errors import ProblemError


@pytest.mark.parametrize("bond", ["({} - 1)^4", "(1 - exp(-{}))^2", "cos(2*{})"])
def test_a_chain_of_bonds_has_no_eigenvalue(bond):
    potential = f"sum({bond.format('(x[i+1] - x[i])')} for i in range(d-1))"
    with pytest.raises(ProblemError, match="centre of mass"):
        et.solve(et.Problem(4, "line", potential=potential))


@pytest.mark.parametrize(
    ("domain", "potential"),
    [
        ("line", "(x[0] - x[1])^2 + 1e-30*x[1]^2"),
        ("line", "(x[0] - sqrt(2)*x[1])^2 + 1e-25*x[1]^2"),
        ("line", "-(1 if abs(x[0]) < 1 else 0)*(1 if abs(x[1]) < 1 else 0)"),
        ("line", "-Heaviside(1 - x[0]^2)*floor(exp(0.5 - x[1]^2))"),
        (["line", (0, 1)], "(x[0] - x[1])^2"),
        ("line", "(x[0] - sqrt(2)*x[1])^2 + 1e-60*x[1]^2"),
        ("line", "(atan(tan(x[0])) - x[1])^2"),
    ],
)
def test_a_held_centre_is_not_free(domain, potential):
    assert not free_direction(et.Problem(2, domain, potential=potential))


@pytest.mark.parametrize(
    ("dimension", "potential", "direction"),
    [
        (2, "(x[0] + 2*x[1])^2", r"x\[0\] by 1, x\[1\] by -0.5"),
        (2, "(x[0] - sqrt(2)*x[1])^2", r"x\[0\] by 1, x\[1\] by 0.707107"),
        (3, "(x[0] - pi*x[1])^4 + cosh(x[1] + 0.123457*x[2])", r"x\[0\] by -0.387852, x\[1\] by -0.123457"),
        (3, "(x[0] - x[1])^2 + x[2]^2", r"x\[0\] by 1, x\[1\] by 1, so"),
        (3, "x[0]^2 + x[0]*x[1] + x[1]^2", r"moving x\[2\] by 1, so"),
    ],
)
def test_a_loose_tolerance_does_not_pass_another_free_direction(dimension, potential, direction):
    with pytest.raises(ProblemError, match=direction):
        et.solve(et.Problem(dimension, "line", potential=potential), tol=1e-3)
