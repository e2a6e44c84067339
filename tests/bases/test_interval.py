import numpy as np
import pytest
import sympy

import exacttensor as et
from exacttensor.bases.interval import Interval
from exacttensor.errors import InputError, LimitError
from exacttensor.learn.inputs.settings import given_domains

x, y = sympy.symbols("x y")
READERS = {
    "problem": lambda domain: et.Problem(2, domain).domains,
    "learners": lambda domain: given_domains(domain, ["a", "b"]),
    "from_sympy": lambda domain: [
        basis.domain for basis in et.TreeFunction.from_sympy(x * y, [x, y], domain=domain).bases
    ],
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_interface_reads_domains_alike(read):
    unit, wide = Interval(0, 1), Interval(sympy.Rational(1, 10), 2)
    for one in ((0, 1), ["0", "1"], np.array([0.0, 1.0]), range(2), unit):
        assert list(read(one)) == [unit, unit]
    for each in ([(0, 1), (0.1, 2)], np.array([[0, 1], [0.1, 2]]), (unit, ["1/10", 2])):
        assert list(read(each)) == [unit, wide]
    for bad, message in (
        ((0, 1, 2), "two ends, not 3"),
        ([(0, 1)] * 3, "list of 2, not of 3"),
        ([(0, 1), (1, 0)], "entry 1: .* reversed"),
        ("lien", "did you mean 'line'"),
        ({0, 1}, "not a list of two ends"),
    ):
        with pytest.raises(InputError, match=message):
            read(bad)


@pytest.mark.parametrize("key", ["domain", "boundary", "kinetic"])
def test_a_huge_range_is_refused_before_it_is_listed(key):
    with pytest.raises(LimitError, match="a range has at most"):
        et.Problem(**{"dimension": 2, "domain": "line", key: range(10**30)})
