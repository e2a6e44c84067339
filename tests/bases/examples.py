"""One fixed basis of each family that has cells, with awkward ends."""

from fractions import Fraction

from exacttensor.bases import known_families, make_basis
from exacttensor.strategies import UNBOUNDED

ALL = [name for name in known_families() if name != "indicator"]
CONTINUOUS = [name for name in ALL if name not in ("piecewise-legendre", "multiwavelet")]


def example(name, size, start=Fraction(-1, 2), length=Fraction(2)):
    if name == "hermite":
        return make_basis(name, size, scale=length / 4, centre=start)
    if name in UNBOUNDED:
        return make_basis(name, size, (start, "oo"), scale=length / 4)
    options = {"breakpoints": [start + length / 3, start + length / 2]} if "piecewise" in name else {}
    return make_basis(name, size, (start, start + length), **options)
