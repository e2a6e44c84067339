"""The enclosure of ⟨f, u⟩ holds for any trial function and any witness, and `verify` accepts no more than it."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
from flint import arb

import exacttensor as et
from exacttensor.arithmetic import Balls
from exacttensor.bases import DirichletLegendre, Legendre, PiecewiseC0, PiecewiseC1
from exacttensor.certify.check.linear.comparison import below
from exacttensor.certify.check.linear.enclosure import enclose_form
from exacttensor.certify.check.linear.forms import forms_of
from exacttensor.certify.check.linear.heat_kernel import Frame, HeatKernel, require_operator_domain
from exacttensor.certify.check.splitting import remainder
from exacttensor.certify.check.witness import FAILURES
from exacttensor.certify.search.coupled import diagonal_pieces
from exacttensor.errors import InputError

INTEGRAL = arb("0.0351442537387884288971")  # of the solution of −Δu = 1 on the unit square
PROBLEM = et.Problem(2, (0, 1))


@pytest.fixture(scope="module", params=[None, "linear"])
def solution(request):
    return et.solve_linear(PROBLEM, "1", tol=1e-6, tree=request.param)


def bounds_with(solution, trial, heat):
    forms = forms_of(PROBLEM, solution.equation.source, trial, 6)
    with forms.balls.context():
        return enclose_form(forms, arb(19), heat)


@pytest.mark.parametrize(
    ("step", "first", "last"), [(3.0, 0, 0), (3.0, -4, 0), (4.0, -3, 1), (0.3, -60, 3), (0.3, -60, 12)]
)
def test_the_sum_of_exponentials_lies_above_the_reciprocal(step, first, last):
    with Balls(40).context():
        terms = HeatKernel((), None, (), (), step, first, last).terms()
        for y in (0, *np.geomspace(1e-3, 1e12, 300)):
            assert sum(c * (-t * y).exp() for t, c in terms) * (1 + arb(y)) > 1


def test_any_frame_gives_a_true_bound(solution):
    heat, random = solution.certificate.witness.inverses[0].heat, np.random.default_rng(0)
    basis, vectors = heat.frames[0].basis, heat.frames[0].vectors
    for noise in (0, 1e-4, 0.1):
        mixing = np.eye(len(vectors)) + noise * random.standard_normal(vectors.shape)
        for frame in (Frame(basis, vectors @ mixing), Frame(basis, (vectors @ mixing)[:, :3])):
            lower, upper = bounds_with(solution, solution.trials[0], replace(heat, frames=(frame,) * 2))
            assert lower < INTEGRAL < upper


def test_any_count_of_times_gives_a_true_bound(solution):
    heat = solution.certificate.witness.inverses[0].heat
    uppers = [bounds_with(solution, solution.trials[0], replace(heat, count=n))[1] for n in (0, 1, 2, None)]
    assert all(upper > INTEGRAL for upper in uppers) and uppers[-1] < uppers[0]


def test_false_hypotheses_are_refused(solution):
    heat = solution.certificate.witness.inverses[0].heat
    outside = [
        Frame(basis, np.eye(3)) for basis in (Legendre(3, (0, 1)), PiecewiseC0(3, (0, 1), [0.5], "dirichlet"))
    ]
    for changes in (
        {"shifts": (sympy.S(10),) * 2},
        {"shifts": (-sympy.S.One,) * 2},
        *({"frames": (f,) * 2} for f in outside),
    ):
        with Balls(30).context(), pytest.raises(FAILURES):
            replace(heat, **changes).expansion(PROBLEM, below(PROBLEM), Balls(30))


def test_any_trial_function_is_enclosed(solution):
    heat = solution.certificate.witness.inverses[0].heat
    hats = PiecewiseC0(
        3, (0, 1), [0.5], "dirichlet"
    )  # whose residual, taken cell by cell, would prove too much
    for basis in (DirichletLegendre(3, (0, 1)), hats):
        trial = et.TreeFunction(et.TreeTensor.random((3, 3), 2) / 20, basis)
        lower, upper = bounds_with(solution, trial, heat)
        assert lower < INTEGRAL < upper < 10
    with pytest.raises(FAILURES, match="dirichlet"):
        bounds_with(solution, et.TreeFunction(trial.tensor, Legendre(3, (0, 1))), heat)


def test_a_robin_condition_is_checked_exactly():
    problem = et.Problem(1, (0, 2), ["robin(3)", "robin(1/2)"])
    place = (
        [problem.one_dimensional(0)],
        PiecewiseC1(7, (0, 2), [1], ("robin(3)", "robin(0.5)")),
        problem.ends[0],
    )
    require_operator_domain(*place)
    with pytest.raises(FAILURES, match="slope"):
        require_operator_domain(place[0], replace(place[1], boundary=("robin(3)", "robin(-1/2)")), place[2])


def test_a_varying_diffusion_is_bounded_from_below():
    problem = et.Problem(2, (0, 1), operator="-D[0]*(1 + 5*(x - y)^2)*D[0] - D[1]*(3 - x*y)*D[1]")
    first, second = (part.kinetic for part in below(problem).parts)
    assert 0.9 < first <= 1 and 1.9 < second <= 2


def test_verify_rejects_what_the_witness_does_not_prove(solution):
    stored = solution.certificate
    lower, upper, error = stored.enclosure
    assert et.verify(solution) and "Verified" in repr(et.verify(solution))
    for changes in ({"lower": upper}, {"upper": lower}, {"error": error / 2}):
        forged = replace(stored, enclosure=stored.enclosure._replace(**changes))
        assert len(et.verify(replace(solution, known=forged)).failures) == 1
    for changes in (
        {"known": replace(stored, witness=None)},
        {"known": stored, "trials": (solution.trials[0] * 1.01,)},
        {"known": stored, "equation": replace(solution.equation, formula=et.Operator("1.001", 2))},
    ):
        assert not et.verify(replace(solution, **changes))


def test_boundary_values_with_a_hidden_jump_are_refused():
    """The derivative of atan(1/x) is smooth as a formula, and misses the point mass at 0."""
    with pytest.raises(InputError, match=r"boundary_values.*jump"):
        et.solve_linear(et.Problem(1, (-1, 1)), "1 + x", boundary_values="atan(1/x)")


@pytest.mark.parametrize(
    ("domain", "boundary", "coefficient"),
    [((-1, 1), "dirichlet", "2 + atan(1/x[0])"), ((0, 1), "neumann", "1/x[0]")],
)
def test_a_flux_that_jumps_or_leaks_at_an_end_gives_no_residual(domain, boundary, coefficient):
    problem = et.Problem(1, domain, boundary, operator=f"-D[0]*({coefficient})*D[0]")
    basis = PiecewiseC1(8, domain, boundary=boundary)
    require_operator_domain([et.Problem(1, domain).one_dimensional(0)], basis, problem.ends[0])
    with pytest.raises(FAILURES):
        require_operator_domain([problem.one_dimensional(0)], basis, problem.ends[0])


def test_a_frame_meets_the_robin_condition_of_the_comparison():
    """With less kinetic energy and the same term at the end, the condition on the slope is another."""
    operator = "-D[0]^2 - D[1]^2 - D[2]^2 - D[0]*D[1]"
    problem = et.Problem(3, (0, 1), ["dirichlet", "dirichlet", "robin(-1/2)"], operator=operator)
    part, basis = below(problem).parts[2], DirichletLegendre(2, (0, 1))
    assert remainder(below(problem), diagonal_pieces(below(problem))).parts[2] == part
    with pytest.raises(FAILURES, match="another Robin"):
        require_operator_domain([part.having(sympy.S.Half, part.potential).operator], basis, problem.ends[2])
