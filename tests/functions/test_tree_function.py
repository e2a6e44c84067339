"""Tree functions against sympy's own calculus."""

import math
from fractions import Fraction
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import exacttensor as et
from exacttensor import DimensionTree, TreeFunction, TreeTensor, errors
from exacttensor.arithmetic import FLOAT64, RATIONALS, floating
from exacttensor.bases.families.chebyshev import Chebyshev
from exacttensor.bases.families.fourier import Fourier
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.families.piecewise import PiecewiseLegendre
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.strategies import trees
from tests.tensors.dense import assert_agrees

SYMBOLS = x, y, z = sympy.symbols("x y z")
DOMAINS = [(0, 1), (-1, 2), (1, 3)]
POWERS = st.tuples(*[st.integers(0, 3)] * 3)
POLYNOMIALS = st.dictionaries(POWERS, st.integers(-5, 5), max_size=12).map(
    lambda terms: sympy.Poly({**terms, (1, 1, 0): sympy.Rational(1, 3)}, *SYMBOLS)
)


def exact(value):
    return Fraction(int(value.p), int(value.q))


def averaged(polynomial, variables):
    for variable in variables:
        start, end = DOMAINS[variable]
        primitive = polynomial.integrate(SYMBOLS[variable]).as_expr()
        difference = primitive.subs(SYMBOLS[variable], end) - primitive.subs(SYMBOLS[variable], start)
        polynomial = sympy.Poly(difference / (end - start), *SYMBOLS)
    return polynomial


def mean(polynomial):
    return exact(averaged(polynomial, range(3)).as_expr())


@pytest.mark.parametrize("arithmetic", [RATIONALS, FLOAT64, floating(40)], ids=str)
@settings(max_examples=6)
@given(POLYNOMIALS, trees(3))
def test_calculus_and_sensitivity(arithmetic, polynomial, tree):
    function = TreeFunction.from_sympy(polynomial, SYMBOLS, domain=DOMAINS, tree=tree, arithmetic=arithmetic)
    point = [Fraction(1, 3), Fraction(3, 2), Fraction(2)]

    def check(found, expected):
        assert_agrees(found, expected, arithmetic)

    check(function([point]), [exact(polynomial(*point))])
    check(function.gradient(point), [exact(polynomial.diff(symbol)(*point)) for symbol in SYMBOLS])
    check(function.derivative(1, 2).derivative(0)(point), exact(polynomial.diff(y, y, x)(*point)))
    check(function.fix({1: point[1]})(point[::2]), exact(polynomial(*point)))
    check(function.marginal([0, 2])(point[::2]), 3 * exact(averaged(polynomial, [1])(*point)))
    check(function.integral({2: "x^2"}), 6 * mean(polynomial * z**2))
    check(function.inner(function.derivative(0)), 6 * mean(polynomial * polynomial.diff(x)))
    check(function.mean(), mean(polynomial))

    groups = [group for size in range(4) for group in combinations(range(3), size)]
    closed = {
        g: mean(averaged(polynomial, set(range(3)) - set(g)) ** 2) - mean(polynomial) ** 2 for g in groups
    }
    variance, indices = closed[0, 1, 2], function.sobol_indices()
    check(function.variance(), variance)
    check(indices.first_order, [closed[(v,)] / variance for v in range(3)])
    check(indices.total, [1 - closed[others] / variance for others in [(1, 2), (0, 2), (0, 1)]])
    check(function.sobol_index([0, 2]), closed[0, 2] / variance)
    check(function.sobol_index([0, 2], "total"), 1 - closed[(1,)] / variance)
    check(
        function.sobol_index([0, 1], "interaction"), (closed[0, 1] - closed[(0,)] - closed[(1,)]) / variance
    )


@settings(max_examples=10)
@given(POLYNOMIALS, trees(3), st.sampled_from([None, Chebyshev(9, (0, 3))]))
def test_polynomials_come_back_without_loss(polynomial, tree, bases):
    expression = (polynomial.as_expr() + 1) * (x - 2 * z) ** 2
    assert (
        TreeFunction.from_sympy(expression, SYMBOLS, bases, tree=tree).to_sympy(SYMBOLS)
        == expression.expand()
    )


def test_the_composed_function_has_ranks_nine_five_and_three():
    level = symbols = sympy.symbols("x:8")
    while len(level) > 1:
        level = [(2 + t * s) ** 2 / 9 for t, s in zip(level[::2], level[1::2], strict=True)]
    tensor = TreeFunction.from_sympy(level[0], symbols, tree=DimensionTree.balanced(8)).tensor
    ranks = {(len(tensor.tree.variables(node)), rank) for node, rank in enumerate(tensor.exact_ranks())}
    assert ranks == {(1, 9), (2, 5), (4, 3), (8, 1)}
    assert tensor.shape == (9,) * 8 and tensor.storage == 2427


def test_a_product_of_sums_is_never_multiplied_out():
    symbols = sympy.symbols("x:40")
    function = TreeFunction.from_sympy(sympy.prod(1 + symbol for symbol in symbols), symbols)
    assert function.variance() == Fraction(4, 3) ** 40 - 1
    assert function.to_sympy(symbols).xreplace(dict.fromkeys(symbols, sympy.Integer(2))) == 3**40


def test_irrational_coefficients_and_other_bases():
    bases = [DirichletLegendre(3, (0, 1)).orthonormal(), Legendre(2, (0, "pi"))]
    function = TreeFunction.from_sympy(sympy.sqrt(2) * x * (1 - x) * y, [x, y], bases, arithmetic=FLOAT64)
    assert function([0.5, 3]) == pytest.approx(0.75 * math.sqrt(2), rel=1e-14)
    assert float(function.to_sympy([x, y]).subs({x: 0.5, y: 3})) == pytest.approx(
        0.75 * math.sqrt(2), rel=1e-14
    )


def test_ishigami_indices_on_mixed_bases():
    circle = Fourier(5, ("-pi", "pi"))
    nodes = np.linspace(-3, 3, 9)

    def fitted(basis, values):
        return np.linalg.lstsq(basis.evaluate(nodes), values)[0]

    bases = [circle, circle, Legendre(5, circle.domain)]
    one, wave = np.ones(9), np.sin(nodes)
    columns = [[wave, one], [one, 7 * wave**2], [1 + 0.1 * nodes**4, one]]
    factors = [fitted(basis, np.transpose(pair)) for basis, pair in zip(bases, columns, strict=True)]
    indices = TreeFunction(TreeTensor.from_factors(factors), bases).sobol_indices()
    parts = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225])
    first, second, mixed = parts / parts.sum()
    assert indices.first_order == pytest.approx([first, second, 0], abs=1e-12)
    assert indices.total == pytest.approx([first + mixed, second, mixed])


def test_weights_and_discrete_variables():
    function = TreeFunction.from_sympy(x * y, [x, y], domain=(0, 1))
    assert function.mean({0: "x"}) == Fraction(1, 3)
    assert function.variance(["x", "x"]) == Fraction(1, 4) - Fraction(4, 9) ** 2
    grid = (np.arange(10_000) + 0.5) / 10_000
    expected = np.average(grid, weights=1 / (2 + np.sin(grid**2))) / 2
    assert function.astype(FLOAT64).mean({0: "1/(2 + sin(x^2))"}) == pytest.approx(expected)
    table = np.array([[1, 2, 6], [3, 5, 1]])
    discrete = TreeFunction(TreeTensor.from_dense(table, arithmetic=RATIONALS), [Indicator(2), Indicator(3)])
    assert (discrete.integral(), discrete.mean(), discrete.variance()) == (18, 3, Fraction(11, 3))
    bump = TreeFunction(TreeTensor.from_dense([1.0]), Hermite(1))
    assert bump.mean("exp(-x^2/2)") == pytest.approx(np.pi**-0.25 / math.sqrt(2))


def test_a_large_mean_does_not_swamp_the_variance():
    function = TreeFunction.from_sympy(10**9 + x + 2 * y, [x, y], arithmetic=FLOAT64)
    assert function.variance() == pytest.approx(5 / 3, rel=1e-5)
    assert function.sobol_indices().first_order == pytest.approx([0.2, 0.8], rel=1e-5)


def test_truncation_measures_the_function_and_not_its_coefficients():
    last = np.eye(200)[-1]  # P₁₉₉ has a large coefficient here, but a small norm
    tensor = TreeTensor.from_factors([np.column_stack([np.eye(200)[0], last])] * 2, [1, 2])
    function = TreeFunction(tensor, Legendre(200, (-1, 1)))
    rounded = function.truncate(ranks=1)
    assert rounded.bases == function.bases and rounded([0.3, 0.4]) == pytest.approx(1)
    assert (function - rounded).norm() == pytest.approx(2 * 2 / 399)


def test_several_outputs():
    function = TreeFunction(TreeTensor.random([3, 3, 3], 2, outputs=2), Legendre(3, (0, 1)))
    points = np.random.default_rng(0).random((4, 5, 3))
    for results in (
        lambda f: f(points),
        lambda f: f.gradient(points),
        lambda f: f.marginal(1)(points[0, :, 0]),
        lambda f: f.sobol_indices().total,
        TreeFunction.integral,
        TreeFunction.variance,
    ):
        assert np.allclose(
            results(function), np.stack([results(function.output(k)) for k in (0, 1)], axis=-1)
        )


def test_a_thousand_factors_leave_the_range_of_floats():
    d = 1000
    function = TreeFunction(TreeTensor.from_factors([[10.0, 0.3]] * d), Legendre(2, (-1, 1)))
    assert function.scaled([1] * d).log() == pytest.approx(d * math.log(10.3))
    assert function.scaled_gradient([1] * d).log() == pytest.approx((d - 1) * math.log(10.3) + math.log(0.3))
    assert function.scaled_integral().log() == pytest.approx(d * math.log(20))
    assert function.scaled_norm().log() == pytest.approx(d * math.log(200.06) / 2)
    indices, ratio = function.sobol_indices(), 0.0003
    assert indices.first_order == pytest.approx(ratio / ((1 + ratio) ** d - 1))
    assert indices.total == pytest.approx(ratio * (1 + ratio) ** (d - 1) / ((1 + ratio) ** d - 1))
    with pytest.raises(errors.RangeError):
        function([1] * d)


@pytest.mark.parametrize("tree", [DimensionTree.linear(600), DimensionTree.balanced(600)])
def test_long_plain_contractions_need_no_exponent_per_entry(tree, monkeypatch):
    tensor = TreeTensor.random([3] * 600, 2, tree)
    tensor = tensor.with_cores([5 * core for core in tensor.cores])
    function = TreeFunction(tensor, Legendre(3))
    points = np.random.default_rng(0).uniform(-1, 1, (2, 600))
    precise = function.astype(floating(30))
    monkeypatch.setattr("exacttensor.arithmetic.wide_range.WideArray.of", None)
    gradient, expected = function.scaled_gradient(points), precise.scaled_gradient(points)
    assert gradient.log() == pytest.approx(expected.log(), abs=1e-6)
    square = precise.tensor.scaled_inner(precise.tensor)
    assert tensor.scaled_inner(tensor).log() == pytest.approx(square.log(), abs=1e-9)


def test_indices_of_terms_that_drift_apart():
    rising, falling = ([[0, size]] * 60 + [[0, 1 / size]] * 60 for size in (1e6, 1e-6))
    rising[0], falling[-1] = [1e6 / math.sqrt(3), 0], [2e6 / math.sqrt(3), 0]
    tensor = TreeTensor.from_factors(rising) + TreeTensor.from_factors(falling)
    total = TreeFunction(tensor, Legendre(2, (-1, 1))).sobol_indices().total
    assert total[[0, 1, -1]] == pytest.approx([0.8, 1, 0.2])


@pytest.mark.parametrize("arithmetic", [FLOAT64, RATIONALS, floating(40)], ids=str)
def test_files(arithmetic, tmp_path):
    bases = [Legendre(3, (0, 1)), Chebyshev(2, (0, 2)), Legendre(3, (0, 1))]
    function = TreeFunction(TreeTensor.random([3, 2, 3], 2, arithmetic=arithmetic) / 3, bases)
    function.save(tmp_path / "function.npz")
    loaded = et.load(tmp_path / "function.npz")
    assert loaded.bases == function.bases and loaded([0.1, 0.2, 0.3]) == function([0.1, 0.2, 0.3])


def test_plots_show_the_right_numbers():
    function = TreeFunction.from_sympy(x + 10 * y * z, SYMBOLS, domain=DOMAINS)
    (line,) = function.plot(1, at=[1, 0, 3]).lines
    assert np.allclose(line.get_ydata(), 1 + 30 * line.get_xdata())
    (mesh,) = function.plot([2, 0], resolution=3).collections
    assert np.allclose(mesh.get_array(), np.add.outer([0, 0.5, 1], [5, 10, 15]))
    assert [text.get_text() for text in function.tensor.plot().texts] == ["2", "2", "2", "2", "1"]
    dense = function.tensor.to_dense().astype(float)
    values = np.linalg.svd(dense.reshape(2, -1), compute_uv=False) / np.linalg.norm(dense)
    assert np.allclose(10 ** function.tensor.plot_singular_values().lines[0].get_ydata(), values)
    plt.close("all")


FUNCTION = TreeFunction(TreeTensor.random([2, 2], 2), Legendre(2, (0, 1)))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: TreeFunction(FUNCTION.tensor, Legendre(3, (0, 1))), errors.MismatchError, "3 functions"),
        (lambda: TreeFunction(FUNCTION.tensor, FUNCTION.bases[:1]), errors.MismatchError, "1 bases"),
        (
            lambda: FUNCTION + TreeFunction(FUNCTION.tensor, Legendre(2, (0, 2))),
            errors.MismatchError,
            "bases",
        ),
        (lambda: FUNCTION.inner(TreeFunction(FUNCTION.tensor, Hermite(2))), errors.MismatchError, "domains"),
        (lambda: FUNCTION(np.zeros((2, 3))), errors.MismatchError, "2 variables"),
        (lambda: FUNCTION([[0, 0], [0, 1.5]]), errors.InputError, r"point 1 has x\[1\] = 1.5"),
        (lambda: FUNCTION([0, np.nan]), errors.NonFiniteError, "NaN"),
        (lambda: FUNCTION.derivative(2), errors.InputError, "variable"),
        (lambda: TreeFunction(FUNCTION.tensor, Hermite(2)).mean(), errors.InputError, "weights"),
        (lambda: FUNCTION.variance("x - 1/4"), errors.InputError, "negative"),
        (
            lambda: TreeFunction.from_sympy(3, [x], arithmetic=FLOAT64).sobol_indices(),
            errors.InputError,
            "constant",
        ),
        (lambda: TreeFunction.from_sympy(sympy.sin(x * y), [x, y]), errors.FormulaError, "polynomial"),
        (lambda: TreeFunction.from_sympy(y / x, [x, y]), errors.FormulaError, "polynomial"),
        (lambda: TreeFunction.from_sympy(x * z, [x, y]), errors.FormulaError, "z"),
        (lambda: TreeFunction.from_sympy(x**2, [x], Legendre(2, (0, 1))), errors.MismatchError, "degree 2"),
        (lambda: TreeFunction.from_sympy(sympy.pi * x, [x]), errors.NotExactError, "rational"),
        (lambda: TreeFunction.from_sympy((x + y) ** 10**6, [x, y]), errors.LimitError, "power"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_gradient_of_several_outputs_in_one_variable():
    function = TreeFunction(TreeTensor(DimensionTree.linear(1), [[[0, 0], [1, 0], [0, 2]]]), Legendre(3))
    assert function.gradient([[0.5]]) == pytest.approx(np.array([[[1, 3]]]))  # of x and 3x² − 1


def test_moments_under_named_laws():
    from scipy import stats

    f = et.approximate("x^2 + 3*log(y) + z^30", [(-9, 11), (0.3, 3.3), (0, 1)], tol=1e-12).function
    laws = ["normal(1, 1)", stats.lognorm(0.15), "uniform(0.5, 1)"]
    powers = [2 * (1 - 0.5 ** (p + 1)) / (p + 1) for p in (30, 60)]
    parts = np.array([6, 9 * 0.15**2, powers[1] - powers[0] ** 2])
    assert f.mean(laws) == pytest.approx(2 + powers[0], rel=1e-9)
    assert f.variance(laws) == pytest.approx(parts.sum(), rel=1e-9)
    assert f.sobol_indices(laws).total == pytest.approx(parts / parts.sum(), rel=1e-8)
    assert f.mean([*laws[:2], "uniform"]) == pytest.approx(2 + 1 / 31, rel=1e-9)
    with pytest.raises(errors.InputError, match=r"probability 0\.046 outside"):
        f.mean({0: "normal(1, 5)"})
    with pytest.raises(errors.InputError, match="take a law"):
        f.integral(laws)
    with pytest.raises(errors.InputError, match="float64"):
        f.astype(floating(30)).mean(laws)


def test_a_law_respects_the_joints_of_a_basis():
    basis = PiecewiseLegendre(6, (0, 1), breakpoints=["1/7", "2/3"])
    f = TreeFunction(TreeTensor.random([basis.size] * 2, 2), basis)
    assert f.variance("triangular(0, 1, 1)") == pytest.approx(f.variance("x"), rel=1e-8)
