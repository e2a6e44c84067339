"""Variables that differ only in their coefficients or intervals share a proof, which is true and sharp for each."""

import copy
from fractions import Fraction

import numpy as np
import pytest

import exacttensor as et
from exacttensor.certify.check.families import Member, Moved
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.search.one_variable import proved
from exacttensor.certify.witness_records import from_entries, to_entries
from tests.certify.states import collocation_levels

FAMILIES = {
    "quartic": lambda t: ("line", "dirichlet", 1, f"({t})*x^4 + x^2/({t})"),
    "tilted": lambda t: ("line", "dirichlet", 1, f"x^4 + (1.33 - {t})*x"),
    "kinetic": lambda t: ((0, 3), "neumann", t, "x + 1"),
    "intervals": lambda t: ((-t, 2), "dirichlet", 1, "x^2 + pi*x"),
    "waves": lambda t: ((0, "2*pi"), "periodic", 1, f"({t})*cos(x) + sin(x)/3"),
}


def family(name):
    """Return six problems in one variable, and their sum."""
    domains, ends, kinetics, potentials = zip(
        *(FAMILIES[name](Fraction(n, 10)) for n in range(10, 16)), strict=True
    )
    whole = " + ".join(potential.replace("x", f"x[{j}]") for j, potential in enumerate(potentials))
    singles = [et.Problem(1, *row) for row in zip(domains, ends, kinetics, potentials, strict=True)]
    return singles, et.Problem(6, list(domains), ends[0], list(kinetics), whole)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_proved_together_and_sharply(name, tmp_path):
    singles, problem = family(name)
    result = et.solve(problem, states=2)
    levels = np.array([et.solve(single, states=2, lower=False).eigenvalues for single in singles], float)
    expected = levels[:, 0].sum() + np.array([0, np.diff(levels).min()])
    assert np.allclose(np.array(result.lower_bounds, float), expected, atol=1e-12, rtol=0)
    assert all(
        0 <= high - low < 1e-13 for low, high in zip(result.lower_bounds, result.upper_bounds, strict=True)
    )
    witnesses = result.certificate.witness.witness.witnesses
    assert sum(isinstance(witness, Member | Moved) for witness in witnesses) >= 5
    result.save(tmp_path / "result.npz")
    assert not et.verify(tmp_path / "result.npz").failures


def test_a_member_proves_nothing_false_of_another_operator_or_with_other_vectors():
    singles, problem = family("quartic")
    witnesses = et.solve(problem).certificate.witness.witness.witnesses
    entries = to_entries(next(witness for witness in witnesses if isinstance(witness, Member)))
    others = [*singles, singles[0].replace(potential="x^4/9 - 3*x^2"), singles[0].replace(kinetic=0.1)]
    for other in others:
        (part,), level = Hamiltonian.of(other).parts, collocation_levels(other, 1, 200, 7.0)[0] + 1e-3
        for change in (lambda v: v, lambda v: np.roll(v, 1, axis=-1), lambda v: v * np.nan):
            changed = copy.deepcopy(entries)
            for entry in changed:
                if "floats" in entry and entry["floats"].ndim == 3:
                    entry["floats"] = change(entry["floats"])
            assert proved(from_entries(changed), part, 1).lower[0] <= level
