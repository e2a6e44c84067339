"""Exact numbers past Python's limit of 4,300 digits."""

import json
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy

import exacttensor as et
from exacttensor.arithmetic import RATIONALS, floating
from exacttensor.bases import Hermite, Legendre
from exacttensor.bases.views import Functions, Integrals
from exacttensor.errors import NotExactError

LONG, TEXT = sympy.Integer(10**4400 + 7), "1" + "0" * 4399 + "7"


def test_our_objects_print_every_digit_and_leave_the_limit_alone():
    limit, basis = sys.get_int_max_str_digits(), Legendre(2, (0, LONG))
    integrals = Integrals(basis, sympy.S.One)
    for view in (Functions(basis), integrals, integrals.entry(0, 0), integrals.bands()):
        texts = str(view), repr(view), view.latex(), view._repr_latex_(), json.dumps(view.to_json())
        assert all(TEXT in text for text in texts)
    assert repr(basis) == f"Legendre(size=2, domain=Interval(start=0, end={TEXT}))"
    assert str(basis.domain) == f"[0, {TEXT}]"
    assert TEXT in repr(Hermite(2, scale=LONG)) and TEXT in basis.gram()._repr_latex_()
    with pytest.raises(NotExactError):
        RATIONALS.scalar(LONG * sympy.pi)
    assert sys.get_int_max_str_digits() == limit


def test_inner_precision_may_pass_the_limit_on_digits():
    tensor = et.TreeTensor.from_dense(np.array([[Fraction(1, 3), 1], [2, 3]]), arithmetic=RATIONALS)
    entry = RATIONALS.export(RATIONALS.scalar(tensor.astype(floating(6000))[0, 0]))
    assert abs(entry - Fraction(1, 3)) < Fraction(1, 10**6000)
