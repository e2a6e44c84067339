"""Multiplication by a function of one variable that is given by its coefficients in piecewise polynomials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cmp_to_key, lru_cache
from itertools import pairwise

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, Balls, Floating
from exacttensor.bases.basis import Basis
from exacttensor.bases.cell_basis import CellBasis
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.interval import Levels
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X
from exacttensor.operators.local import LocalOperator

_GUARD_DIGITS = 10


def is_piecewise_polynomial(basis: Basis) -> bool:
    """Return whether Gauss's rule integrates a basis exactly: polynomials on bounded cells, or a finite set."""
    raw = basis.raw
    if isinstance(raw, CellBasis):
        return raw.domain.bounded and all(cell.system.is_polynomial for cell in raw.cells)
    return isinstance(raw.domain, Levels)


@dataclass(frozen=True, eq=False)
class Series:
    """The operator Σₖ coefficients[k] · basis[k](x), plus `rest` if there is one. The coefficients are exact."""

    basis: Basis
    coefficients: Array
    rest: LocalOperator | None = None

    def matrix(self, basis: Basis, other: Basis | None = None) -> ExactMatrix:
        """Return the weak form, from the exact integrals of each function of the series."""
        values = (sympy.Rational(int(one.p), int(one.q)) for one in RATIONALS.array(self.coefficients))
        parts = [
            basis.matrix(f, other=other) * c for f, c in zip(self.basis.expressions(X), values, strict=True)
        ]
        parts += [self.rest.matrix(basis, other)] if self.rest else []
        return total(parts, parts[0].shape)

    def rounded(self, basis: Basis, arithmetic: Arithmetic) -> Array:
        """Return `matrix(basis)` in an arithmetic, by a Gauss rule that is exact for it if there is one.

        In balls that is an enclosure. In floating point its error is a few roundings of the largest entry.
        """
        if not (is_piecewise_polynomial(basis) and isinstance(arithmetic, Floating | Balls)):
            return self.matrix(basis).rounded_in(arithmetic)
        real = arithmetic.real
        working = real if real is FLOAT64 else Balls((real.digits or 0) + _GUARD_DIGITS)
        series, values = _tables(self.basis, basis, working)
        with working.context():
            heights = working.matmul(series, working.array(self.coefficients))
            matrix = arithmetic.array(working.matmul(values.T * heights, values))
        with arithmetic.context():
            return matrix + self.rest.rounded(basis, arithmetic) if self.rest else matrix


def enclosed_between(
    channels: Sequence[LocalOperator | Series], basis: Basis, vectors: Array, balls: Balls
) -> Array:
    """Enclose Vᵀ M V for the matrix M of each channel, and a few columns V of coefficients."""
    working = Balls(balls.digits + _GUARD_DIGITS)
    count, on_nodes = vectors.shape[1], defaultdict(list)
    matrices, (rows, columns) = working.zeros((len(channels), count, count)), np.triu_indices(count)
    for index, channel in enumerate(channels):
        if isinstance(channel, Series) and is_piecewise_polynomial(basis):
            on_nodes[channel.basis].append((index, channel.coefficients))
            if not channel.rest:
                continue
            channel = channel.rest
        matrices[index] = channel.matrix(basis).in_frame(vectors, balls)
    with working.context():
        for series, pairs in on_nodes.items():
            indices, coefficients = zip(*pairs, strict=True)
            weighted, values = _tables(series, basis, working)
            heights = working.matmul(working.array(np.stack(coefficients)), weighted.T)
            values = working.matmul(values, vectors)
            integrals = working.zeros((len(indices), count, count))
            integrals[:, rows, columns] = integrals[:, columns, rows] = working.matmul(
                heights, values[:, rows] * values[:, columns]
            )
            matrices[list(indices)] += integrals
    return matrices


@lru_cache(maxsize=32)
def _tables(series: Basis, basis: Basis, arithmetic: Floating | Balls) -> tuple[Array, Array]:
    """Return the series' functions times the weights, and the basis, at the nodes of a rule for their products."""
    if isinstance(basis.domain, Levels):
        return series.evaluate_in(basis.domain.points, arithmetic), basis.evaluate_in(
            basis.domain.points, arithmetic
        )
    cells = [one.raw.cells for one in (series, basis)]  # type: ignore[attr-defined]
    edges = sorted({end for some in cells for cell in some for end in cell.ends}, key=cmp_to_key(compare))
    degrees = [max(cell.count for cell in some) - 1 for some in cells]
    # Each step of a recurrence widens the balls of the nodes by up to two bits.
    finer = arithmetic if arithmetic is FLOAT64 else Balls((arithmetic.digits or 0) + max(degrees))
    nodes, weights = gauss_legendre(degrees[0] // 2 + degrees[1] + 1, finer)
    with finer.context():
        spans = [finer.array([(start + end) / 2, (end - start) / 2]) for start, end in pairwise(edges)]
        points = np.concatenate([middle + half * nodes for middle, half in spans])
        weights = np.concatenate([half * weights for _, half in spans])
    tables = series.evaluate_in(points, finer), basis.evaluate_in(points, finer)
    with arithmetic.context():
        return tables[0] * weights[:, None], tables[1] * 1  # which rounds


@lru_cache(maxsize=64)
def gauss_legendre(count: int, arithmetic: Floating | Balls = FLOAT64) -> tuple[Array, Array]:
    """Return the ascending nodes and the weights on [−1, 1]. In balls they are enclosed."""
    with Balls(max(arithmetic.digits or 0, 20)).context():
        rule = np.array([arb.legendre_p_root(count, k, weight=True) for k in reversed(range(count))])
    return arithmetic.array(rule[:, 0]), arithmetic.array(rule[:, 1])
