import pytest

from exacttensor import Problem
from exacttensor.errors import ProblemError

DIPS = ["1 - 2*exp(-((x-0.3137)/1e-12)^2)", "-1 if abs(x-0.3137) < 1e-20 else 1", "x - 1e-13"]


@pytest.mark.parametrize("coefficient", DIPS)
def test_a_narrow_negative_part_is_refused(coefficient):
    with pytest.raises(ProblemError, match="is not positive near"):
        Problem(1, (0, 1), weight=coefficient)
    with pytest.raises(ProblemError, match="not elliptic"):
        Problem(1, (0, 1), operator=f"-D[0]*({coefficient})*D[0]")


def test_a_weight_whose_sign_stays_open_is_refused():
    with pytest.raises(ProblemError, match=r"cannot be proved positive near x\[0\] = 0.3137"):
        Problem(1, (0, 1), weight="1 + x - 2*exp(-((x-0.3137)/1e-20)^2)")


@pytest.mark.parametrize(
    ("domain", "weights"),
    [
        (
            (0, "pi"),
            "sin(x) x*sin(x) x-sin(x) 1-cos(x) 1/sin(x) cos(x)^2 sqrt(sin(x)) sin(x)/x sin(x)*(x+exp(x))",
        ),
        ((0, 1), "x*(1-x) (x-1/3)^2 -log(x) 1/sqrt(1-x^2) exp(x)-1 sqrt(x)*(1-x)^2 x^2*(1-x)^5 x+sin(x)"),
        (("1/3", 1), "x-1/3 sqrt(x-1/3) (x-1/3)*exp(x) log(3*x)"),
        ("half-line", "x^2*exp(-x) (x-1)^2*exp(-x) sinh(x)^2 1-exp(-x) x/(1+x) exp(-1/x) exp(-x)-exp(-2*x)"),
        ("line", "exp(-x^2) 1/cosh(x)^2 2+sin(x) (1-x+x^2)*exp(-x^2) 1-tanh(x)^2 sin(x)^2 1+cos(x) abs(x)"),
    ],
)
def test_weights_that_touch_zero_are_accepted(domain, weights):
    for weight in weights.split():
        assert Problem(1, domain, weight=weight).is_weighted
