from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
import scipy.linalg
import sympy

import exacttensor as et
from exacttensor.arithmetic import floating
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.legendre import DirichletLegendre, Legendre
from exacttensor.errors import InputError, SingularError
from exacttensor.formulas.symbols import X

OSCILLATOR = et.Problem(2, (-5, 5), potential="sum(x[i]^2 for i in range(d))")
BOX_LEVEL = Fraction("1.000000000153434263978237227567344572058137225")  # root of ₁F₁((1 − λ)/4; 1/2; 25)
exactly = np.frompyfunc(Fraction, 1, 1)


def integrals(size):
    """Return the paper's Gram, stiffness and x² matrices on [−5, 5] as fractions, by sympy's polynomials."""
    functions = [sympy.Poly(sympy.legendre(k + 2, X / 5) - sympy.legendre(k, X / 5), X) for k in range(size)]

    def matrix(product):
        primitives = [[product(f, g).integrate() for g in functions] for f in functions]
        return np.array([[Fraction(str(p.eval(5) - p.eval(-5))) for p in row] for row in primitives])

    return {
        "gram": matrix(lambda f, g: f * g),
        "stiffness": matrix(lambda f, g: f.diff() * g.diff()),
        "x^2": matrix(lambda f, g: f * g * X**2),
    }


EXACT = integrals(5)
ROUNDED = {name: matrix.astype(float) for name, matrix in EXACT.items()}
LEVELS, MODES = scipy.linalg.eigh(ROUNDED["stiffness"] + ROUNDED["x^2"], ROUNDED["gram"])
GROUND = np.stack([MODES[:, :1]] * 2)


def quotient(factors, matrices):
    """Return the Rayleigh quotient of the full tensor in two variables, in the numbers given."""
    gram, local = matrices["gram"], matrices["stiffness"] + matrices["x^2"]
    vector = (factors[0] @ factors[1].T).ravel()
    return (
        vector
        @ (np.kron(local, gram) + np.kron(gram, local))
        @ vector
        / (vector @ np.kron(gram, gram) @ vector)
    )


def parts(*arguments, **keywords):
    return {name: part.value for name, part in et.diagnose(*arguments, **keywords).parts.items()}


def test_each_part_matches_its_oracle_and_they_add_up_exactly():
    factors = np.random.default_rng(0).standard_normal((2, 5, 3))
    given = ROUNDED | {"x^2": ROUNDED["x^2"].astype(np.float32)}
    loss = quotient(factors, given)
    diagnosis = et.diagnose(OSCILLATOR, factors, loss, matrices=given, whole_space=True)
    found = {name: part.value for name, part in diagnosis.parts.items()}
    true_quotient = quotient(exactly(factors), EXACT)
    working = quotient(exactly(factors), {name: exactly(m.astype(float)) for name, m in given.items()})
    assert sum(found.values()) == Fraction(loss) - 2 == diagnosis.loss - diagnosis.reference
    oracles = {
        "domain": 2 * BOX_LEVEL - 2,
        "assembly": working - true_quotient,
        "contraction": Fraction(loss) - working,
    }
    for name, oracle in oracles.items():
        assert abs(found[name] - oracle) <= diagnosis.parts[name].radius < 1e-25
    assert found["basis"] == pytest.approx(2 * LEVELS[0] - 2 * BOX_LEVEL, abs=1e-13)
    assert found["optimisation"] == pytest.approx(true_quotient - 2 * LEVELS[0], abs=1e-13)
    assert 0 <= Fraction(str(diagnosis.upper_bound)) - true_quotient < 1e-20
    assert float(diagnosis.conditions["gram"]) == pytest.approx(np.linalg.cond(ROUNDED["gram"]))
    assert (diagnosis.below_minimum, diagnosis.below_true, diagnosis.cause) == (False, False, None)


@pytest.mark.parametrize("fault", ["optimisation", "assembly", "unexplained", "domain"])
def test_a_planted_fault_moves_only_its_own_part(fault):
    before = parts(OSCILLATOR, GROUND, quotient(GROUND, ROUNDED), matrices=ROUNDED)
    factors = GROUND + 1e-3 * (fault == "optimisation")
    given = ROUNDED | {"x^2": ROUNDED["x^2"] - 1e-6 * (fault == "assembly") * ROUNDED["gram"]}
    loss = quotient(factors, given) - 1e-6 * (fault == "unexplained")
    diagnosis = et.diagnose(OSCILLATOR, factors, loss, matrices=given, whole_space=fault == "domain")
    assert [
        name for name, part in diagnosis.parts.items() if abs(part.value - before.get(name, 0)) > 1e-13
    ] == [fault]
    if fault in ("assembly", "unexplained"):
        assert diagnosis.cause == fault


def test_matrices_may_be_named_in_several_ways_and_differ_by_variable():
    problem = et.Problem(2, (-5, 5), kinetic=3, potential="7*x[0]^2 + 2*x[1]^2 + 1")
    wrong = ROUNDED["x^2"] - 1e-6 * ROUNDED["gram"]
    for given in (
        {"x**2": [wrong, ROUNDED["x^2"]]},
        {"potential": np.stack([7 * wrong, 2 * ROUNDED["x^2"]])},
    ):
        assert parts(problem, GROUND, 0, matrices=given)["assembly"] == pytest.approx(-7e-6)


def test_without_matrices_they_are_blamed_only_for_what_rounding_cannot_explain():
    exact = quotient(exactly(GROUND), EXACT)
    assert et.diagnose(OSCILLATOR, GROUND, exact - Fraction(1, 10**15)).cause == "contraction"
    blamed = et.diagnose(OSCILLATOR, GROUND, exact - Fraction(1, 10**9))
    assert (blamed.cause, blamed.parts["assembly"].radius) == ("assembly", None)
    single = et.diagnose(OSCILLATOR, GROUND.astype(np.float32), np.float32(exact - Fraction(1, 10**6)))
    assert (single.bits, single.cause) == (24, "contraction")


def test_cancelling_terms_are_named():
    causes = set()
    for large in (1e5, 2e5, 3e5, 4e5, 5e5, 6e5):
        factors = np.repeat(GROUND, 2, axis=2)
        factors[0] *= [large + 1, -large]
        diagnosis = et.diagnose(OSCILLATOR, factors)
        assert float(diagnosis.conditions["cancellation"]) == pytest.approx((2 * large + 1) ** 2)
        assert 1e-9 < abs(diagnosis.parts["contraction"].value) < Fraction(str(diagnosis.rounding_bound))
        causes.add(diagnosis.cause)
    assert causes == {"cancellation", None}
    assert diagnosis.digits_needed(1e-6) >= et.diagnose(OSCILLATOR, GROUND).digits_needed(1e-6) + 11


def test_a_long_running_product_takes_a_users_loss_below_the_minimum():
    vector, problem = MODES[:, 0] * 1.0001, OSCILLATOR.replace(dimension=300)
    errors = []
    for scale in np.linspace(1, 1.001, 4):
        norm, energy = (
            scale * vector @ m @ vector for m in (ROUNDED["gram"], ROUNDED["stiffness"] + ROUNDED["x^2"])
        )
        total = reduce(
            lambda sums, _: (sums[0] * norm, sums[1] * norm + sums[0] * energy), range(300), (1, 0)
        )
        diagnosis = et.diagnose(problem, [vector] * 300, total[1] / total[0], matrices=ROUNDED)
        errors.append((diagnosis.parts["contraction"].value, diagnosis.cause))
    assert min(errors)[1] == "contraction"


@pytest.mark.parametrize("seed", range(4))
def test_the_rounding_bound_holds_for_any_state_at_low_precision(seed):
    problem = et.Problem(3, (-1, 2), kinetic=0.3, potential="x[0]*x[1]/3 - 2*x[1]*x[2]^2 + x[2]^3 - 9")
    factors = np.random.default_rng(seed).standard_normal((3, 3, 3))
    state = et.CPFunction(et.CPTensor(factors, floating(4 + seed, "mpmath")), DirichletLegendre(3, (-1, 2)))
    diagnosis = et.diagnose(problem, state)
    error = abs(diagnosis.parts["assembly"].value + diagnosis.parts["contraction"].value)
    assert 0 < error < Fraction(str(diagnosis.rounding_bound)) < 10 ** (-seed)


def test_a_solved_coupled_problem_is_measured_against_bounds():
    problem = et.Problem(2, "line", potential="x[0]^2 + x[1]^2 + x[0]*x[1]/2")
    result = et.solve(problem, size=6, rank=1)
    diagnosis = et.diagnose(result)
    assert diagnosis.reference == pytest.approx(1.25**0.5 + 0.75**0.5, abs=1e-10)
    assert diagnosis.parts["optimisation"].value == pytest.approx(2 - diagnosis.reference, abs=1e-6)
    assert abs(diagnosis.parts["assembly"].value) < 1e-14
    assert (diagnosis.below_minimum, diagnosis.rounding_bound) == (False, None)
    assert et.diagnose(result, loss=1.9).below_true
    assert "<table>" in diagnosis._repr_html_()


def test_what_is_not_proved_is_an_estimate_or_undecided():
    problem = et.Problem(2, "line", potential="x[0]^2 + x[1]^2 + x[0]*x[1]^2/100")
    diagnosis = et.diagnose(problem, np.eye(3)[[0, 0]], 1.5, bases=Hermite(3, 2))
    assert (diagnosis.true_eigenvalue, diagnosis.below_minimum, diagnosis.cause) == (None, None, None)
    assert "galerkin_minimum" in diagnosis.to_json()["estimates"]
    assert sum(part.value for part in diagnosis.parts.values()) == diagnosis.loss - diagnosis.reference
    assert "unbounded below" in repr(diagnosis)


def test_coefficients_finer_than_float64_are_read_exactly():
    factors = exactly(GROUND) + Fraction(1, 3 * 10**20)
    factors[:, 1] += Fraction(1, 3)
    assert abs(parts(OSCILLATOR, factors, quotient(factors, EXACT))["contraction"]) < 1e-25


def test_a_zero_eigenvalue_gets_an_absolute_accuracy():
    diagnosis = et.diagnose(et.Problem(1, (0, 1), "neumann"), [[1.0, 0, 0]])
    assert diagnosis.loss == diagnosis.reference == 0
    assert diagnosis.digits_needed(1e-10) < 14


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((GROUND[:1],), {}, r"shape \(2, size, rank\)"),
        ((None,), {}, "the state is"),
        ((GROUND * np.nan,), {}, "coefficients: .*NaN"),
        ((GROUND * 1j,), {}, "complex"),
        ((GROUND, float("nan")), {}, "loss: .*not finite"),
        ((GROUND,), {"bases": Legendre(5, (-5, 5))}, "dirichlet condition"),
        ((GROUND,), {"assembly": "gaus"}, "did you mean 'gauss'"),
        ((GROUND,), {"matrices": ROUNDED}, "the loss that you saw"),
        ((GROUND, 2), {"matrices": {"mass": np.eye(5)}}, r"'mass'.*'gram', 'potential', 'stiffness', 'x\^2'"),
        ((GROUND, 2), {"matrices": {"gram": np.eye(4)}}, "5 functions"),
        ((GROUND, 2), {"matrices": {"gram": [[1, 2], [3]]}}, "'gram'"),
        ((GROUND, 2), {"matrices": ROUNDED | {"potential": np.eye(5)}}, "not both"),
    ],
)
def test_bad_input_is_named(arguments, keywords, message):
    with pytest.raises(InputError, match=message):
        et.diagnose(OSCILLATOR, *arguments, **keywords)


def test_a_zero_state_is_refused():
    with pytest.raises(SingularError, match="norm zero"):
        et.diagnose(OSCILLATOR, 0 * GROUND, 2)


@pytest.mark.parametrize("as_tree", [False, True])
@pytest.mark.parametrize("share", [0.5, 1 - 1e-6, 2])
def test_rounding_is_not_blamed_for_what_it_cannot_do(as_tree, share):
    basis = DirichletLegendre(10, (0, 1))
    gram, stiffness = basis.gram().rounded(), basis.stiffness().rounded()
    vector = scipy.linalg.eigh(stiffness, gram)[1][:, :1]
    state = et.CPFunction(et.CPTensor([vector] * 2), basis)
    loss = 2 * (vector.T @ stiffness @ vector / (vector.T @ gram @ vector)).item()
    problem, given = et.Problem(2, (0, 1)), {"gram": gram, "stiffness": stiffness}
    state = state.to_tree() if as_tree else state
    found = et.diagnose(problem, state, share * loss, matrices=given)
    assert found.cause == ("unexplained" if share < 1 else None)
    assert float(found.parts["unexplained"].value) == pytest.approx((share - 1) * loss)
    assert found.parts["contraction"].value == 0 and "than rounding can take it" in str(found)
    assert sum(part.value for part in found.parts.values()) == found.loss - found.reference
    assert "unexplained" not in et.diagnose(problem, state, loss, matrices=given).parts
