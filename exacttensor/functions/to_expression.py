"""A tree function as a sympy expression."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from math import prod

import numpy as np
import sympy

from exacttensor.arithmetic import RATIONALS, SYMBOLIC, Array, Balls, Floating
from exacttensor.bases.basis import Basis
from exacttensor.errors import InputError, LimitError, MismatchError
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.symbols import X
from exacttensor.tensors.cores.gauge import absorb
from exacttensor.tensors.cores.modes import unfold
from exacttensor.tensors.tree_tensor import TreeTensor

MAX_TERMS = 200_000
_KEPT_AS_FACTOR = 64
"""A subtree of rank one with more terms than this stays a factor, and is not multiplied out."""


def expressions(
    tensor: TreeTensor, bases: Sequence[Basis], symbols: Sequence[sympy.Symbol] | None
) -> list[sympy.Expr]:
    """Return each output multiplied out, with rational coefficients if they are exact and floats if not."""
    symbols = sympy.symbols(f"x:{len(bases)}") if symbols is None else symbols
    if len(symbols) != len(bases):
        raise MismatchError(f"the function has {len(bases)} variables, but got {len(symbols)} symbols")
    if isinstance(tensor.arithmetic, Balls):
        raise InputError("sympy has no balls; convert the function with astype first")
    if tensor.arithmetic.is_complex:
        halves = (expressions(part, bases, symbols) for part in (tensor.real, tensor.imag))
        return [real + sympy.I * imaginary for real, imaginary in zip(*halves, strict=True)]
    if tensor.arithmetic == SYMBOLIC:
        pairs = enumerate(zip(bases, symbols, strict=True))
        return list(
            np.atleast_1d(tensor.contract({v: basis.expressions(symbol) for v, (basis, symbol) in pairs}))
        )
    digits = tensor.arithmetic.significant_digits if isinstance(tensor.arithmetic, Floating) else None
    tensor = tensor.astype(RATIONALS)
    tensor = tensor if digits else tensor.truncate()

    def combined(terms: list[tuple[sympy.Expr, ...]], column: Array) -> sympy.Expr:
        pairs = ((to_sympy(value), term) for value, term in zip(column, terms, strict=True) if value != 0)
        return sympy.Add(*(sympy.Mul(c.evalf(digits) if digits else c, *term) for c, term in pairs))

    # Per subtree: its terms, each a tuple of factors, and the coefficient of each term in each channel.
    pending: dict[int, tuple[list[tuple[sympy.Expr, ...]], Array]] = {}
    common: list[sympy.Expr] = []
    split = cache(_basis_terms)
    for node, children in enumerate(tensor.tree.children):
        parts = [pending.pop(child) for child in children]
        if not children:
            index = tensor.tree.variable[node] or 0
            functions, matrix = split(bases[index], digits)
            parts = [([(function.xreplace({X: symbols[index]}),) for function in functions], matrix)]
        if prod(len(terms) for terms, _ in parts) > MAX_TERMS:
            raise LimitError(f"multiplying the function out would take more than {MAX_TERMS:,} terms")
        matrix = unfold(absorb(tensor.arrays[node], [matrix for _, matrix in parts], RATIONALS), -1)
        used = (matrix != 0).any(axis=1)
        used[0] |= not used.any()
        choices = zip(product(*(terms for terms, _ in parts)), used, strict=True)
        terms, matrix = [sum(choice, ()) for choice, keep in choices if keep], matrix[used]
        if matrix.shape[1] == 1 and len(terms) > _KEPT_AS_FACTOR and node != tensor.tree.root:
            common.append(combined(terms, matrix[:, 0]))
            terms, matrix = [()], RATIONALS.ones((1, 1))
        pending[node] = terms, matrix
    return [
        sympy.Mul(*common, combined(terms, column)) for column in RATIONALS.ldexp(matrix, tensor.exponent).T
    ]


def _basis_terms(basis: Basis, digits: int | None) -> tuple[list[sympy.Expr], Array]:
    """Return the distinct terms of the expanded basis functions, and their (terms, size) coefficients."""
    functions = (
        function.evalf(2 * digits + basis.size) if digits else function for function in basis.expressions(X)
    )
    expanded = [function.expand(power_exp=False).as_coefficients_dict() for function in functions]
    terms = list(dict.fromkeys(term for function in expanded for term in function))
    return terms, RATIONALS.array(
        np.array([[function.get(term, 0) for function in expanded] for term in terms])
    )
