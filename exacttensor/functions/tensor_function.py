"""What CP and tree functions share: a tensor of coefficients over one basis for each variable."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np
import sympy
from numpy.typing import ArrayLike

from exacttensor.arithmetic import RATIONALS, Arithmetic, Array, Scalar
from exacttensor.arithmetic.interface import once_each
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.addition import common_basis, constant_basis
from exacttensor.bases.arguments import MAX_DERIVATIVE, MAX_POWER, x_expression
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.interval import Levels
from exacttensor.bases.multiplication import multiplication
from exacttensor.bases.parameters import Exact
from exacttensor.checks import Tolerance, whole
from exacttensor.errors import InputError, MismatchError
from exacttensor.functions.extrema import FunctionExtremum, highest_point
from exacttensor.functions.laws import Law, is_law
from exacttensor.functions.points import by_runs, read_points
from exacttensor.functions.statistics import Moments, basis_moments, law_moments
from exacttensor.functions.traced import Traced
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors import arguments
from exacttensor.tensors.arguments import TreeLike, is_number
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.extrema import WIDTH
from exacttensor.tensors.operations import LowRankTensor
from exacttensor.tensors.tree_tensor import TreeTensor

Tensor = TypeVar("Tensor", TreeTensor, CPTensor)
Weight: TypeAlias = Exact | Law
Weights: TypeAlias = Weight | Sequence[Weight] | Mapping[int, Weight] | None
"""A density in x or a law, for all variables or for each."""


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
    return basis.integrals(weight).rounded_in(arithmetic)[:, 0]


@lru_cache(maxsize=64)
def _embedding(basis: Basis, larger: Basis, arithmetic: Arithmetic) -> Array:
    return basis.embedding(larger).rounded_in(arithmetic)


@lru_cache(maxsize=16)
def _products(left: Basis, right: Basis, arithmetic: Arithmetic) -> tuple[Basis, Array]:
    """Return a basis χ and the table C with φᵢ ψⱼ = Σₖ C[k, i, j] χₖ."""
    target, matrix = multiplication(left, right)
    return target, matrix.rounded_in(arithmetic).reshape(-1, left.size, right.size)


def _derivative(basis: Basis, order: int) -> tuple[Basis, ExactMatrix]:
    change = ExactMatrix.identity(basis.size)
    for _ in range(order):
        basis, step = basis.differentiation()
        change = step @ change
    return basis, change


@lru_cache(maxsize=64)
def _with_second(basis: Basis, arithmetic: Arithmetic) -> tuple[Basis, Array]:
    """Return a basis, and the coefficients in it of each function and its second derivative: (new, old, 2)."""
    if isinstance(basis.domain, Levels):
        return basis, np.stack([arithmetic.eye(basis.size), arithmetic.zeros((basis.size,) * 2)], axis=-1)
    derived, change = _derivative(basis, 2)
    target, same, second = common_basis(basis, derived)
    return target, np.stack([same.rounded_in(arithmetic), (second @ change).rounded_in(arithmetic)], axis=-1)


def _wider(one: Arithmetic, other: Arithmetic) -> Arithmetic:
    """Return the arithmetic that takes in the other: any takes in the rationals, and a complex one its reals."""
    for narrow, wide in ((one, other), (other, one)):
        if narrow in (RATIONALS, wide.real):
            return wide
    raise MismatchError(f"the arithmetics differ, {one} and {other}; use astype")


class TensorFunction(Saveable, ABC, Generic[Tensor]):
    """f(x) = Σ tensor[i₀, i₁, …] · φ_{i₀}(x₀) · φ_{i₁}(x₁) ⋯, with φ from `bases[variable]`."""

    container: type[Tensor]
    __array_ufunc__ = None

    @abstractmethod
    def scaled(self, points: ArrayLike, extrapolate: bool = False) -> Scaled:
        """Return the values at points of shape (…, d), as mantissas and exponents."""

    @abstractmethod
    def scaled_norm(self) -> Scaled:
        """Return the L² norm, as a mantissa and an exponent."""

    @abstractmethod
    def to_tree(self, tree: TreeLike = None, tol: Tolerance = None) -> Any:
        """Return the function as a `TreeFunction` on `tree`, within the relative L² error `tol`."""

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

    @property
    def outputs(self) -> int:
        return self.tensor.outputs

    def output(self, index: int | slice | Sequence[int]) -> Self:
        """Return one output as a scalar function, or several."""
        return self._on(self.tensor.output(index))

    def __repr__(self) -> str:
        families = ", ".join(dict.fromkeys(basis.raw.name for basis in self.bases))
        return f"{type(self).__name__}({self.tensor!r}, {families} bases)"

    def _on(self, tensor: Tensor) -> Self:
        return type(self)(tensor, self.bases)

    def astype(self, arithmetic: Arithmetic | None = None, *, digits: int | None = None) -> Self:
        """Return the function with its coefficients in another arithmetic."""
        return self._on(self.tensor.astype(arithmetic, digits=digits))

    def _read(self, points: ArrayLike, extrapolate: bool) -> tuple[Array, tuple[int, ...]]:
        return read_points(points, [basis.domain for basis in self.bases], self.arithmetic.real, extrapolate)

    def __call__(self, points: ArrayLike, extrapolate: bool = False) -> Array | Scalar:
        """Return the values at points of shape (…, d). Points outside the domain are refused by default."""
        return self.scaled(points, extrapolate).value()

    def _variables(self, variables: int | Iterable[int]) -> list[int]:
        return arguments.variables(variables, self.dimension)

    def _weights(self, weights: Any, or_laws: bool = False) -> list[Any]:
        if weights is None:
            return [sympy.S.One] * len(self.bases)
        if isinstance(weights, Mapping):
            self._variables(weights)
            weights = [weights.get(variable, 1) for variable in range(self.dimension)]
        if not isinstance(weights, list | tuple):
            weights = [weights] * self.dimension
        if len(weights) != self.dimension:
            raise MismatchError(f"there are {self.dimension} variables, but {len(weights)} weights")
        weights = [1 if isinstance(one, str) and one == "uniform" else one for one in weights]
        if not or_laws and any(map(is_law, weights)):
            raise InputError("only the mean, the variance and Sobol indices take a law; give a formula in x")
        return list(map(cache(lambda one: one if is_law(one) else x_expression(one)), weights))

    def derivative(self, variable: int, order: int = 1) -> Self:
        """Return a partial derivative, on whichever basis holds it exactly."""
        (variable,) = self._variables([variable])
        bases = list(self.bases)
        bases[variable], change = _derivative(bases[variable], whole(order, "the order", 0, MAX_DERIVATIVE))
        return type(self)(self.tensor.apply({variable: change.rounded_in(self.arithmetic.real)}), bases)

    def laplacian(self) -> Self:
        """Return Σⱼ ∂ⱼ² f, exactly; across a joint of a basis, cell by cell. On a tree, ranks double."""
        bases, tables = zip(
            *by_runs(lambda one: _with_second(one, self.arithmetic.real), self.bases), strict=True
        )
        return type(self)(self.tensor.paired(self.tensor.one_of_each(), tables), bases)

    def _without(self, vectors: Mapping[int, Array]) -> Any:
        rest = self.tensor.contract(vectors)
        bases = [basis for variable, basis in enumerate(self.bases) if variable not in vectors]
        return type(self)(rest, bases) if bases else rest

    def fix(self, values: Mapping[int, Any]) -> Self | Scalar:
        """Return the function of the other variables, in order, with some set to {variable: value}."""
        vectors = {}
        for variable in self._variables(values):
            basis = self.bases[variable]
            point, _ = read_points(values[variable], [basis.domain], self.arithmetic.real)
            if len(point) != 1:
                raise MismatchError(f"variable {variable} takes one value, not {len(point)}")
            vectors[variable] = basis.evaluate_in(point[0], self.arithmetic.real)[0]
        return self._without(vectors)

    def integrate(self, variables: int | Iterable[int], weights: Weights = None) -> Self | Scalar:
        """Return the function of the other variables, in order; with none left, a number."""
        chosen, each = self._variables(variables), self._weights(weights)
        columns = self._integrals((self.bases[variable], each[variable]) for variable in chosen)
        return self._without(dict(zip(chosen, columns, strict=True)))

    def marginal(self, variables: int | Iterable[int], weights: Weights = None) -> Self | Scalar:
        """Return the function of `variables`, in ascending order, with all the others integrated out."""
        return self.integrate(set(range(self.dimension)) - set(self._variables(variables)), weights)

    def _moments(self, weights: Any) -> list[Moments]:
        pairs = zip(self.bases, self._weights(weights, or_laws=True), strict=True)
        real = self.arithmetic.real
        return by_runs(
            lambda pair: (law_moments if is_law(pair[1]) else basis_moments)(pair[0], pair[1], real), pairs
        )

    def mean(self, weights: Weights = None) -> Scalar:
        """Return the mean for independent variables whose laws or unscaled densities are `weights` (uniform)."""
        return self.tensor.weighted_total([one.mean[0] for one in self._moments(weights)]).value()

    def _integrals(self, pairs: Iterable[tuple[Basis, sympy.Expr]]) -> list[Array]:
        return by_runs(lambda pair: _integrals(*pair, self.arithmetic.real), pairs)

    def scaled_integral(self, weights: Weights = None) -> Scaled:
        """Return the integral over the whole domain, as a mantissa and an exponent."""
        return self.tensor.weighted_total(
            self._integrals(zip(self.bases, self._weights(weights), strict=True))
        )

    def integral(self, weights: Weights = None) -> Scalar:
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

    def scaled_inner(self, other: "TensorFunction[Any]", weights: Weights = None) -> Scaled:
        """Return ∫ conj(f) g. The bases and trees may differ, but not the domains."""
        if not isinstance(other, TensorFunction) or other.dimension != self.dimension:
            raise MismatchError(f"expected a function of {self.dimension} variables, got {other!r}")
        mine, other = self._in_one_format(other)
        gram = cache(lambda key: key[0].matrix(key[1], other=key[2]).rounded_in(other.arithmetic.real))
        matrices = by_runs(gram, zip(self.bases, self._weights(weights), other.bases, strict=True))
        return mine.tensor.scaled_inner(other.tensor.apply(dict(enumerate(matrices))))

    def inner(self, other: "TensorFunction[Any]", weights: Weights = None) -> Scalar:
        """Return the value of `scaled_inner`."""
        if isinstance(other, Traced):
            return other.inner(self, weights)
        return self.scaled_inner(other, weights).value()

    def norm(self) -> Scalar:
        """Return the value of `scaled_norm`."""
        return self.scaled_norm().value()

    def _aligned(self, other: "TensorFunction[Any]") -> tuple[Any, Any]:
        """Return both functions in one format and arithmetic, and on this one's tree if it has one."""
        if other.dimension != self.dimension:
            raise MismatchError(f"the functions have {self.dimension} and {other.dimension} variables")
        if 1 not in (self.outputs, other.outputs) and self.outputs != other.outputs:
            raise MismatchError(f"the functions have {self.outputs} and {other.outputs} outputs")
        return self._in_one_format(other)

    def _in_one_format(self, other: "TensorFunction[Any]") -> tuple[Any, Any]:
        pair: list[Any] = [self, other]
        if self.arithmetic != other.arithmetic:
            arithmetic = _wider(self.arithmetic, other.arithmetic)
            pair = [one if one.arithmetic == arithmetic else one.astype(arithmetic) for one in pair]
        for tree in [one.tensor.tree for one in pair if isinstance(one.tensor, TreeTensor)][:1]:
            pair = [one if getattr(one.tensor, "tree", None) == tree else one.to_tree(tree) for one in pair]
        return pair[0], pair[1]

    def _changed(self, bases: Sequence[Basis], changes: Sequence[Any]) -> Self:
        """Return the function on other bases, to which each change takes the coefficients."""
        moved = [variable for variable, basis in enumerate(bases) if basis != self.bases[variable]]
        matrices = once_each(
            lambda change: change.rounded_in(self.arithmetic.real), [changes[v] for v in moved]
        )
        return type(self)(self.tensor.apply(dict(zip(moved, matrices, strict=True))), bases)

    def _one(self) -> Self:
        """Return the constant 1, with this function's outputs."""
        bases = by_runs(constant_basis, self.bases)
        ones = self.tensor.rank_one([self.arithmetic.ones(basis.size) for basis in bases])
        return type(self)(ones.output([0] * self.outputs), bases)

    def __add__(self, other: "TensorFunction[Any] | Scalar") -> Self:
        """Return the sum with a function or a constant, on bases that hold both. Ranks add."""
        if not isinstance(other, TensorFunction):
            if not is_number(other):
                return NotImplemented
            return self if isinstance(other, int) and other == 0 else self + self._one() * other
        left, right = self._aligned(other)
        bases, *changes = zip(
            *by_runs(lambda pair: common_basis(*pair), zip(left.bases, right.bases, strict=True)), strict=True
        )
        outputs = max(left.outputs, right.outputs)
        first, second = (
            one._changed(bases, change).tensor.output(np.arange(outputs) % one.outputs)
            for one, change in zip((left, right), changes, strict=True)
        )
        return type(left)(first + second, bases)

    __radd__ = __add__

    def __sub__(self, other: "TensorFunction[Any] | Scalar") -> Self:
        return -(-self + other) if isinstance(other, TensorFunction) or is_number(other) else NotImplemented

    def __rsub__(self, other: Scalar) -> Self:
        return (-self).__add__(other)

    def __neg__(self) -> Self:
        return self._on(-self.tensor)

    def __mul__(self, other: "TensorFunction[Any] | Scalar") -> Self:
        """Return the multiple, or the product with a function, on bases that hold it. Ranks multiply."""
        if not isinstance(other, TensorFunction):
            return (
                NotImplemented if isinstance(other, LowRankTensor | Traced) else self._on(self.tensor * other)
            )
        left, right = self._aligned(other)
        pairs = zip(left.bases, right.bases, strict=True)
        bases, tables = zip(*by_runs(lambda pair: _products(*pair, left.arithmetic.real), pairs), strict=True)
        return type(left)(left.tensor.paired(right.tensor, tables), bases)

    __rmul__ = __mul__

    def maximum(self, width: int = WIDTH) -> FunctionExtremum:
        """Search for the largest value: on a grid with a beam of some `width`, and then along the gradient.

        The value is that of the point found, but a larger one may exist.
        """
        return self._extremum(1, width)

    def minimum(self, width: int = WIDTH) -> FunctionExtremum:
        """Search for the smallest value, as `maximum` does."""
        return self._extremum(-1, width)

    def _extremum(self, sign: int, width: int) -> FunctionExtremum:
        on_tree = self if isinstance(self.tensor, TreeTensor) else self.to_tree()
        point = highest_point(on_tree, sign, width).tolist()
        return FunctionExtremum(self([point], extrapolate=True)[0], tuple(point))

    def __truediv__(self, number: Scalar) -> Self:
        return self._on(self.tensor / number)

    def __pow__(self, power: int) -> Self:
        """Return a whole power. On a tree, each product is reduced to the ranks that it needs."""
        result = self if whole(power, "a function's power", 0, MAX_POWER) else self._one()
        for _ in range(power - 1):
            result = (result * self)._reduced()
        return result

    def _reduced(self) -> Self:
        """Return the same function on less storage, where the format can find that."""
        return self

    def conjugate(self) -> Self:
        """Return the complex conjugate."""
        return self._on(self.tensor.conjugate())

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
