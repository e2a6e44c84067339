"""Whatever the library hands out, it takes back: in every arithmetic, and from threads.

A walk passes a function of two variables through the public calls in a random order, and a polynomial with rational
coefficients follows it in sympy. Each step feeds numbers, arrays or objects that one call returned into another.
"""

import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from tempfile import TemporaryDirectory

import mpmath
import numpy as np
import pytest
import sympy
from flint import arb, ctx

import exacttensor as et
from exacttensor.arithmetic import COMPLEX128, FLOAT64, RATIONALS, SYMBOLIC, Balls, Complex, Real, floating
from exacttensor.bases import DirichletLegendre, Legendre
from exacttensor.certify import certify
from exacttensor.errors import ExactTensorError, ToleranceWarning
from exacttensor.optimize import LBFGS, minimise

X, Y = SYMBOLS = sympy.symbols("x0 x1")
POINTS = [[Fraction(1, 3), Fraction(4, 7)], [Fraction(9, 10), Fraction(1, 5)]]
THIRTY = floating(30)
HANDED_OUT = {
    FLOAT64: float,
    THIRTY: Real,
    floating(30, "mpmath"): Real,
    COMPLEX128: (float, complex),
    THIRTY.complex: (Real, Complex),
    RATIONALS: Fraction,
    Balls(30): arb,
    SYMBOLIC: sympy.Expr,
}
OPERATOR = et.Operator("x[1]*D[0] + 2", 2)
STEPS = []


def step(function):
    """A step takes a function and its polynomial, and returns the next pair."""
    STEPS.append(function)
    return function


def integral(polynomial):
    return sum(c / ((m + 1) * (n + 1)) for (m, n), c in sympy.Poly(polynomial, X, Y).terms())


def applied(polynomial):
    return Y * polynomial.diff(X) + 2 * polynomial


def number(f, value):
    """Return a number after checking that it has the type which the manual states."""
    assert isinstance(value, HANDED_OUT[f.arithmetic]), type(value)
    return value


def array(f, values):
    for value in np.ravel(values).tolist():
        number(f, value)
    return values


def tolerance(f):
    return 10.0 ** (4 - (getattr(f.arithmetic, "digits", None) or 16))


def on_tree(f, tensor):
    return et.TreeFunction(tensor, f.bases)


@step
def scaled_by_its_integrals(f, p):
    return f * number(f, f.integral()) / number(f, f.inner(f)), p * integral(p) / integral(p * p)


@step
def shifted_by_its_value(f, p):
    values = array(f, f(POINTS))
    return f + values[0], p + p.subs(dict(zip(SYMBOLS, POINTS[0], strict=True)))


@step
def multiplied_by_its_marginal(f, p):
    weight = et.TreeFunction.from_sympy(1 + Y, SYMBOLS, domain=(0, 1)).astype(f.arithmetic)
    return f * weight + number(f, f.marginal([0]).integral()), p * (1 + Y) + integral(p)


@step
def through_dense(f, p):
    dense = array(f, f.tensor.to_dense())
    return on_tree(f, et.TreeTensor.from_dense(dense, arithmetic=f.arithmetic)), p


@step
def through_trains_and_tucker(f, p):
    train = et.TreeTensor.from_train([array(f, core) for core in f.to_tree().tensor.to_train()], f.arithmetic)
    return on_tree(f, et.TreeTensor.from_tucker(*train.to_tucker(), f.arithmetic)), p


@step
def through_its_cores(f, p):
    tensor = f.to_tree().tensor
    cores = [array(f, core) for core in tensor.cores]
    return on_tree(f, et.TreeTensor(tensor.tree, cores, tensor.arithmetic, tensor.exponent)), p


@step
def through_cp(f, p):
    dense = f.tensor.to_dense()
    tensor = et.CPTensor([dense, np.eye(dense.shape[1], dtype=int)], f.arithmetic)
    return et.CPFunction(
        et.CPTensor([array(f, one) for one in tensor.to_factors()], f.arithmetic), f.bases
    ), p


@step
def through_rounded_matrices(f, p):
    basis = f.bases[0]
    gram = array(f, basis.gram().rounded(f.arithmetic))
    inverse = f.arithmetic.solve(f.arithmetic.array(gram), f.arithmetic.eye(basis.size))
    return type(f)(f.tensor.apply({0: gram}).apply({0: inverse}), f.bases), p


@step
def through_values_of_the_basis(f, p):
    rows = [
        array(f, basis.evaluate([point], f.arithmetic))[0]
        for basis, point in zip(f.bases, POINTS[1], strict=True)
    ]
    value = number(f, f.tensor.scaled_total(dict(enumerate(rows))).value())
    return f + value, p + p.subs(dict(zip(SYMBOLS, POINTS[1], strict=True)))


@step
def through_sympy(f, p):
    return et.TreeFunction.from_sympy(
        f.to_tree().to_sympy(SYMBOLS), SYMBOLS, domain=(0, 1), arithmetic=f.arithmetic
    ), p


@step
def through_a_file_and_a_pickle(f, p):
    with TemporaryDirectory() as folder:
        f.save(f"{folder}/f.npz")
        return pickle.loads(pickle.dumps(et.load(f"{folder}/f.npz"))), p


@step
def truncated(f, p):
    unit = f.to_tree().orthonormal()
    return unit.truncate(number(f, unit.norm()) / unit.norm() * tolerance(f) / 100), p


@step
def fitted_by_products(f, p):
    fit = et.fit_cp(f.to_tree().tensor, min(f.tensor.shape), tol=tolerance(f) / 100)
    return et.CPFunction(fit.tensor, f.bases), p


@step
def under_an_operator(f, p):
    part = f * number(f, OPERATOR.form(f, f)) / f.inner(f)
    return OPERATOR @ f + part, applied(p) + p * integral(p * applied(p)) / integral(p * p)


@step
def under_an_operator_with_its_numbers(f, p):
    operator = et.Operator("c*x[0] + 1", 2, {"c": f.integral()}) * f.inner(f)
    return pickle.loads(pickle.dumps(operator)) @ f, (integral(p) * X + 1) * p * integral(p * p)


@step
def shifted_by_a_loss(f, p):
    mass = f.integral()
    loss = pickle.loads(pickle.dumps(et.Loss(lambda u: OPERATOR.form(u, f) + mass * (u**3).integral(), f)))
    value, gradients = loss(loss.parameters)
    array(f, gradients[0])
    return loss.function(loss.parameters) + number(f, value), p + integral(p * applied(p)) + integral(
        p
    ) * integral(p**3)


@step
def shifted_by_its_quotient(f, p):
    value, _ = et.rayleigh_quotient(et.Problem(2, (0, 1), "neumann", potential="x[0]"), f)
    return f + number(f, value), p + integral(p.diff(X) ** 2 + p.diff(Y) ** 2 + X * p * p) / integral(p * p)


@step
def scaled_by_a_minimiser(f, p):
    target = f.integral()
    found = minimise(
        lambda x: ((x[0][0] - target) ** 2, [2 * (x[0] - target)]), [[0]], LBFGS(), 9, f.arithmetic
    )
    return f * array(f, found.parameters[0])[0], p * integral(p)


@step
def through_cross(f, p):
    found = et.cross(f.tensor.entries, f.tensor.shape, tol=tolerance(f) / 10, arithmetic=f.arithmetic)
    return on_tree(f, found.tensor), p


@step
def as_a_black_box(f, p):
    options = {"tol": tolerance(f) / 10, "arithmetic": f.arithmetic}
    total = number(f, et.integrate(f, (0, 1), 2, **options).value)
    return et.approximate(f, (0, 1), 2, **options).function + total, p + integral(p)


@step
def shifted_by_a_level(f, p):
    """The lowest level of a constant potential, under Neumann's condition, is that constant."""
    problem = et.Problem(2, (0, 1), "neumann", potential="c", constants={"c": f.integral()})
    result = pickle.loads(
        pickle.dumps(et.solve(problem, digits=getattr(f.arithmetic, "digits", None), size=2))
    )
    assert (
        et.verify(result)
        and abs(certify(problem, result.states[0]).upper_bounds[0] - result.eigenvalues[0]) < 1e-12
    )
    if f.arithmetic not in (FLOAT64, THIRTY):
        return f, p
    return f * result.states[0].inner(result.states[0]) + result.eigenvalues[0], p + integral(p)


@step
def as_a_source(f, p):
    """Under Neumann's condition, the solution of −Δu + u = f has the integral of f."""
    digits = getattr(f.arithmetic, "digits", None)
    source = f.marginal([0])
    solution = et.solve_linear(
        et.Problem(1, (0, 1), "neumann", potential="1"), source, tol=1e-4, digits=digits
    )
    solution = pickle.loads(pickle.dumps(solution))
    assert et.verify(solution) and abs(solution.function.integral() / Fraction(integral(p)) - 1) < 1e-4
    return f, p


@step
def as_a_start_of_heat_flow(f, p):
    """Under Neumann's condition, heat is conserved."""
    problem, time = et.Problem(1, (0, 1), "neumann"), f.inner(f) / f.inner(f)
    motion = pickle.loads(pickle.dumps(et.evolve(problem, f.marginal([0]), time, imaginary=True, tol=1e-2)))
    assert abs(motion.state.integral() / Fraction(integral(p)) - 1) < 1e-2
    return f, p


def start(arithmetic, rng):
    a, b, c = (sympy.Rational(int(n), 7) for n in rng.integers(1, 9, 3))
    polynomial = a + b * X * Y + c * X**2
    return et.TreeFunction.from_sympy(polynomial, SYMBOLS, domain=(0, 1)).astype(arithmetic), polynomial


def walk(arithmetic, seed):
    """Return the values after each step, or the name of its error. Three steps make a chain."""
    rng, trail = np.random.default_rng(seed), {}
    for count, place in enumerate(rng.permutation(len(STEPS))):
        if count % 3 == 0:
            f, p = start(arithmetic, rng)
        name = STEPS[place].__name__
        try:
            f, p = STEPS[place](f, p)
        except ExactTensorError as error:
            trail[name] = error
            continue
        values = array(f, f(POINTS))
        # flint prints a ball at the process's precision, which another thread may hold just now.
        trail[name] = [value.str(60) if isinstance(value, arb) else str(value) for value in values]
        for value, point in zip(values, POINTS, strict=True):
            exact = Fraction(p.subs(dict(zip(SYMBOLS, point, strict=True))))
            value = value.mid() if isinstance(value, arb) else value
            error = floating(60).complex.scalar(value) / exact - 1
            assert f.arithmetic == arithmetic and abs(error) < 100 * tolerance(f), (name, list(trail))
    return trail


@pytest.fixture(autouse=True)
def coarse_settings():
    """Nothing may lean on the settings of mpmath or flint, or leave them changed."""
    with (
        mpmath.workdps(5),
        ctx.workprec(12),
        warnings.catch_warnings(action="ignore", category=ToleranceWarning),
    ):
        yield
        assert (mpmath.mp.dps, ctx.prec) == (5, 12)


@pytest.mark.parametrize("arithmetic", HANDED_OUT, ids=str)
def test_outputs_go_into_other_calls(arithmetic):
    refused = {name: found for name, found in walk(arithmetic, 0).items() if isinstance(found, Exception)}
    assert len(refused) <= (
        0 if arithmetic in (FLOAT64, THIRTY, floating(30, "mpmath")) else len(STEPS) // 2
    ), refused


def test_threads_give_the_serial_results():
    def values(arithmetic):
        return {name: str(found) for name, found in walk(arithmetic, 1).items()}

    arithmetics, interval = [FLOAT64, THIRTY, Balls(30), FLOAT64], sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(values, arithmetics))
    finally:
        sys.setswitchinterval(interval)
    assert together == list(map(values, arithmetics))


def test_eight_solves_on_four_threads():
    def bounds(k):
        result = et.solve(et.Problem(1, (-2, 3), potential=f"cosh({k}/9)*x^2 + sin(x)"), size=12)
        return result.lower_bounds, result.upper_bounds

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(bounds, range(8))) == list(map(bounds, range(8)))


def test_a_rounded_matrix_keeps_its_digits():
    for matrix in (Legendre(3).gram().rounded(floating(50)), Legendre(3).gram().rounded(digits=50)):
        square = (matrix @ matrix)[1, 1]
        assert isinstance(square, mpmath.mpf) and abs(square - Fraction(4, 9)) < 1e-50


def test_every_kind_of_result_pickles():
    problem = et.Problem(2, (0, 1), potential="x[0]*x[1]")
    result = et.solve(problem, digits=20, size=3)
    basis, state = DirichletLegendre(3, (0, 1)), result.states[0]
    things = [
        problem,
        result,
        result.certificate,
        et.verify(result),
        state,
        state.tensor,
        state.scaled_norm(),
    ]
    things += [
        basis.orthonormal(),
        basis.stiffness(),
        basis.inspect(),
        basis.products(3),
        state.tensor.hosvd(1e-3),
    ]
    things += [
        et.diagnose(problem, state),
        et.fit_cp(state.tensor, 1),
        state.sobol_indices(),
        state.maximum(),
    ]
    for thing in things:
        assert repr(pickle.loads(pickle.dumps(thing))) == repr(thing)
