from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import exacttensor as et
from exacttensor.arithmetic import FLOAT64, RATIONALS, Real, floating
from exacttensor.bases import DirichletLegendre
from exacttensor.errors import DivergenceError, InputError, MismatchError
from exacttensor.optimize import LBFGS, Adam, GradientDescent, adam, minimise

ARITHMETICS = [FLOAT64, floating(40), floating(40, "mpmath")]


def bowl(parameters):
    return sum((p * p * p * p).sum() for p in parameters), [4 * p * p * p for p in parameters]


def rosenbrock(parameters):
    x, y = parameters
    valley = y - x * x
    return (100 * valley * valley + (1 - x) * (1 - x))[0], [-400 * x * valley - 2 * (1 - x), 200 * valley]


def textbook_adam(theta, steps, rate):
    m = v = 0
    for t in range(1, steps + 1):
        g = 4 * theta**3
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        theta = theta - rate * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return theta


@pytest.mark.parametrize(
    ("arithmetic", "size"), [*((a, 5) for a in ARITHMETICS), (FLOAT64, adam.COMPILED_SIZE)]
)
def test_adam_follows_the_published_algorithm(arithmetic, size):
    start = np.linspace(-1, 1, size)
    given = arithmetic.array(start)
    found = minimise(bowl, [given], Adam(0.01), 30, arithmetic)
    np.testing.assert_allclose(
        arithmetic.to_float(found.parameters[0]), textbook_adam(start, 30, 0.01), atol=1e-12
    )
    assert len(found.history) == 30 and (arithmetic.to_float(given) == start).all()


def test_float32_stays_float32():
    assert (
        minimise(bowl, [np.ones(3, np.float32)], Adam(lambda step: 0.1), 2).parameters[0].dtype == np.float32
    )


@pytest.mark.parametrize("arithmetic", ARITHMETICS, ids=str)
def test_lbfgs_reaches_the_working_precision(arithmetic):
    found = minimise(rosenbrock, [arithmetic.array([-1.2]), arithmetic.array([1])], LBFGS(), 100, arithmetic)
    error = abs(RATIONALS.export(RATIONALS.scalar(found.parameters[0][0])) - 1)
    assert error < Fraction(1, 10 ** ((arithmetic.digits or 16) - 4))


def test_gradient_descent_contracts_or_reports_divergence():
    def parabola(parameters):
        return parameters[0] @ parameters[0], [2 * parameters[0]]

    assert minimise(parabola, [np.ones(1)], GradientDescent(0.25), 10).parameters[0] == 2.0**-10
    with np.errstate(over="ignore"), pytest.raises(DivergenceError):
        minimise(parabola, [np.ones(1)], GradientDescent(1e6), 100)


def test_an_interrupt_keeps_the_parameters():
    def press(step, value, parameters):
        if step == 3:
            raise KeyboardInterrupt

    found = minimise(bowl, [np.ones(2)], Adam(0.1), 50, callback=press, interruptible=True)
    assert found.interrupted and len(found.history) == 3 and (found.parameters[0] < 0.8).all()


def test_a_comparison_of_numpy_numbers_ends_the_run():
    found = minimise(bowl, [np.ones(2)], Adam(0.1), 100, callback=lambda step, value, _: value < 0.1)
    assert found.history[-1] < 0.1 <= found.history[-2]


def parabola(parameters, scale=1):
    (x,) = parameters
    return ((x - 0.25) ** 2).sum() * scale, [2 * (x - 0.25) * scale]


@pytest.mark.parametrize("optimiser", [Adam(0.05), GradientDescent(0.1), LBFGS()])
@pytest.mark.parametrize(("start", "arithmetic"), [([1, 2], FLOAT64), ([1.0, 2.0], floating(40))])
def test_the_start_is_rounded_into_the_arithmetic(optimiser, start, arithmetic):
    (found,) = minimise(parabola, [np.array(start)], optimiser, 300, arithmetic).parameters
    assert found.dtype == arithmetic.dtype and arithmetic.to_float(found) == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_lbfgs_is_blind_to_the_scale_of_the_objective(scale):
    assert minimise(lambda p: parabola(p, scale), [np.ones(2)], LBFGS(), 20).parameters[0] == pytest.approx(
        0.25
    )


def test_unfit_gradients_and_settings_are_refused():
    with pytest.raises(MismatchError, match=r"\(3, 2\)"):
        minimise(lambda p: (1.0, [p[0].T]), [np.ones((2, 3))], Adam(), 1)
    with pytest.raises(MismatchError, match="N-digit"):
        minimise(lambda p: (p[0][0], [np.ones(2)]), [np.ones(2)], Adam(), 1, floating(40))
    with pytest.raises(DivergenceError, match="parameter"):
        minimise(lambda p: (1.0, [p[0] * np.nan]), [np.ones(2)], Adam(), 1)
    with pytest.raises(InputError, match="beta1"):
        minimise(parabola, [np.ones(2)], Adam(beta1=1), 1)


@pytest.mark.parametrize("optimiser", [Adam(0.05), LBFGS()])
def test_our_own_quotient_descends_at_fifty_digits(optimiser):
    fifty, problem, basis = floating(50), et.Problem(2, (0, 1)), DirichletLegendre(4, (0, 1))

    def quotient(factors):
        return et.rayleigh_quotient(problem, et.CPFunction(et.CPTensor(factors, fifty), basis))

    found = minimise(quotient, [np.array([[1], [0.1], [0], [0]])] * 2, optimiser, 20, fifty)
    assert found.history[-1] < found.history[0] and 0 < found.history[-1] / (2 * np.pi**2) - 1 < 0.01
    assert all(type(number) is Real for number in [*found.history, *found.parameters[0].flat])


@pytest.mark.parametrize("convert", [mpmath.mpmathify, lambda x: Fraction(*x.as_integer_ratio()), str])
def test_gradients_of_any_exact_type_are_taken(convert):
    def objective(parameters):
        value, (gradient,) = parabola(parameters)
        return convert(value), [np.vectorize(convert, "O")(gradient)]

    (found,) = minimise(objective, [[1, 2]], LBFGS(), 9, floating(30).working).parameters
    assert abs(found * 4 / 3 - Fraction(1, 3)).max() < 1e-29


def test_an_objective_may_wait_for_its_own_threads():
    def objective(parameters):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(floating(20).array, [1]).result(timeout=20)
        return parabola(parameters)

    assert abs(minimise(objective, [[1]], LBFGS(), 5, digits=30).parameters[0][0] - 0.25) < 1e-29
