"""The number systems, behind one small interface: float64, N digits, complex, rationals, balls and symbols."""

from exacttensor.arithmetic.balls import Balls
from exacttensor.arithmetic.choice import chosen, floating, from_spec, requested
from exacttensor.arithmetic.complex import COMPLEX128
from exacttensor.arithmetic.digits.handed_out import Complex, Real
from exacttensor.arithmetic.float64 import FLOAT64
from exacttensor.arithmetic.interface import Arithmetic, Array, Floating, Scalar
from exacttensor.arithmetic.precision import precision
from exacttensor.arithmetic.rationals import RATIONALS
from exacttensor.arithmetic.symbolic import SYMBOLIC

__all__ = [
    "COMPLEX128",
    "FLOAT64",
    "RATIONALS",
    "SYMBOLIC",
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
    "requested",
]
