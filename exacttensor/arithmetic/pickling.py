"""Pickling for flint's balls and matrices, which have none, so that whatever holds them can be copied and sent."""

import copyreg
from typing import Any

from flint import acb, acb_mat, arb, arb_mat, fmpq_mat


def _ball(value: arb) -> tuple[Any, ...]:
    """flint's constructor may round the radius up by a part in 10⁹; the midpoint comes back bit for bit."""
    if not value.is_finite():
        return arb, (float(value.mid()), float(value.rad()))
    return arb, tuple(tuple(map(int, part.man_exp())) for part in (value.mid(), value.rad()))


def _matrix(matrix: Any) -> tuple[Any, ...]:
    return type(matrix), (matrix.nrows(), matrix.ncols(), matrix.entries())


def register() -> None:
    copyreg.pickle(arb, _ball)
    copyreg.pickle(acb, lambda value: (acb, (value.real, value.imag)))
    for kind in (arb_mat, acb_mat, fmpq_mat):
        copyreg.pickle(kind, _matrix)
