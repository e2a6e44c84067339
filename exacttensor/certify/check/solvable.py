"""Operators in one variable whose levels have a closed form."""

import sympy
from flint import arb

from exacttensor.arithmetic import Balls
from exacttensor.certify.check.step_potential import Line
from exacttensor.formulas.symbols import X


def closed_form_levels(line: Line, count: int, balls: Balls) -> list[arb] | None:
    """Return the lowest levels of a constant potential on a box, or of a harmonic one; otherwise None.

    The harmonic potential is on the line, or on a half-line that ends at its minimum.
    """
    coefficients = line.operator.potential.as_coefficients_dict(X)
    constant, linear, square = (sympy.S(coefficients.pop(power, 0)) for power in (sympy.S.One, X, X**2))
    if any(coefficients.values()):
        return None
    domain = line.domain
    with balls.context():
        kinetic, shift = balls.scalar(line.operator.kinetic), balls.scalar(constant)
        if domain.bounded and linear == 0 and square == 0:
            waves = {
                "dirichlet": range(1, count + 1),
                "neumann": range(count),
                "periodic": [n + n % 2 for n in range(count)],
            }[line.boundary]
            step = arb.pi() / balls.scalar(domain.length)
            return [shift + kinetic * (n * step) ** 2 if n else shift for n in waves]
        stiffness = balls.scalar(square)
        ends = [end for end in (domain.start, domain.end) if end.is_finite]
        if not stiffness > 0 or any(2 * square * end + linear != 0 for end in ends):
            return None
        bottom = shift - balls.scalar(linear**2) / (4 * stiffness)
        quanta = range(line.boundary == "dirichlet", 2 * count, 2) if ends else range(count)
        return [bottom + (2 * n + 1) * (kinetic * stiffness).sqrt() for n in quanta]
