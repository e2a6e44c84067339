"""Where a matrix of integrals comes from: memory, the cache folder, matrices that others share, or its family."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, Protocol

import sympy

from exacttensor.bases.arguments import Orders
from exacttensor.bases.cells.classical import in_reference
from exacttensor.bases.exact.cache import IN_USE, cached
from exacttensor.bases.exact.combination import PAIRS, Combination
from exacttensor.bases.exact.matrix import ExactMatrix, total
from exacttensor.bases.exact.symmetric import ExactTensor
from exacttensor.bases.gram_factor import GramFactor
from exacttensor.bases.parameters import parameters_of
from exacttensor.errors import DivergenceError, InputError
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.symbols import X, terms_of
from exacttensor.formulas.text import to_text


class Integrable(Hashable, Protocol):
    """What is needed of a `Basis` here."""

    size: int

    @property
    def is_composite(self) -> bool: ...
    @property
    def raw(self) -> "Integrable": ...
    def to_record(self) -> dict[str, Any]: ...
    def _placement(self, form: Any) -> "Placement | None": ...
    def _matrix(self, weight: sympy.Expr, orders: Orders, other: Any) -> ExactMatrix: ...
    def _integrals(self, weight: sympy.Expr) -> ExactMatrix: ...
    def _products(self, order: int, weight: sympy.Expr, change: ExactMatrix | None) -> ExactTensor: ...


class Placement(NamedTuple):
    """The orthonormal functions ψ(t)/√|scale|, where ψ is `standard` and x = origin + scale · t."""

    standard: Integrable
    origin: sympy.Expr
    scale: sympy.Expr


@lru_cache(maxsize=512)
def derived(basis: Integrable, weight: sympy.Expr, orders: Orders | None, other: Integrable) -> ExactMatrix:
    """Return the family's own matrix, or without orders its column of integrals."""
    if orders is None:
        matrix = basis._integrals(weight)
    elif other.is_composite and not basis.is_composite:
        matrix = other._matrix(weight, orders[::-1], basis).T
    else:
        matrix = basis._matrix(weight, orders, other)
    return _made_by(matrix, derived, basis, weight, orders, other)


def _made_by(matrix: ExactMatrix, function: Callable[..., ExactMatrix], *arguments: Any) -> ExactMatrix:
    """Return a matrix that `subs` and pickles derive again by this call, whatever it was put together from."""
    matrix.origin = function, arguments
    return matrix


@lru_cache(maxsize=512)
def remembered(
    basis: Integrable, weight: sympy.Expr, orders: Orders | None, other: Integrable
) -> ExactMatrix:
    """Return what `derived` would, from work that is already done where there is any."""
    shape = basis.size, 1 if orders is None else other.size
    if weight == 0:
        return ExactMatrix.of(shape, ())
    if orders and other == basis and (shared := _from_shared(basis, weight, orders)) is not None:
        return shared
    constant, rest = weight.as_independent(X, as_Add=False)
    if constant != 1:
        return remembered(basis, rest, orders, other) * constant
    if parameters_of(weight) and weight.is_Add and not weight.is_polynomial(X):
        return total([remembered(basis, addend, orders, other) for addend in weight.args], shape)
    if orders is None or parameters_of(basis, weight, other) or not weight.is_polynomial(X):
        return derived(basis, weight, orders, other)
    key = [basis.to_record(), other.to_record(), to_text(weight), orders]
    return cached(key, lambda: derived(basis, weight, orders, other))


def _from_shared(basis: Integrable, weight: sympy.Expr, orders: Orders) -> ExactMatrix | None:
    """Return the matrix as a combination of those of the weight's functions, once that repays deriving them.

    That is when more weights of these functions have been asked for than there are functions, so that the work is
    never much more than twice the least. Polynomials are shared by all placements of an orthonormal family too.
    """
    standard, terms = basis, terms_of(weight)
    if parameters_of(basis, *terms.values()) or any(map(_parameters, terms)):
        return None
    if (place := rational_placement(basis)) and all(map(_is_polynomial, terms)):
        standard, factor = place.standard, place.scale ** -sum(orders)
        parts = in_reference(weight, place.origin, place.scale).items()
        powers = [(unit * factor, k, c) for unit, part in parts for k, c in enumerate(part.coeffs()) if c]
        shares = [(unit * to_sympy(c), X**k) for unit, k, c in powers]
    else:
        shares = [(constant, function) for function, constant in terms.items()]
    if standard == basis and shares == [(1, weight)]:
        return None
    functions = frozenset(function for _, function in shares)
    if next(_requests(standard, functions, orders)) > len(functions) > 0:
        with suppress(InputError, DivergenceError):  # the integrals may diverge apart
            matrices = tuple((c, remembered(standard, f, orders, standard)) for c, f in shares)
            for _, matrix in matrices:
                if matrix.is_deferred:  # whose tails are bounded only when numbers are asked for
                    matrix._entries(PAIRS)
            return matrices[0][1] if [c for c, _ in shares] == [1] else Combination(matrices)
    return None


_parameters = lru_cache(maxsize=4096)(parameters_of)
_is_polynomial = lru_cache(maxsize=4096)(lambda function: function.is_polynomial(X))


@lru_cache(maxsize=4096)
def rational_placement(basis: Integrable) -> Placement | None:
    """Return how an orthonormal basis is a standard one, moved and stretched by rational numbers; or None."""
    place = basis.raw._placement(basis)
    return place if place and place.origin.is_Rational and place.scale.is_Rational else None


@lru_cache(maxsize=4096)
def _requests(basis: Integrable, functions: frozenset[sympy.Expr], orders: Orders) -> Iterator[int]:
    """Return the counter of the weights that are combinations of some functions."""
    return count()


@contextmanager
def derived_afresh() -> Iterator[None]:
    """Within this context no matrix comes from the cache folder, not even one that was read earlier."""
    remembered.cache_clear()
    derived.cache_clear()
    token = IN_USE.set(False)
    try:
        yield
    finally:
        IN_USE.reset(token)


@lru_cache(maxsize=256)
def gram_factor(basis: Integrable, diagonal: bool, weight: sympy.Expr = sympy.S.One) -> GramFactor:
    """Return the factor of a basis's Gram matrix under a weight, built once."""
    return GramFactor(derived(basis, weight, (0, 0), basis), diagonal)


@lru_cache(maxsize=16)
def remembered_products(basis: Integrable, order: int, weight: sympy.Expr) -> ExactTensor:
    """Return the tensor of the integrals of products of `order` functions, built once."""
    tensor = basis._products(order, weight, None)
    return replace(tensor, unfolding=_made_by(tensor.unfolding, _unfolded_products, basis, order, weight))


def _unfolded_products(basis: Integrable, order: int, weight: sympy.Expr) -> ExactMatrix:
    return remembered_products(basis, order, weight).unfolding
