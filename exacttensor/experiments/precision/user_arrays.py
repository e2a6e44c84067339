"""Coefficients, matrices and losses from a user's own numpy or PyTorch code, read without rounding."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, RATIONALS, Array, Balls
from exacttensor.bases.basis import Basis
from exacttensor.errors import InputError, MismatchError
from exacttensor.experiments.assemblies import GRAM, STIFFNESS, Piece, pieces
from exacttensor.formulas.text import from_text, to_text
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.parameters import reading
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.cp import CPTensor

_BITS = {"bfloat16": 8, "float16": 11, "float32": 24}


def narrowest_bits(value: Any, default: int) -> int:
    """Return the mantissa length of the narrowest type in an array, or in a list or mapping of arrays."""
    value = list(value.values()) if isinstance(value, Mapping) else value
    parts = value if isinstance(value, list | tuple) else [value]
    names = (str(getattr(part, "dtype", "")).removeprefix("torch.") for part in parts)
    return min((_BITS.get(name, default) for name in names), default=default)


def plain(value: Any) -> Any:
    """Return an array or tensor as Python numbers, which also works on a GPU and with gradients."""
    return value.tolist() if hasattr(value, "tolist") else value


def read_coefficients(coefficients: Any, dimension: int) -> CPTensor:
    """Return the tensor of an array (d, size, rank) or (d, size), or of d arrays (size, rank)."""
    rows = plain(coefficients)
    if not isinstance(rows, list | tuple):
        raise InputError(
            "the state is a CPFunction, a TreeFunction, or coefficients of shape (d, size, rank), "
            f"not {type(coefficients).__name__}"
        )
    if len(rows) != dimension:
        raise MismatchError(
            f"the coefficients need the shape ({dimension}, size, rank), but start with {len(rows)}"
        )
    with reading("coefficients"):
        given = [np.array(plain(row), dtype=object) for row in rows]
        are_floats = all(isinstance(entry, float) for factor in given for entry in factor.flat)
        arithmetic = FLOAT64 if are_floats else RATIONALS
        factors = [arithmetic.array(factor.tolist()) for factor in given]
        return CPTensor([factor[:, None] if factor.ndim == 1 else factor for factor in factors], arithmetic)


class GivenMatrices:
    """A user's matrices by name. Those left out count as exact.

    The names are "gram", "stiffness", a factor such as "x^2", or "potential" for all of a variable's own
    terms. Each is one (size, size) array for all variables, or d of them.
    """

    def __init__(self, given: Any, problem: Problem, bases: Sequence[Basis], bits: int) -> None:
        if not isinstance(given, Mapping):
            raise InputError('matrices is a dict such as {"gram": G, "stiffness": K, "x^2": V}')
        self.bits, self._problem = narrowest_bits(given, bits), problem
        used = {
            piece for leaf in set(problem.operator().leaves) for local in leaf for _, piece in pieces(local)
        }
        self._given: dict[Piece | None, list[Array]] = {}
        for name, value in given.items():
            with reading(f"matrix {name!r}"):
                self._given[_piece(name, used)] = _for_each_variable(value, bases)
        if None in self._given and set(self._given) - {None, GRAM, STIFFNESS}:
            raise InputError("give the matrix 'potential' or the matrices of its factors, not both")

    def kind(self, variable: int) -> Hashable:
        given = tuple(id(matrices[variable]) for matrices in self._given.values())
        return given, self._problem.one_dimensional(variable)

    def deviation(self, variable: int, local: LocalOperator, basis: Basis, balls: Balls) -> Array:
        errors: list[tuple[sympy.Expr, Piece | None, Piece]] = [
            (c, piece, piece) for c, piece in pieces(local)
        ]
        if local.kinetic != 0:  # a variable's own potential shares a channel with its kinetic term
            own = self._problem.one_dimensional(variable)
            errors.append((local.kinetic / own.kinetic, None, (own.potential, (0, 0))))
        total = balls.zeros((basis.size, basis.size))
        for coefficient, key, piece in errors:
            if key in self._given:
                given = balls.array(self._given[key][variable])
                # A quadratic form sees only the symmetric part.
                error = (given + given.T) / 2 - basis.matrix(*piece).rounded(balls)
                total = total + error * balls.scalar(coefficient)
        return total


def _piece(name: Any, used: set[Piece]) -> Piece | None:
    named = {"gram": GRAM, "stiffness": STIFFNESS, "potential": None}
    named |= {to_text(weight): (weight, orders) for weight, orders in used if weight != 1}
    if name in named:
        return named[name]
    try:
        piece = (from_text(str(name)), (0, 0))
    except InputError:
        piece = None
    if piece not in used:
        raise InputError(f"this problem's matrices are {', '.join(map(repr, sorted(named)))}")
    return piece


def _for_each_variable(value: Any, bases: Sequence[Basis]) -> list[Array]:
    """Return a matrix of exact numbers for each variable, with equal ones as the same object."""
    rows = plain(value)
    stack = np.array(list(map(plain, rows)) if isinstance(rows, list | tuple) else rows, dtype=object)
    is_one = stack.ndim in (0, 2) or not stack.size  # matrices of different sizes make one axis
    given = [stack] if is_one else [np.array(matrix, dtype=object) for matrix in stack.tolist()]
    if len(given) not in (1, len(bases)):
        raise MismatchError(f"give one matrix or {len(bases)}, not {len(given)}")
    repeats = len(bases) // len(given)
    for matrix, basis in zip(given * repeats, bases, strict=True):
        if matrix.shape != (basis.size, basis.size):
            raise MismatchError(f"its shape is {matrix.shape}, but the basis has {basis.size} functions")
    keys = [tuple(matrix.flat) for matrix in given]
    exact = {key: RATIONALS.array(matrix) for key, matrix in dict(zip(keys, given, strict=True)).items()}
    return [exact[key] for key in keys] * repeats
