import random
from pathlib import Path

import numpy as np
import pytest
import sympy

from exacttensor.arithmetic import FLOAT64, RATIONALS
from exacttensor.bases.catalogue import make_basis
from exacttensor.errors import MismatchError
from exacttensor.formulas.symbols import X, variable
from exacttensor.operators.discrete import discretise
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.tree import DimensionTree

EXAMPLES = Path(__file__).parents[2] / "examples"
x = [variable(i) for i in range(5)]
p = sympy.symbols("p:5")
TREES = [
    DimensionTree.linear(5),
    DimensionTree.balanced(5, order=[3, 0, 4, 2, 1]),
    DimensionTree.tucker(5),
    DimensionTree.from_nested((4, (2, (0, 3, 1)))),
]


def symbol_of(operator):
    """Multiply the tree out, with pᵢ standing for −∂²/∂xᵢ²; return the root's channels."""
    channels = []
    for node, leaf in enumerate(operator.tree.variable):
        if leaf is not None:
            channels.append(
                [c.kinetic * p[leaf] + c.potential.subs(X, x[leaf]) for c in operator.leaves[leaf]]
            )
            continue
        channels.append([0] * operator.bond[node])
        for channel, taken, coefficient in operator.transfers[node]:
            below = (channels[child][k] for child, k in zip(operator.tree.children[node], taken, strict=True))
            channels[node][channel] += sympy.Mul(coefficient, *below)
    assert all(node[0] == 1 for node in channels)
    return channels[-1]


def random_polynomial(seed, coefficients):
    rng = random.Random(seed)

    def terms(count, longest):
        return sum(
            rng.choice(coefficients) * sympy.Mul(*rng.choices(x, k=rng.randint(0, longest)))
            for _ in range(count)
        )

    return terms(6, 4) + terms(4, 2) * terms(3, 2)


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("seed", range(3))
def test_rational_operators_are_exact_with_the_least_bonds(tree, seed):
    potential = random_polynomial(seed, [1, -1, 2, sympy.Rational(3, 7)])
    operator = Problem(5, "line", potential=potential).operator(tree)
    whole = sympy.Poly(potential + sum(p), *x, *p)
    assert sympy.Poly(symbol_of(operator)[1], *x, *p) == whole
    for node in range(tree.root):
        below = {i + shift for i in tree.variables(node) for shift in (0, 5)}
        rows, columns, dense = {}, {}, np.zeros((len(whole.terms()),) * 2)
        for powers, coefficient in whole.terms():
            inside, outside = (
                tuple(n for i, n in enumerate(powers) if (i in below) == side) for side in (True, False)
            )
            if any(inside):
                dense[rows.setdefault(inside, len(rows)), columns.setdefault(outside, len(columns))] = (
                    coefficient
                )
        assert operator.bond[node] == 1 + np.linalg.matrix_rank(dense)


@pytest.mark.parametrize("tree", TREES)
def test_irrational_coefficients_and_functions_are_kept_exactly(tree):
    potential = (
        random_polynomial(7, [1, sympy.sqrt(2), sympy.pi, -2]) + sympy.exp(x[0] + x[3]) + sympy.sqrt(3)
    )
    operator = Problem(5, (0, 1), kinetic="sqrt(i + 1) + 1", potential=potential).operator(tree)
    kinetic = sum((sympy.sqrt(i + 1) + 1) * p[i] for i in range(5))
    assert sympy.expand(symbol_of(operator)[1] - potential - kinetic) == 0


def test_one_variable_has_the_two_channels_of_a_root():
    operator = Problem(1, (0, 1), kinetic=2, potential="3*x[0]^2 + pi").operator()
    assert operator.leaves == ((IDENTITY, LocalOperator(2, 3 * X**2 + sympy.pi)),)


@pytest.mark.parametrize("tree", [DimensionTree.linear, DimensionTree.balanced])
def test_all_pairs_with_one_constant_have_bond_three(tree):
    assert max(Problem.from_file(EXAMPLES / "coupled-oscillator-64.toml").operator(tree(64)).bond) == 3


@pytest.mark.parametrize(
    ("potential", "bond"),
    [
        ("sum(sqrt(i + 2)*x[i]^2 for i in range(d))", 2),
        ("sum(sqrt(i + 2)*x[i]*x[i + 1] + pi*x[i] for i in range(d - 1))", 3),
        ("sqrt(2)*sum(x[i]*x[j] for i in range(d) for j in range(i))", 3),
        ("sum(0.5^(i - j)*x[i]*x[j] for i in range(d) for j in range(i))", 3),
        ("sum(cos(x[i] - x[j]) for i in range(d) for j in range(i))", 4),
        ("prod(1 + x[i]^2 for i in range(d))", 3),
    ],
)
def test_structure_keeps_the_bond_small(potential, bond):
    assert max(Problem(20, (0, 1), potential=potential).operator().bond) == bond


def test_a_long_chain_needs_no_recursion_and_shares_its_matrices():
    problem = Problem.from_file(EXAMPLES / "chain-32.toml", dimension=1200)
    discrete = discretise(
        problem.operator(), [make_basis("hermite", 3, "line").orthonormal()] * 1200, FLOAT64
    )
    assert max(discrete.bond) == 3
    assert len(set(map(id, discrete.matrices))) <= 3


def test_the_discrete_operator_is_the_galerkin_matrix():
    bases = [make_basis("dirichlet-legendre", size, (0, 1)) for size in (2, 1)]
    problem = Problem(2, (0, 1), kinetic=[1, 0.5], potential="x[0]*x[1] + 0.3*x[1]^2 + 2")
    discrete = discretise(problem.operator(), bases, RATIONALS)
    first, second = discrete.matrices
    entries = [t for t in discrete.transfers[-1] if t.channel == 1]
    matrix = sum(np.kron(first[i], second[j]) * coefficient for _, (i, j), coefficient in entries)
    functions = [
        f.subs(X, x[0]) * g.subs(X, x[1]) for f in bases[0].expressions(X) for g in bases[1].expressions(X)
    ]
    potential = x[0] * x[1] + 3 * x[1] ** 2 / 10 + 2
    for (i, j), entry in np.ndenumerate(matrix):
        u, v = functions[i], functions[j]
        integrand = u.diff(x[0]) * v.diff(x[0]) + u.diff(x[1]) * v.diff(x[1]) / 2 + potential * u * v
        terms = sympy.Poly(integrand, *x[:2]).terms()
        assert sympy.Rational(str(entry)) == sum(c / ((m + 1) * (n + 1)) for (m, n), c in terms)


def test_trees_and_bases_of_another_dimension_are_refused():
    problem = Problem(2, (0, 1))
    with pytest.raises(MismatchError):
        problem.operator(DimensionTree.linear(3))
    with pytest.raises(MismatchError):
        discretise(problem.operator(), [], FLOAT64)
