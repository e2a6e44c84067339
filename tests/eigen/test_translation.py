"""A free centre of mass is refused, and nothing else is."""

import pytest

import exacttensor as et
from exacttensor.eigen.translation import is_translation_invariant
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
        ("line", "-(1 if abs(x[0]) < 1 else 0)*(1 if abs(x[1]) < 1 else 0)"),
        ("line", "-Heaviside(1 - x[0]^2)*floor(exp(0.5 - x[1]^2))"),
        (["line", (0, 1)], "(x[0] - x[1])^2"),
    ],
)
def test_a_held_centre_is_not_free(domain, potential):
    assert not is_translation_invariant(et.Problem(2, domain, potential=potential))
