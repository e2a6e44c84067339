"""The strategies keep their promises, and a false identity shrinks to its smallest counterexample."""

import subprocess
import sys

import pytest
import sympy
from hypothesis import find, given, settings
from hypothesis import strategies as st

from exacttensor import strategies
from exacttensor.arithmetic import RATIONALS
from exacttensor.bases import Interval, Legendre
from exacttensor.errors import InputError

x = sympy.Symbol("x")
thorough = settings(max_examples=300, database=None)


@given(st.data(), strategies.intervals(bounded=None), st.sampled_from([None, "dirichlet", "neumann"]))
def test_bases_have_what_was_asked(data, domain, boundary):
    basis = data.draw(strategies.bases(domain=domain, min_size=2, smoothness=1, boundary=boundary))
    assert basis.domain == domain and 2 <= basis.size <= 6 and basis.smoothness >= 1
    assert boundary is None or basis.in_operator_domain(boundary)
    assert domain.start < data.draw(strategies.points(domain)) < domain.end


@given(strategies.weights(4, nonnegative=True), strategies.rationals())
def test_a_nonnegative_weight(weight, point):
    assert weight != 0 and sympy.degree(weight, x) <= 4 and weight.subs(x, point) >= 0


@settings(max_examples=10)
@given(st.data(), st.lists(strategies.intervals(), min_size=1, max_size=3))
def test_functions_live_on_the_given_domains(data, domains):
    for strategy in (strategies.functions, strategies.cp_functions):
        function = data.draw(strategy(domains, boundary="dirichlet"))
        assert [basis.domain for basis in function.bases] == domains and function.arithmetic == RATIONALS
        assert function([domain.end for domain in domains]) == 0


@given(strategies.tensors((2, 3), outputs=2, digits=30), strategies.cp_tensors((2, 3), max_rank=1))
def test_tensors_have_the_given_shape(tensor, cp):
    assert tensor.shape == cp.shape == (2, 3) and (tensor.outputs, cp.rank, tensor.arithmetic.digits) == (
        2,
        1,
        30,
    )


def test_false_identities_shrink():
    pairs = st.tuples(strategies.bases(), strategies.weights())
    basis, weight = find(pairs, lambda pair: pair[0].matrix(pair[1]).bandwidth > 0, settings=thorough)
    assert (basis, weight) == (Legendre(2, (0, 1)), x)
    assert find(strategies.intervals(), lambda domain: True) == Interval(0, 1)
    tensor = find(strategies.tensors(), lambda tensor: max(tensor.exact_ranks()) > 1, settings=thorough)
    assert tensor.shape == (2, 2)


def test_impossible_wishes_are_named():
    for strategy in (
        strategies.bases("hermite", (0, 1)),
        strategies.bases("legendr"),
        strategies.functions((0, 1)),
    ):
        with pytest.raises(InputError):
            find(strategy, lambda _: True)


def test_hypothesis_is_optional():
    program = (
        "import sys; sys.modules['hypothesis'] = None\n"
        "from exacttensor.bases import make_basis; make_basis('sine', 2); print('works')\n"
        "from exacttensor import strategies"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "works" in result.stdout and "exacttensor[strategies]" in result.stderr
