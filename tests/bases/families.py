"""A strategy for bases of every family that has cells."""

from fractions import Fraction

from hypothesis import strategies as st

from exacttensor.bases import make_basis

POLYNOMIAL = ["legendre", "dirichlet-legendre", "neumann-legendre", "chebyshev"]
WAVES = ["fourier", "sine", "cosine"]
UNBOUNDED = ["hermite", "laguerre", "dirichlet-laguerre", "neumann-laguerre"]
SMOOTH = POLYNOMIAL + WAVES + UNBOUNDED
CONTINUOUS = [*SMOOTH, "piecewise-c0", "piecewise-c1"]
ALL = [*CONTINUOUS, "piecewise-legendre", "multiwavelet"]

ends = st.fractions(-3, 3, max_denominator=4)
lengths = st.fractions(Fraction(1, 2), 4, max_denominator=4)
polynomials = st.lists(st.integers(-3, 3), min_size=1, max_size=4).filter(any)


def example(name, size, start=Fraction(-1, 2), length=Fraction(2)):
    if name == "hermite":
        return make_basis(name, size, scale=length / 4, centre=start)
    if name in UNBOUNDED:
        return make_basis(name, size, (start, "oo"), scale=length / 4)
    options = {"breakpoints": [start + length / 3, start + length / 2]} if "piecewise" in name else {}
    return make_basis(name, size, (start, start + length), **options)


def bases(name, sizes=(1, 10)):
    return st.builds(example, st.just(name), st.integers(*sizes), ends, lengths)
