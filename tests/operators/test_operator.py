import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import exacttensor as et
from exacttensor import Operator
from exacttensor.arithmetic import FLOAT64, RATIONALS, SYMBOLIC, Balls, floating
from exacttensor.bases import DirichletLegendre, Fourier, Hermite, Legendre, PiecewiseC0
from exacttensor.errors import InputError

x, y = sympy.symbols("x y")
SX, SZ = np.array([[0, 1], [1, 0]]), np.diag([1, -1])
ACTIONS = {
    "D[0]": lambda f: f.diff(x),
    "D[1]": lambda f: f.diff(y),
    "x[0]": lambda f: x * f,
    "(1 - x[0]^2)": lambda f: (1 - x**2) * f,
    "(x[0]*x[1] + D[1])": lambda f: x * y * f + f.diff(y),
}


def test_the_canonical_relations_are_exact():
    d, position = Operator("D[0]"), Operator("x")
    assert d.commutator(position) == 1 == d @ position - position @ d
    assert (d @ position).T == -position @ d != d @ position
    assert Operator("D[0]*tan(x) - tan(x)*D[0]") == Operator("1/cos(x)^2")
    lx, ly, lz = (Operator(f"x[{i}]*D[{j}] - x[{j}]*D[{i}]", 3) for i, j in ((1, 2), (2, 0), (0, 1)))
    assert lx.commutator(ly) == -lz
    assert (lx**2 + ly**2 + lz**2).commutator(lz) == 0
    assert (lz**2).is_symmetric
    assert not lz.is_symmetric


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(list(ACTIONS)), min_size=1, max_size=5), st.integers(0, 5))
def test_a_product_acts_as_its_factors_do_from_the_right(factors, cut):
    whole = Operator("*".join(factors), 2)
    assert whole == Operator("*".join(["1", *factors[:cut]]), 2) @ Operator(
        "*".join(["1", *factors[cut:]]), 2
    )
    assert Operator(str(whole), 2) == whole == whole.T.T
    start = expected = x**4 * y + 3 * y**3 - x
    for factor in reversed(factors):
        expected = ACTIONS[factor](expected)
    u, v = (et.TreeFunction.from_sympy(f, [x, y], domain=(0, 2)) for f in (start, x - y**2))
    assert sympy.expand((whole @ u).to_sympy([x, y]) - expected) == 0
    integral = sympy.Poly((x - y**2) * expected, x, y).integrate(x, y)(2, 2)
    assert whole.form(v, u) == Fraction(str(integral))


def test_matrices_obey_their_own_algebra():
    assert Operator("sx[0]*sz[0] + sz[0]*sx[0]") == 0
    assert Operator("sx[0]^2") == 1
    assert Operator("sz[0]") == Operator("outer(0, 0, 0) - outer(0, 1, 1)")
    assert Operator("sz[0]") == Operator("1 - 2*x[0]")
    assert Operator("outer(0, 0, 0) + outer(0, 1, 1)") != 1  # there may be a third level
    lowering = Operator("sum(sqrt(n)*outer(0, n - 1, n) for n in range(1, 4))")
    assert lowering.T @ lowering == Operator.from_matrices({0: np.diag([0, 1, 2, 3])})
    assert max(Operator("prod(sz[i] for i in range(d))", 300).on("balanced").bond) == 2


@pytest.mark.parametrize("tree", ["linear", "balanced"])
def test_given_matrices_act_on_tensors_as_kronecker_products(tree):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 3, 3))
    operator = Operator.from_matrices([{0: a, 2: SX}, {1: b, 0: a.T}, {3: SZ}]) * 2 + 1
    eye, kron = np.eye, lambda *m: np.kron(np.kron(m[0], m[1]), np.kron(m[2], m[3]))
    dense = 2 * (
        kron(a, eye(3), SX, eye(2)) + kron(a.T, b, eye(2), eye(2)) + kron(eye(3), eye(3), eye(2), SZ)
    )
    dense += eye(36)
    u, v = (et.TreeTensor.random((3, 3, 2, 2), 2, getattr(et.DimensionTree, tree)(4), seed=s) for s in (1, 2))
    cp = et.CPTensor([rng.standard_normal((n, 2)) for n in u.shape])
    for one in (u, cp):
        np.testing.assert_allclose(
            (operator @ one).to_dense().ravel(), dense @ one.to_dense().ravel(), atol=1e-12
        )
        assert operator.form(v, one) == pytest.approx(v.to_dense().ravel() @ dense @ one.to_dense().ravel())
    assert operator.T.form(u, v) == pytest.approx(operator.form(v, u))


@pytest.mark.parametrize(
    ("basis", "coefficient"),
    [(Hermite(5).orthonormal(), "x^2"), (Fourier(5, (0, "2*pi")), "cos(x)"), (Legendre(4, (0, 2)), "exp(x)")],
)
def test_an_image_lies_on_a_basis_that_holds_it(basis, coefficient):
    u = et.TreeFunction(et.TreeTensor.random((basis.size,) * 2, 2), basis)
    image = Operator(f"{coefficient}*D[1] + y", 2) @ u
    points = np.random.default_rng(0).uniform(0, 2, (7, 2))
    expected = sympy.lambdify(x, sympy.sympify(coefficient))(points[:, 0]) * u.gradient(points)[:, 1]
    np.testing.assert_allclose(image(points), expected + points[:, 1] * u(points), atol=1e-11)


def test_an_image_is_truncated_to_the_tolerance_at_any_precision():
    laplacian = Operator("-sum(D[i]^2 for i in range(d)) + 1e-30*x[0]*x[2]", 3)
    u = et.TreeFunction(et.TreeTensor.random((3,) * 3, 1, arithmetic=floating(50)), Legendre(3))
    exact, short = laplacian @ u, laplacian.apply(u, tol=1e-20)
    assert short.tensor.ranks < exact.tensor.ranks
    assert 1e-40 < (exact - short).norm() / exact.norm() < 1e-20
    assert abs(u.inner(exact) - laplacian.form(u, u)) < 1e-45


@pytest.mark.parametrize(
    "arithmetic", [FLOAT64.complex, floating(30).complex, RATIONALS, Balls(30), SYMBOLIC], ids=str
)
def test_an_operator_applies_in_every_arithmetic(arithmetic):
    scale = 2j if arithmetic.is_complex else 2
    tensor = et.TreeTensor.from_factors([[1, 2, 3], [0, 1, 1]], arithmetic=arithmetic) * scale
    u, operator = et.TreeFunction(tensor, Legendre(3)), Operator("x[0]*D[1] + D[0]^2 + 1", 2)
    # With a = 1 + 2P₁ + 3P₂ and b = P₁ + P₂, the integrals of a², xa², aa″, b² and bb′ are as below.
    expected = 4 * (Fraction(124, 15) * Fraction(16, 15) + Fraction(88, 15) * 2 + 18 * Fraction(16, 15))
    for value in (operator.form(u, u), u.inner(operator @ u)):
        assert complex(value) == pytest.approx(float(expected), rel=1e-14)


def test_a_form_counts_kinks_and_ends_unless_it_is_weak():
    second = Operator("-D[0]^2")
    line = et.TreeFunction.from_sympy(x, [x], domain=(0, 1))
    assert (second.form(line, line), second.form(line, line, weak=True)) == (0, 1)
    hats = et.TreeFunction(et.TreeTensor.random((3,), 1), PiecewiseC0(3, (0, 1), breakpoints=[0, 0.5, 1]))
    slopes = hats.gradient([[0.25], [0.75]])[:, 0]
    assert second.form(line.astype(FLOAT64), hats) == pytest.approx((slopes[0] - slopes[1]) / 2)
    bubble = et.TreeFunction(
        et.TreeTensor.from_factors([[1]], arithmetic=RATIONALS), DirichletLegendre(1, (0, 1))
    )
    assert second.form(bubble, bubble) == second.form(bubble, bubble, weak=True) == 12


def test_an_operator_prints_pickles_and_saves(tmp_path):
    operator = Operator("-D[0]*(2 if x[0] < 1 else 3)*D[0] + pi*sx[1]*x[0]*D[0]", 2)
    operator += Operator.from_matrices({1: [[0.1, 2], [0, "sqrt(2)"]]})
    operator.save(tmp_path / "operator.npz")
    assert et.load(tmp_path / "operator.npz") == operator == pickle.loads(pickle.dumps(operator))
    assert repr(Operator("x*y - D[0]*D[1]", 2)) == "Operator('x[0]*x[1] - D[0]*D[1]', dimension=2)"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Operator("exp(D[0])"), "an operator cannot stand in a function"),
        (lambda: Operator("1/D[0]"), "or a denominator"),
        (lambda: Operator("D[0]*sign(x)"), "may jump"),
        (lambda: Operator("D[0]^17"), "at most 16"),
        (lambda: Operator("2j*D[0]"), "`2j`: this is not a real number"),
        (lambda: Operator("sy[0]*sz[1]", 2), "must be real, but `I` or `sy` leaves i times"),
        (lambda: Operator("(x - I*D)^2"), "must be real"),
        (lambda: Operator("D*D[0]", constants={"D": 2}), "the constant D clashes"),
        (lambda: Operator("D[0] + sx[0]"), r"x\[0\] is discrete"),
        (lambda: Operator("sx[0] + outer(0, 0, 2)"), "has 2 levels"),
        (lambda: Operator.from_matrices({0: [[1, 2]]}), "n rows of n numbers"),
        (lambda: Operator("x") + Operator("y", 2), "1 and 2 variables"),
        (lambda: Operator("x") * Operator("x"), "by @"),
        (lambda: Operator("D[0]") @ et.TreeTensor.random((3,), 1), "no derivative"),
        (lambda: Operator("sx[0]") @ et.TreeTensor.random((3,), 1), "has 2 levels"),
        (
            lambda: Operator("exp(x)") @ et.TreeFunction.from_sympy(x, [x], domain=(0, 1)),
            "rationals cannot hold",
        ),
    ],
)
def test_misuse_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_one_variable_needs_no_index():
    assert Operator("-D*x^2*D") == Operator("-D[0]*x[0]^2*D[0]")
    assert Operator("sx*sz") == Operator("sx[0]*sz[0]")


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ({"kinetic": "1 + x"}, "operator="),
        ({"potential": "-1/r"}, "the variable is x"),
        ({"potential": "exp(2*I*x)"}, "momentum"),
        ({"potential": "exp(2j*x)"}, "momentum"),
    ],
)
def test_a_natural_guess_is_shown_the_spelling(keys, hint):
    with pytest.raises(InputError, match=hint):
        et.Problem(1, (0, 1), **keys)


def test_imaginary_factors_multiply_out():
    assert Operator("(-I*D)^2/(2*I)", constants={"I": 3}) == Operator("3*D^2/2")  # a moment of inertia
    assert Operator("(-I*D)^2") == Operator("-D^2")
    assert Operator("sx*sy - sy*sx - 2*I*sz") == 0
    assert Operator("(sx + I*sy)/2") == Operator("matrix(0, [[0, 1], [0, 0]])")
    exchange = Operator("sx[0]*sx[1] + sy[0]*sy[1] + sz[0]*sz[1]", 2)
    tensor = et.TreeTensor.random((2, 2), 2)
    assert np.allclose((exchange @ tensor).to_dense(), 2 * tensor.to_dense().T - tensor.to_dense())
