"""The number systems, behind one small interface: float64, N digits, rationals and balls."""

from exacttensor.arithmetic.balls import Balls
from exacttensor.arithmetic.choice import chosen, floating, from_spec
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.handed_out import Complex, Real
from exacttensor.arithmetic.interface import Arithmetic, Array, Floating, Scalar
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rationals import RATIONALS

__all__ = [
    "FLOAT64",
    "RATIONALS",
    "Arithmetic",
    "Array",
    "Balls",
    "Complex",
    "Floating",
    "Real",
    "Scalar",
    "chosen",
    "floating",
    "from_spec",
    "precision",
]
