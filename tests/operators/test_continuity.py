import pytest

import exacttensor as et
from exacttensor.errors import FormulaError

JUMPS = "atan(1/x) tanh(1/(x-20)) exp(x)*abs(x)/x 1/(1+exp(1/x)) atan(tan(x/100)) atan(1/(x-cos(x)))"
JUMPS += " sin(x)/sqrt(1-cos(x)) abs(cos(x))/cos(x) 1+1e-40*atan(1/x)"
OTHERS = "1/x 1/x^2 sqrt(x) log(x) exp(-1/x) exp(-1/x^2) sin(x)/x 1/sin(x) tan(x) sqrt(sin(x)) abs(x)"
OTHERS += " atan(sqrt(x)) sqrt(1-x^2) 1/(2+cos(x)) 1/cosh(x) x*log(x) 1/(x+exp(x)) 1/(1-x^2)"


@pytest.mark.parametrize("coefficient", JUMPS.split())
def test_a_product_refuses_to_differentiate_a_hidden_jump(coefficient):
    with pytest.raises(FormulaError, match="may jump"):
        et.Operator("D[0]^2", 1) @ et.Operator(coefficient, 1)


@pytest.mark.parametrize("coefficient", OTHERS.split())
def test_poles_and_branch_points_are_differentiated(coefficient):
    assert et.Operator("D[0]", 1).commutator(et.Operator(coefficient, 1)) != et.Operator("0", 1)
