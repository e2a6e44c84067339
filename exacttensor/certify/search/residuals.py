"""Estimates of ‖Hu − θu‖ / ‖u‖. They are floats, which no theorem of the checker accepts."""

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.certify.check.domains import outside_operator_domain
from exacttensor.certify.check.forms import Ritz
from exacttensor.certify.check.spans import on_spans
from exacttensor.certify.check.squared_operator import squared
from exacttensor.certify.check.witness import FAILURES
from exacttensor.functions.cp import CPFunction
from exacttensor.operators.tree_contraction import Contraction

RESIDUAL_WORK = 2 * 10**10
"""The most float64 multiplications spent on ‖Hu‖² for a residual alone."""

_BALL_COST = 3000  # float64 multiplications in the time of one on balls
_FLOAT_NOISE = 1e-15  # of ‖Hu‖², below which a float64 variance means nothing


def obstacle_to_square(ritz: Ritz, most_work: float) -> str | None:
    """Enclose ‖Hu‖², which `ritz` then keeps, or return what is in the way."""
    return estimate_residuals(ritz, True, most_work)[1]


def estimate_residuals(ritz: Ritz, enclosed: bool, most_work: float) -> tuple[list[float | None], str | None]:
    """Return a residual for each Ritz vector, or else what is in the way.

    Unless it is `enclosed`, ‖Hu‖² of a tree function is found in float64, and a residual is never given as less
    than that can resolve.
    """
    enclosed = enclosed or isinstance(ritz.states, CPFunction)
    missing: list[float | None] = [None] * len(ritz.values)
    if (obstacle := outside_operator_domain(ritz.problem, ritz.states.bases)) is not None:
        return missing, obstacle
    if (work := _work(ritz, enclosed)) > most_work:
        return missing, f"‖Hu‖² takes about {work:.0e} operations; certify(..., residuals=True) spends them"
    try:
        with ritz.balls.context():
            squares = (
                ritz.forms.square.diagonal() / ritz.forms.overlap.diagonal()
                if enclosed
                else _float_squares(ritz)
            )
            variances = (square - value * value for square, value in zip(squares, ritz.values, strict=True))
            floors = squares * (0 if enclosed else _FLOAT_NOISE)
            return [
                float(max(abs(a.mid()), abs(b.mid())).sqrt()) for a, b in zip(variances, floors, strict=True)
            ], None
    except FAILURES as error:
        return missing, f"Hu is not proved square integrable ({error})"


def _float_squares(ritz: Ritz) -> np.ndarray:
    """Return about ‖Hu‖² / ‖u‖² for each Ritz vector."""
    balls, states = ritz.balls, ritz.states
    spaces, cores = on_spans(ritz.operator, states.bases, states.tensor.astype(FLOAT64).arrays, balls)
    contraction = Contraction(squared(ritz.operator, spaces, FLOAT64))
    overlap, square = balls.array(contraction.upward(list(map(FLOAT64.array, cores)))[0][-1])
    return balls.in_frame(square * (ritz.overlap.trace() / overlap.trace()), ritz.vectors).diagonal()


def _work(ritz: Ritz, enclosed: bool) -> int:
    """Return about the number of float64 multiplications that ‖Hu‖² takes."""
    pairs = [bond**2 for bond in ritz.operator.bond]
    entries = sum(len(transfers) ** 2 for transfers in ritz.operator.transfers)
    if isinstance(ritz.states, CPFunction):
        return _BALL_COST * (entries + sum(pairs)) * ritz.states.tensor.rank**2
    cores = ritz.states.tensor.arrays
    products = sum(bond * core.size * sum(core.shape) for bond, core in zip(pairs, cores, strict=True))
    return 10 * _BALL_COST * entries + products * (ritz.count * (ritz.count + 1) // 2 if enclosed else 1)
