"""What CP and tree functions share: a tensor of coefficients over one basis for each variable."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, Generic, Self, TypeVar

import sympy

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.arguments import MAX_DERIVATIVE, x_expression
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.checks import whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.functions.points import by_runs, read_points
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree_tensor import TreeTensor

Tensor = TypeVar("Tensor", TreeTensor, CPTensor)


def one_each(bases: Basis | Iterable[Basis], dimension: int) -> tuple[Basis, ...]:
    """Return a basis for each variable, from one for all or from a list."""
    result = tuple(bases) if isinstance(bases, Iterable) else (bases,) * dimension
    if not all(isinstance(basis, Basis) for basis in result):
        raise InputError("bases must be Basis objects, such as Legendre(8, (-1, 1))")
    if len(result) != dimension:
        raise MismatchError(f"there are {dimension} variables, but {len(result)} bases")
    return result


@lru_cache(maxsize=512)
def _integrals(basis: Basis, weight: sympy.Expr, arithmetic: Arithmetic) -> Array:
    """Return the rounded integrals of a basis's functions, which callers share and must not change."""
    return basis.integrals(weight).rounded(arithmetic)[:, 0]


@lru_cache(maxsize=64)
def _embedding(basis: Basis, larger: Basis, arithmetic: Arithmetic) -> Array:
    return basis.embedding(larger).rounded(arithmetic)


class TensorFunction(Saveable, ABC, Generic[Tensor]):
    """f(x) = Σ tensor[i₀, i₁, …] · φ_{i₀}(x₀) · φ_{i₁}(x₁) ⋯, with φ from `bases[variable]`."""

    container: type[Tensor]
    __array_ufunc__ = None

    @abstractmethod
    def scaled(self, points: Any, extrapolate: bool = False) -> Scaled:
        """Return the values at points of shape (…, d), as mantissas and exponents."""

    @abstractmethod
    def scaled_norm(self) -> Scaled:
        """Return the L² norm, as a mantissa and an exponent."""

    def __init__(self, tensor: Tensor, bases: Basis | Iterable[Basis]) -> None:
        if not isinstance(tensor, self.container):
            raise InputError(
                f"the coefficients must be a {self.container.__name__}, not {type(tensor).__name__}"
            )
        self.tensor: Tensor = tensor
        self.bases = one_each(bases, tensor.dimension)
        for variable, (size, basis) in enumerate(zip(tensor.shape, self.bases, strict=True)):
            if size != basis.size:
                raise MismatchError(
                    f"variable {variable} has {size} coefficients, but {basis.size} functions"
                )

    @property
    def dimension(self) -> int:
        return len(self.bases)

    @property
    def arithmetic(self) -> Arithmetic:
        return self.tensor.arithmetic

    def __repr__(self) -> str:
        families = ", ".join(dict.fromkeys(basis.raw.name for basis in self.bases))
        return f"{type(self).__name__}({self.tensor!r}, {families} bases)"

    def _on(self, tensor: Tensor) -> Self:
        return type(self)(tensor, self.bases)

    def astype(self, arithmetic: Arithmetic) -> Self:
        """Return the function with its coefficients in another arithmetic."""
        return self._on(self.tensor.astype(arithmetic))

    def _read(self, points: Any, extrapolate: bool) -> tuple[Array, tuple[int, ...]]:
        return read_points(points, [basis.domain for basis in self.bases], self.arithmetic.real, extrapolate)

    def __call__(self, points: Any, extrapolate: bool = False) -> Any:
        """Return the values at points of shape (…, d). Points outside the domain are refused by default."""
        return self.scaled(points, extrapolate).value()

    def _variables(self, variables: int | Iterable[int]) -> list[int]:
        given = variables if isinstance(variables, Iterable) else [variables]
        return sorted({whole(variable, "a variable", 0, self.dimension - 1) for variable in given})

    def _weights(self, weights: Any) -> list[sympy.Expr]:
        if weights is None:
            return [sympy.S.One] * len(self.bases)
        if isinstance(weights, Mapping):
            self._variables(weights)
            weights = [weights.get(variable, 1) for variable in range(self.dimension)]
        if not isinstance(weights, list | tuple):
            weights = [weights] * self.dimension
        if len(weights) != self.dimension:
            raise MismatchError(f"there are {self.dimension} variables, but {len(weights)} weights")
        return list(map(cache(x_expression), weights))

    def derivative(self, variable: int, order: int = 1) -> Self:
        """Return a partial derivative, on whichever basis holds it exactly."""
        (variable,) = self._variables([variable])
        bases = list(self.bases)
        change = ExactMatrix.identity(bases[variable].size)
        for _ in range(whole(order, "the order", 0, MAX_DERIVATIVE)):
            bases[variable], step = bases[variable].differentiation()
            change = step @ change
        return type(self)(self.tensor.apply({variable: change.rounded(self.arithmetic.real)}), bases)

    def _integrals(self, pairs: Iterable[tuple[Basis, sympy.Expr]]) -> list[Array]:
        return by_runs(lambda pair: _integrals(*pair, self.arithmetic.real), pairs)

    def scaled_integral(self, weights: Any = None) -> Scaled:
        """Return the integral over the whole domain, as a mantissa and an exponent."""
        return self.tensor.weighted_total(
            self._integrals(zip(self.bases, self._weights(weights), strict=True))
        )

    def integral(self, weights: Any = None) -> Any:
        """Return the value of `scaled_integral`."""
        return self.scaled_integral(weights).value()

    def with_bases(self, bases: Basis | Iterable[Basis]) -> Self:
        """Return the same function on larger, normalised, orthonormal or raw bases of the same families."""
        new = one_each(bases, self.dimension)
        change = cache(lambda pair: None if pair[0] == pair[1] else _embedding(*pair, self.arithmetic.real))
        matrices = enumerate(by_runs(change, zip(self.bases, new, strict=True)))
        return type(self)(self.tensor.apply({v: matrix for v, matrix in matrices if matrix is not None}), new)

    def orthonormal(self) -> Self:
        """Return the same function on orthonormal bases, where the coefficients' norm is the L² norm."""
        return self.with_bases(by_runs(cache(lambda basis: basis.orthonormal()), self.bases))

    def scaled_inner(self, other: Self, weights: Any = None) -> Scaled:
        """Return ∫ f g. The bases may differ, but not their domains."""
        if not isinstance(other, type(self)) or other.dimension != self.dimension:
            raise MismatchError(
                f"expected a {type(self).__name__} of {self.dimension} variables, got {other!r}"
            )
        gram = cache(lambda key: key[0].matrix(key[1], other=key[2]).rounded(other.arithmetic.real))
        matrices = by_runs(gram, zip(self.bases, self._weights(weights), other.bases, strict=True))
        return self.tensor.scaled_inner(other.tensor.apply(dict(enumerate(matrices))))

    def inner(self, other: Self, weights: Any = None) -> Any:
        """Return the value of `scaled_inner`."""
        return self.scaled_inner(other, weights).value()

    def norm(self) -> Any:
        """Return the value of `scaled_norm`."""
        return self.scaled_norm().value()

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, type(self)):
            return NotImplemented
        for variable, (mine, theirs) in enumerate(zip(self.bases, other.bases, strict=False)):
            if mine != theirs:
                raise MismatchError(f"the bases of variable {variable} differ, {mine!r} and {theirs!r}")
        return self._on(self.tensor + other.tensor)

    def __sub__(self, other: Self) -> Self:
        return self + -other if isinstance(other, type(self)) else NotImplemented

    def __neg__(self) -> Self:
        return self._on(-self.tensor)

    def __mul__(self, number: Any) -> Self:
        return (
            NotImplemented
            if isinstance(number, TensorFunction | TreeTensor | CPTensor)
            else self._on(self.tensor * number)
        )

    __rmul__ = __mul__

    def to_record(self) -> Record:
        distinct = {basis: place for place, basis in enumerate(dict.fromkeys(self.bases))}
        return {
            "tensor": self.tensor.to_record(),
            "bases": [basis.to_record() for basis in distinct],
            "basis_of": [distinct[basis] for basis in self.bases],
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        from exacttensor.bases.catalogue import basis_from_record

        distinct = [basis_from_record(basis) for basis in record["bases"]]
        return cls(
            cls.container.from_record(record["tensor"]), [distinct[place] for place in record["basis_of"]]
        )
