import pickle

import numpy as np
import pytest
import scipy.linalg
import sympy

from exacttensor import Operator, Problem
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases import DirichletLegendre, Legendre
from exacttensor.errors import InputError, ProblemError
from exacttensor.formulas.symbols import X
from exacttensor.operators.discrete import discretise
from exacttensor.operators.local import LocalOperator


def levels(problem, basis):
    mass, energy = discretise(problem.operator(), [basis], FLOAT64).matrices[0]
    return scipy.linalg.eigvalsh(energy, mass)


def kinds(problem, variable=0):
    return tuple(end.kind for end in problem.ends[variable])


def test_an_operator_of_schrodinger_form_is_recognised():
    problem = Problem(2, "line", operator="-D[0]^2/2 - D[1]*D[1] - x[0]*x[1]", potential="x^2 + y^2")
    assert problem == Problem(2, "line", kinetic=[0.5, 1], potential="x^2 + y^2 - x*y")
    assert problem.is_schrodinger
    assert Problem(2, "line", potential=problem.potential).terms == problem.terms
    assert Problem(1, "half-line", [["neumann", "robin(1)"]]).boundaries == ("neumann",)


def test_only_a_problem_of_schrodinger_form_has_kinetics():
    crossed = Problem(2, "line", operator="-D[0]^2 - 2*D[1]^2 - D[0]*D[1]")
    assert crossed.kinetic_matrix == {(0, 0): 1, (1, 1): 2, (0, 1): sympy.S.Half, (1, 0): sympy.S.Half}
    assert not crossed.is_separable
    others = [{"weight": 2}, {"boundary": "robin(1)"}, {"boundary": [["dirichlet", "neumann"]]}]
    for problem in [crossed, Problem(1, "levels(3)"), *(Problem(1, (0, 1), **keys) for keys in others)]:
        with pytest.raises(ProblemError, match="Schrödinger form"):
            _ = problem.kinetics
        assert pickle.loads(pickle.dumps(problem)) == problem


def test_an_end_where_the_leading_coefficient_vanishes_fast_enough_is_free():
    legendre = Problem(1, (-1, 1), operator="-D[0]*(1 - x^2)*D[0]")
    assert kinds(legendre) == ("friedrichs", "friedrichs")
    np.testing.assert_allclose(levels(legendre, Legendre(4)), [0, 2, 6, 12], atol=1e-12)
    assert legendre == Problem(1, (-1, 1), operator="(x^2 - 1)*D[0]^2 + 2*x*D[0]")
    assert kinds(Problem(1, (0, "pi/2"), operator="-D[0]*sin(x)*D[0]")) == ("friedrichs", "dirichlet")
    assert kinds(Problem(1, (0, "pi/2"), operator="-D[0]*cos(x)^2*D[0]")) == ("dirichlet", "friedrichs")
    layered = Problem(1, (0, 2), "robin(3)", operator="-D[0]*(1 if x < 1 else 4)*D[0]")
    assert layered.one_dimensional(0).ends == (3, 12)
    assert kinds(Problem(1, "half-line", operator="-D[0]*sqrt(x)*D[0]")) == ("dirichlet", "infinite")


def test_a_robin_condition_enters_with_the_leading_coefficient():
    # u = cos(kx) has u′(1) + cu(1) = 0 for c = k tan k.
    problem = Problem(1, (-1, 1), "robin(c)", kinetic=3, constants={"c": "tan(1/2)/2"})
    assert levels(problem, Legendre(14))[0] == pytest.approx(3 / 4, rel=1e-12)


def test_a_weight_is_the_first_channel():
    # −u″ = λu/x² on (1, e) has u = √x sin(π log x).
    problem = Problem(1, (1, "E"), weight="1/x^2")
    assert levels(problem, DirichletLegendre(18, (1, "E")))[0] == pytest.approx(np.pi**2 + 0.25, rel=1e-11)


def test_a_sum_is_separable_relative_to_its_weight():
    weight = "(1 + x^2)*(3 - y)"
    operator = f"-D[0]^2*(3 - y) - (1 + x^2)*D[1]*y*D[1] + 5*{weight}"
    problem = Problem(2, (1, 2), operator=operator, weight=weight)
    assert problem.is_separable
    scale = sympy.cancel(problem.weights[1] / (3 - X))
    assert problem.one_dimensional(0) == LocalOperator(1 / scale, 0)
    assert problem.constant == 5
    assert problem.mass == Operator(weight, 2)
    assert problem.hamiltonian == Operator(operator, 2)
    assert not Problem(2, (1, 2), weight=weight).is_separable


def test_a_file_states_discrete_variables_and_both_ends(tmp_path):
    path = tmp_path / "problem.toml"
    path.write_text(
        'dimension = 2\ndomain = ["levels(n)", [0, 1]]\nboundary = ["dirichlet", ["Robin(2)", "neumann"]]\n'
        'operator = "-D[1]^2 + matrix(0, M)*x[1]"\npotential = "weight*x[0]"\n'
        "[constants]\nn = 2\nweight = 3\nM = [[0, 0.5], [0.5, 0]]\n"
    )
    problem = Problem.from_file(path)
    assert problem.boundaries == ("discrete", ("robin(2)", "neumann"))
    assert problem == problem.replace(operator=Operator("-D[1]^2 + sx[0]*x[1]/2", 2))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"operator": "-D[0]^2 - D[1]^2 + 3*D[1]"}, r"not symmetric: its skew part holds `3\*D\[1\]`"),
        ({"operator": "-x[0]*D[0]^2 - D[1]^2"}, "not symmetric"),
        ({"operator": "-D[0]^2 - D[1]^2 + sqrt(-1)*D[0]"}, r"`sqrt\(-1\)`: the value is not real"),
        ({"operator": "-D[0]^2 + D[1]^2"}, r"not elliptic.*`D\[1\]\^2`"),
        ({"operator": "-D[0]^2"}, r"not elliptic: no term holds D\[1\] twice"),
        ({"operator": "-D[0]^2 - D[1]^2 - 2*D[0]*D[1]"}, r"cross term `-2\*D\[0\]\*D\[1\]`"),
        ({"operator": "-D[0]^2 - (x[0] - 0.5)*D[1]^2"}, r"not positive near x\[0\]"),
        ({"operator": "-D[0]*(1 - 2*exp(-1e8*(x[0] - 0.3)^2))*D[0] - D[1]^2"}, r"near x\[0\] = 0.(29|30)"),
        ({"operator": "D[0]^4 - D[1]^2"}, "has the order 4"),
        ({"operator": "-D[0]^2 - D[1]^2 - D[0]*D[1]", "boundary": "neumann"}, "under the neumann condition"),
        ({"operator": "-D[0]^2 + sx[1]"}, "levels"),
        ({"operator": "-D[0]^2 + outer(1, 0, 1)", "domain": [(0, 1), "levels(2)"]}, "not symmetric"),
        ({"operator": "-D[0]^2 + sx[1]", "domain": [(0, 1), "levels(3)"]}, "has 3 levels"),
        ({"operator": "-D[0]^2 - D[1]^2", "constants": {"D": 1}}, "the constant D clashes"),
        ({"operator": "-D[0]^2 - D[1]^2", "kinetic": 1}, "only one"),
        ({"operator": "-D[0]*x[0]*D[0] - D[1]^2", "boundary": "robin(1)"}, "vanishes at 0"),
        ({"weight": "x[1] - 0.3"}, r"weight: the factor `.*x\[1\].*` is not positive"),
        ({"weight": "x[0] + x[1]"}, "product of positive"),
        ({"weight": -1}, "not positive"),
        ({"boundary": [["periodic", "neumann"], "neumann"]}, "both ends"),
        ({"domain": "levels(0)"}, "number of levels"),
    ],
)
def test_a_faulty_problem_gets_one_line_that_names_the_term(keys, cause):
    with pytest.raises(InputError, match=cause) as raised:
        Problem(**{"dimension": 2, "domain": (0, 1)} | keys)
    assert "\n" not in str(raised.value)


def test_a_table_is_read_by_its_header_and_loses_no_row(tmp_path):
    rows = [(a / 2, b, a * b + 0.25) for a in range(4) for b in range(4)]
    expected, path = Problem(2, (0, 1), potential=rows), tmp_path / "v.csv"
    lines = [f"{value};{b};{a}".replace(".", ",") for a, b, value in rows]
    path.write_text("\r\n".join(["A surface", "V;x[1];x[0]", *lines]))
    assert Problem(2, (0, 1), potential={"table": path}) == expected
    path.write_text("about " + "\n".join(",".join(map(str, row)) for row in rows))
    with pytest.raises(ProblemError, match="line 1"):
        Problem(2, (0, 1), potential={"table": path})
