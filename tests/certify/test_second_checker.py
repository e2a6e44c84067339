"""The package's certificates of random polynomial problems, confirmed by a checker that shares no code with it."""

import random
from fractions import Fraction

import pytest
from scipy.linalg import eigh

from exacttensor import Problem, TreeFunction, TreeTensor
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre
from exacttensor.certify import certify
from tests.certify import rational_checker as rational
from tests.certify.states import dense_operator, floors


def drawn(seed):
    """Return one operator for the second checker and as a problem, weakly enough coupled to have a simple gap."""
    rng = random.Random(seed)
    size = 1 + seed % 3
    domains = [rng.choice([rational.LINE, (0, 1), (-1, Fraction(1, 2))]) for _ in range(size)]
    kinetics, terms = [Fraction(rng.randint(8, 12), 10) for _ in range(size)], {}

    def add(powers, least, most):
        terms[tuple(powers.get(j, 0) for j in range(size))] = Fraction(rng.randint(least, most), 100)

    for j, domain in enumerate(domains):
        add({j: 2}, 90, 110)
        add({j: 4}, 1, 5)
        add({j: 1 if domain is rational.LINE else 3}, -10, 10)
        for i in range(j):
            add({i: 1, j: 1}, 5, 15)
            add({i: 2, j: 2}, 0, 5)
    text = " + ".join(
        "*".join([f"({c})", *(f"x[{j}]^{p}" for j, p in enumerate(ps))]) for ps, c in terms.items()
    )
    problem = Problem(size, [domain or "line" for domain in domains], kinetic=kinetics, potential=text)
    return rational.Operator(domains, kinetics, terms), problem


def states(operator, problem, size, count):
    """Return Galerkin eigenvectors for the package, and the same functions as the second checker reads them."""
    bases = [
        Hermite(size) if domain is rational.LINE else DirichletLegendre(size, domain)
        for domain in operator.domains
    ]
    vectors = eigh(*dense_operator(problem, bases, FLOAT64)[::-1])[1][:, :count]
    tensor = TreeTensor.from_dense(vectors.reshape(*[size] * len(bases), count), output_axis=True)
    outputs = rational.contract(
        tensor.tree.children, tensor.tree.variable, [core.tolist() for core in tensor.cores]
    )
    return TreeFunction(tensor, bases), [operator.function(coefficients) for coefficients in outputs]


@pytest.mark.parametrize("seed", range(9))
def test_each_upper_bound_is_confirmed_and_nothing_less_is(seed):
    operator, problem = drawn(seed)
    function, same = states(operator, problem, 3, 3 if problem.dimension < 3 else 2)
    for level, bound in enumerate(map(Fraction, certify(problem, function, lower=False).upper_bounds)):
        assert operator.levels_below(same, bound) > level
        assert operator.levels_below(same, bound * (1 - Fraction(1, 10**13))) <= level


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 7, 10])
def test_each_lower_bound_is_confirmed_by_a_better_state_and_another_gap(seed):
    operator, problem = drawn(seed)
    function, (same,) = states(operator, problem, 2, 1)
    certificate = certify(problem, function, digits=3, enlargements=0)
    _, (better,) = states(operator, problem, (0, 30, 8, 5)[problem.dimension], 1)
    confirmed = operator.temple(better, operator.second_level())
    assert confirmed - Fraction(1, 2) < Fraction(float(certificate.lower_bounds[0])) <= confirmed
    if certificate.witness.with_states:
        ground, gap = (Fraction(float(floor)) for floor in floors(certificate.witness.witness, problem, 2))
        point, temple = Fraction(float(certificate.lower_points[0])), max(operator.temple(same, gap), ground)
        assert temple - Fraction(1, 1000) < point <= temple
