"""The matrices that a computation worked with, and how far they lie from the exact ones."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import sympy

from exacttensor.arithmetic import Array, Balls, Floating
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.bases.assembly import assemble
from exacttensor.bases.basis import Basis, Orders
from exacttensor.formulas.symbols import X
from exacttensor.operators.discrete import DiscreteOperator
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.tree_operator import TreeOperator

ASSEMBLIES = {
    "exact": ("exact", "exact"),
    "gauss": ("gauss", "gauss"),
    "monomial": ("exact", "monomial"),
    "monomial-all": ("monomial", "monomial"),
}
"""The method for the Gram and stiffness matrices, and the method for the potential's.

Hu and Jin's code has closed forms for the first two, so that is what "monomial" means here.
"""

Piece = tuple[sympy.Expr, Orders]
"""The weight and the derivative orders of one matrix of integrals."""

GRAM: Piece = (sympy.S.One, (0, 0))
STIFFNESS: Piece = (sympy.S.One, (1, 1))


def pieces(local: LocalOperator) -> Iterator[tuple[sympy.Expr, Piece]]:
    """Yield the matrices, each with its coefficient, that a code would add up to form an operator."""
    if local.kinetic != 0:
        yield local.kinetic, STIFFNESS
    for term in sympy.Add.make_args(local.potential):
        if term != 0:
            coefficient, factor = term.as_independent(X, as_Add=False)
            yield coefficient, (factor, (0, 0))


def effective_bits(arithmetic: Floating) -> int:
    """Return p such that an operation errs by at most 2⁻ᵖ, relative. flint cuts off where the others round."""
    return arithmetic.bits - isinstance(arithmetic, FastDigits)


class Matrices(Protocol):
    @property
    def bits(self) -> int:
        """The precision in which the matrices were formed."""

    def kind(self, variable: int) -> Hashable:
        """Return a key that is equal for variables that were treated alike."""

    def deviation(self, variable: int, local: LocalOperator, basis: Basis, balls: Balls) -> Array:
        """Return balls around the working matrix of an operator minus the exact one."""


@dataclass(frozen=True)
class Assembled:
    """The matrices of one of the `ASSEMBLIES`. Calling it gives one, as `discretise` expects."""

    name: str
    arithmetic: Floating

    @property
    def bits(self) -> int:
        return effective_bits(self.arithmetic)

    def kind(self, variable: int) -> Hashable:
        return None

    def __call__(self, local: LocalOperator, basis: Basis) -> Array:
        if self.name == "exact":
            return local.matrix(basis).rounded_in(self.arithmetic)
        total = self.arithmetic.zeros((basis.size, basis.size))
        with self.arithmetic.context():
            for coefficient, piece in pieces(local):
                method = ASSEMBLIES[self.name][piece[0] != 1]
                matrix = _assemble(basis, self.arithmetic, method, *piece)
                total = total + matrix * self.arithmetic.scalar(coefficient)
        return self.arithmetic.settle(total)

    def deviation(self, variable: int, local: LocalOperator, basis: Basis, balls: Balls) -> Array:
        return balls.array(self(local, basis)) - local.matrix(basis).rounded(balls)


@lru_cache(maxsize=32)
def _assemble(basis: Basis, arithmetic: Floating, method: str, *piece: Any) -> Array:
    return arithmetic.array(assemble(basis, arithmetic, method, *piece))


def per_variable(
    operator: TreeOperator,
    bases: Sequence[Basis],
    matrix: Callable[[int, LocalOperator, Basis], Array],
    kind: Callable[[int], Hashable] = lambda variable: None,
) -> tuple[Array, ...]:
    """Return each variable's stack of `matrix(variable, channel, basis)`, shared between those alike."""
    keys = [
        (kind(j), channels, basis)
        for j, (channels, basis) in enumerate(zip(operator.leaves, bases, strict=True))
    ]
    stacks = {
        key: np.stack([matrix(variable, local, key[2]) for local in key[1]])
        for key, variable in {key: variable for variable, key in enumerate(keys)}.items()
    }
    return tuple(stacks[key] for key in keys)


def working_operator(
    exact: DiscreteOperator, operator: TreeOperator, bases: Sequence[Basis], matrices: Matrices
) -> DiscreteOperator:
    """Return an operator in balls with the working matrices in place of the exact ones."""
    balls = exact.arithmetic
    assert isinstance(balls, Balls)

    def matrix(variable: int, local: LocalOperator, basis: Basis) -> Array:
        return local.matrix(basis).rounded(balls) + matrices.deviation(variable, local, basis, balls)

    with balls.context():
        return replace(exact, matrices=per_variable(operator, bases, matrix, matrices.kind))
