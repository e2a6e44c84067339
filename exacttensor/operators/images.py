"""What an operator in one variable makes of a basis, with no integration by parts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Arithmetic, Array, Balls, Floating
from exacttensor.bases.arguments import degree
from exacttensor.bases.basis import Basis, ChangedBasis, from_orthonormal
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.legendre import Legendre
from exacttensor.errors import InputError, NonFiniteError
from exacttensor.formulas.symbols import X
from exacttensor.operators.continuity import has_jumps
from exacttensor.operators.factors import Derivative, slope, value_at
from exacttensor.operators.local import LocalOperator

_DOUBLINGS = 6
_EXACT_DIGITS = 60
"""An exact image is sought by enclosing what a basis misses to this many digits, and then derived exactly."""


def expanded(operator: LocalOperator) -> dict[int, sympy.Expr]:
    """Return {q: c} such that the operator, apart from its `ends` and `entries`, is Σ c · dᵠ/dxᵠ."""
    coefficients: dict[int, sympy.Expr] = defaultdict(int)
    for order, weight in operator.orders.items():
        for constant, word in Derivative(order, weight).words():
            image = {0: constant * word.weights[-1]}
            for factor in reversed(word.weights[:-1]):
                stepped: dict[int, sympy.Expr] = defaultdict(int)
                for q, c in image.items():
                    stepped[q] += factor * slope(c)
                    stepped[q + 1] += factor * c
                image = stepped
            for q, c in image.items():
                coefficients[q] += c
    return {q: sympy.expand_mul(c) for q, c in coefficients.items() if c != 0}


def pairing(operator: LocalOperator, rows: Basis, columns: Basis) -> ExactMatrix:
    """Return ∫ φᵢ · (A ψⱼ), counting the point masses of Aψⱼ at the kinks of ψⱼ and the jumps of a coefficient."""
    order, shape = max(operator.orders, default=0), (rows.size, columns.size)
    if order == 0 or isinstance(rows.raw, Indicator):
        return operator.matrix(rows, columns)
    if order > 2 or (order <= columns.smoothness + 1 and not has_jumps(operator.kinetic)):
        return total([rows.matrix(c, (0, q), columns) for q, c in expanded(operator).items()], shape)
    parts = [operator.matrix(rows, columns)]
    for side, end in enumerate((rows.domain.start, rows.domain.end)):
        for q, weight in ((1, -operator.kinetic), (0, operator.orders.get(1, 0 * X) / 2)):
            if weight != 0 and end.is_finite and (values := rows.end_values()[side]).terms != ():
                if (value := value_at(weight, rows.domain, side)) is None:
                    raise NonFiniteError(f"a coefficient of the operator has no finite value at {end}")
                parts.append(values @ columns.end_values(q)[side].T * (value if side else -value))
    return total(parts, shape)


def images(
    operators: Sequence[LocalOperator], basis: Basis, arithmetic: Arithmetic, tol: float | None
) -> tuple[Basis, Array]:
    """Return a basis that holds each Aφⱼ, and the (operators, its size, size) coefficients there.

    Where no finite basis holds them exactly, it misses at most the working precision of each operator's norm
    on the basis, or else a hundredth of `tol`.
    """
    if isinstance(basis.raw, Indicator):
        target: Basis = Indicator(len(basis.raw.levels), levels=basis.raw.levels)
        return target, np.stack([one.matrix(target, basis).rounded_in(arithmetic) for one in operators])
    if any(one.entries for one in operators):
        raise InputError(f"a given matrix needs an indicator basis, not {basis!r}")
    rounds = isinstance(arithmetic, Floating)
    digits = math.ceil(2 * math.log10(2) * arithmetic.bits) if rounds else _EXACT_DIGITS  # of a square
    balls, coefficients = Balls(digits + 15), list(map(expanded, operators))
    source = basis.orthonormal()
    with balls.context():
        allowed = balls.scalar(10) ** -digits if tol is None or not rounds else (balls.scalar(tol) / 100) ** 2
        norms = [_squared_norm(one, source, balls) for one in coefficients]
        for target in _candidates(basis, coefficients, _DOUBLINGS if rounds else 3):
            frame = target.orthonormal()
            matrices = (_projection(one, frame, source).rounded(balls) for one in coefficients)
            held = ((one * one).sum() for one in matrices)  # flint's power of a ball that holds zero is NaN
            if all(
                (norm - part).mid() <= (allowed * norm).mid() for norm, part in zip(norms, held, strict=True)
            ):
                break
        else:
            advice = "give a larger tol" if rounds else "use a floating arithmetic"
            raise InputError(
                f"no basis of up to {target.size} functions holds the image of the {basis.raw.name} basis; "
                f"{advice}, or take the forms that are needed with `form`"
            )
    projections = [_projection(one, frame, basis) for one in coefficients]
    if basis.raw is not basis:
        return frame, np.stack([matrix.rounded_in(arithmetic) for matrix in projections])
    change = from_orthonormal(target.raw)
    return target.raw, np.stack([(change @ matrix).rounded_in(arithmetic) for matrix in projections])


def _projection(coefficients: dict[int, sympy.Expr], frame: Basis, basis: Basis) -> ExactMatrix:
    """Return ∫ frameᵢ · Aφⱼ. Between two families, the raw functions as columns take the fewest integrals."""
    parts = [frame.matrix(c, (0, q), basis.raw) for q, c in coefficients.items()]
    shape = frame.size, basis.size
    matrix = total(parts or [ExactMatrix.of(shape, ())], shape)
    return matrix @ basis.change.T if isinstance(basis, ChangedBasis) else matrix


def _squared_norm(coefficients: dict[int, sympy.Expr], basis: Basis, balls: Balls) -> arb:
    """Return Σⱼ ‖Aφⱼ‖²."""
    pairs = product(coefficients.items(), repeat=2)
    traces = (
        basis.matrix(sympy.expand_mul(a * b), (p, q)).rounded(balls).trace() for (p, a), (q, b) in pairs
    )
    return sum(traces, balls.scalar(0))


def _candidates(
    basis: Basis, coefficients: Sequence[dict[int, sympy.Expr]], doublings: int
) -> Iterator[Basis]:
    """Yield ever larger bases: of the family itself, of the one that holds its derivatives, and polynomials."""
    yield basis
    families = [basis.raw, basis.raw.differentiation()[0].raw]
    if basis.domain.bounded and basis.smoothness == math.inf:
        families.append(Legendre(basis.size, basis.domain))
    first = max((degree(c) + q for one in coefficients for q, c in one.items()), default=0)
    for extra in [first, *(max(first, 4) * 2**k for k in range(1, doublings + 1))]:
        for family in {type(family): family for family in families}.values():
            with suppress(InputError):  # the family has no more functions
                yield family.resized(family.size + extra)
