import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exacttensor.arithmetic import Balls
from exacttensor.arithmetic.bounds import lower_bound, upper_bound
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.text import decimal
from exacttensor.errors import RangeError


@given(st.fractions(-1000, 1000), st.integers(-330, 300), st.sampled_from([None, 5, 50]))
def test_every_conversion_rounds_outward(mantissa, exponent, digits):
    value = mantissa * Fraction(10) ** exponent
    ball = Balls(80).scalar(value)
    low, high = (pickle.loads(pickle.dumps(bound(ball, digits))) for bound in (lower_bound, upper_bound))
    for convert in (float, str, repr, "{}".format, "{:.3e}".format, "{:.2f}".format):
        assert Fraction(convert(low)) <= value <= Fraction(convert(high))
    if exponent > -290:
        assert Fraction(str(high)) - Fraction(str(low)) <= abs(value) * Fraction(10) ** (2 - (digits or 16))


def test_decimal_text_has_no_length_limit():
    assert decimal(Fraction(2, 3), 5000) == "0." + "6" * 4999 + "7"
    assert decimal(Fraction(2, 3), 3, "down") == "0.666"


def test_scaled_values_raise_outside_the_float_range():
    huge, tiny = Scaled(0.75, 5000), Scaled(0.5, -4999)
    assert float(huge * tiny) == 0.75
    for value in (huge, tiny):
        with pytest.raises(RangeError):
            value.value()
    assert float(Scaled(np.array([0.0, 1.0, 3.0]), np.array([9000, 1, 0])).sum()) == 5
