"""Functions of many variables whose coefficients are a tree tensor."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import sympy

from exacttensor.arithmetic import RATIONALS, Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.arguments import MAX_DERIVATIVE, x_expression
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact_matrix import ExactMatrix
from exacttensor.errors import InputError, MismatchError
from exacttensor.functions.moments import Analysis, Moments, SobolIndices, basis_moments
from exacttensor.functions.points import read_points
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors import arguments, samples
from exacttensor.tensors.algebra import exact_root
from exacttensor.tensors.arguments import Ranks
from exacttensor.tensors.modes import product
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INDEX_KINDS = ("closed", "total", "interaction")


def one_each(bases: Basis | Iterable[Basis], dimension: int) -> tuple[Basis, ...]:
    """Return a basis for each variable, from one for all or from a list."""
    result = tuple(bases) if isinstance(bases, Iterable) else (bases,) * dimension
    if not all(isinstance(basis, Basis) for basis in result):
        raise InputError("bases must be Basis objects, such as Legendre(8, (-1, 1))")
    if len(result) != dimension:
        raise MismatchError(f"there are {dimension} variables, but {len(result)} bases")
    return result


class TreeFunction(Saveable):
    """f(x) = Σ tensor[i₀, i₁, …] · φ_{i₀}(x₀) · φ_{i₁}(x₁) ⋯, with φ from `bases[variable]`.

    `weights` arguments give each variable a weight in x: one for all, a list, or {variable: weight}.
    Results are exact when the tensor is, and have a last axis if there are several outputs.
    """

    kind: ClassVar[str] = "tree-function"
    __array_ufunc__ = None

    def __init__(self, tensor: TreeTensor, bases: Basis | Iterable[Basis]) -> None:
        if not isinstance(tensor, TreeTensor):
            raise InputError(f"the coefficients must be a TreeTensor, not {type(tensor).__name__}")
        self.tensor, self.bases = tensor, one_each(bases, tensor.dimension)
        for variable, (size, basis) in enumerate(zip(tensor.shape, self.bases, strict=True)):
            if size != basis.size:
                raise MismatchError(
                    f"variable {variable} has {size} coefficients, but {basis.size} functions"
                )

    @classmethod
    def from_sympy(
        cls,
        expression: Any,
        symbols: Sequence[sympy.Symbol],
        bases: Basis | Iterable[Basis] | None = None,
        *,
        domain: Any = None,
        tree: DimensionTree | None = None,
        arithmetic: Arithmetic = RATIONALS,
    ) -> Self:
        """Return a polynomial without loss, on Legendre bases of its degrees over `domain` or on `bases`."""
        from exacttensor.functions.from_polynomial import coefficients

        given = None if bases is None else one_each(bases, len(symbols))
        return cls(*coefficients(expression, symbols, given, domain, tree, arithmetic))

    def to_sympy(self, symbols: Sequence[sympy.Symbol] | None = None) -> Any:
        """Return the function as a sympy expression, or a list of them for several outputs."""
        from exacttensor.functions.to_expression import expressions

        found = expressions(self.tensor, self.bases, symbols)
        return found if self.outputs > 1 else found[0]

    @property
    def dimension(self) -> int:
        return len(self.bases)

    @property
    def tree(self) -> DimensionTree:
        return self.tensor.tree

    @property
    def arithmetic(self) -> Arithmetic:
        return self.tensor.arithmetic

    @property
    def outputs(self) -> int:
        return self.tensor.outputs

    def __repr__(self) -> str:
        families = ", ".join(dict.fromkeys(basis.raw.name for basis in self.bases))
        return f"TreeFunction({self.tensor!r}, {families} bases)"

    def _on(self, tensor: TreeTensor) -> Self:
        return type(self)(tensor, self.bases)

    def output(self, index: int | slice | Sequence[int]) -> Self:
        """Return one output as a scalar function, or several."""
        return self._on(self.tensor.output(index))

    def astype(self, arithmetic: Arithmetic) -> Self:
        """Return the function with its coefficients rounded once into another arithmetic."""
        return self._on(self.tensor.astype(arithmetic))

    def _leaf_values(self, rows: Array, order: int = 0) -> Callable[[int, slice], Array]:
        def values(node: int, block: slice) -> Array:
            variable = self.tree.variable[node] or 0
            features = self.bases[variable].evaluate(rows[block, variable], self.arithmetic, order)
            return product(self.tensor.cores[node].T, features.T, self.arithmetic).T

        return values

    def _read(self, points: Any, extrapolate: bool) -> tuple[Array, tuple[int, ...]]:
        return read_points(points, [basis.domain for basis in self.bases], self.arithmetic, extrapolate)

    def scaled(self, points: Any, extrapolate: bool = False) -> Scaled:
        """Return the values at points of shape (…, d), as mantissas and exponents."""
        rows, batch = self._read(points, extrapolate)
        values = samples.evaluate(
            self.tree, self.tensor.cores, self.arithmetic, len(rows), self._leaf_values(rows)
        )
        return samples.shaped(values, self.tensor.exponent, batch)

    def __call__(self, points: Any, extrapolate: bool = False) -> Any:
        """Return the values at points of shape (…, d). Points outside the domain are refused by default."""
        return self.scaled(points, extrapolate).value()

    def scaled_gradient(self, points: Any, extrapolate: bool = False) -> Scaled:
        """Return the (…, d) partial derivatives at points, as mantissas and exponents, in time linear in d."""
        rows, batch = self._read(points, extrapolate)
        leaves = self._leaf_values(rows), self._leaf_values(rows, 1)
        parts = [
            samples.gradient(self.tree, self.tensor.output(k).cores, self.arithmetic, len(rows), *leaves)
            for k in range(self.outputs)
        ]
        mantissas = np.stack([part.mantissa for part in parts], axis=-1).reshape(-1, self.outputs)
        exponents = np.stack([part.exponent for part in parts], axis=-1).reshape(-1, self.outputs)
        values = Scaled(mantissas, exponents, self.arithmetic)
        return samples.shaped(values, self.tensor.exponent, (*batch, self.dimension))

    def gradient(self, points: Any, extrapolate: bool = False) -> Array:
        """Return the value of `scaled_gradient`."""
        return self.scaled_gradient(points, extrapolate).value()

    def _variables(self, variables: int | Iterable[int]) -> list[int]:
        given = variables if isinstance(variables, Iterable) else [variables]
        return sorted({arguments.whole(variable, "a variable", 0, self.dimension - 1) for variable in given})

    def _weights(self, weights: Any) -> list[sympy.Expr]:
        if isinstance(weights, Mapping):
            self._variables(weights)
            weights = [weights.get(variable, 1) for variable in range(self.dimension)]
        if not isinstance(weights, list | tuple):
            weights = [1 if weights is None else weights] * self.dimension
        if len(weights) != self.dimension:
            raise MismatchError(f"there are {self.dimension} variables, but {len(weights)} weights")
        return list(map(cache(x_expression), weights))

    def derivative(self, variable: int, order: int = 1) -> Self:
        """Return a partial derivative, on whichever basis holds it exactly."""
        (variable,) = self._variables([variable])
        bases = list(self.bases)
        change = ExactMatrix.identity(bases[variable].size)
        for _ in range(arguments.whole(order, "the order", 0, MAX_DERIVATIVE)):
            bases[variable], step = bases[variable].differentiation()
            change = step @ change
        return type(self)(self.tensor.apply({variable: change.rounded(self.arithmetic)}), bases)

    def _without(self, vectors: Mapping[int, Array]) -> Any:
        rest = self.tensor.contract(vectors)
        bases = [basis for variable, basis in enumerate(self.bases) if variable not in vectors]
        return type(self)(rest, bases) if bases else rest

    def fix(self, values: Mapping[int, Any]) -> Any:
        """Return the function of the other variables, in order, with some set to {variable: value}."""
        vectors = {}
        for variable in self._variables(values):
            basis = self.bases[variable]
            point, _ = read_points(values[variable], [basis.domain], self.arithmetic)
            if len(point) != 1:
                raise MismatchError(f"variable {variable} takes one value, not {len(point)}")
            vectors[variable] = basis.evaluate(point[0], self.arithmetic)[0]
        return self._without(vectors)

    def _integrals(self, variables: Iterable[int], weights: Any) -> dict[int, Array]:
        each = self._weights(weights)
        column = cache(lambda basis, weight: basis.integrals(weight).rounded(self.arithmetic)[:, 0])
        return {variable: column(self.bases[variable], each[variable]) for variable in variables}

    def integrate(self, variables: int | Iterable[int], weights: Any = None) -> Any:
        """Return the function of the other variables, in order; with none left, a number."""
        return self._without(self._integrals(self._variables(variables), weights))

    def marginal(self, variables: int | Iterable[int], weights: Any = None) -> Any:
        """Return the function of `variables`, in ascending order, with all the others integrated out."""
        return self.integrate(set(range(self.dimension)) - set(self._variables(variables)), weights)

    def scaled_integral(self, weights: Any = None) -> Scaled:
        """Return the integral over the whole domain, as a mantissa and an exponent."""
        return self.tensor.scaled_total(self._integrals(range(self.dimension), weights))

    def integral(self, weights: Any = None) -> Any:
        """Return the value of `scaled_integral`."""
        return self.scaled_integral(weights).value()

    def _moments(self, weights: Any) -> list[Moments]:
        pairs = zip(self.bases, self._weights(weights), strict=True)
        return [basis_moments(basis, weight, self.arithmetic) for basis, weight in pairs]

    def mean(self, weights: Any = None) -> Any:
        """Return the mean for independent variables with densities proportional to `weights` (uniform)."""
        return self._without({variable: one.mean[0] for variable, one in enumerate(self._moments(weights))})

    def _per_output(self, weights: Any, result: Callable[[Analysis], Any]) -> Any:
        moments = self._moments(weights)
        found = [result(Analysis(self.tensor.output(k), moments)) for k in range(self.outputs)]
        return found[0] if self.outputs == 1 else np.stack(found, axis=-1)

    def variance(self, weights: Any = None) -> Any:
        """Return the variance, for the distribution of `mean`."""
        return self._per_output(weights, lambda analysis: analysis.variance().value())

    def sobol_indices(self, weights: Any = None) -> SobolIndices:
        """Return each variable's first-order and total index, for the distribution of `mean`."""
        return SobolIndices(*self._per_output(weights, Analysis.indices))

    def sobol_index(self, variables: int | Iterable[int], kind: str = "closed", weights: Any = None) -> Any:
        """Return a group's share of the variance: of its variables alone, "total", or their "interaction"."""
        group = set(self._variables(variables))
        if kind not in _INDEX_KINDS or not group:
            raise InputError(
                f"an index takes one variable or more, and a kind among {', '.join(_INDEX_KINDS)}"
            )
        return self._per_output(weights, lambda analysis: analysis.index(group, kind))

    def with_bases(self, bases: Basis | Iterable[Basis]) -> Self:
        """Return the same function on larger, normalised, orthonormal or raw bases of the same families."""
        new = one_each(bases, self.dimension)
        change = cache(lambda old, larger: old.embedding(larger).rounded(self.arithmetic))
        pairs = enumerate(zip(self.bases, new, strict=True))
        return type(self)(
            self.tensor.apply({v: change(*pair) for v, pair in pairs if pair[0] != pair[1]}), new
        )

    def orthonormal(self) -> Self:
        """Return the same function on orthonormal bases, where the coefficients' norm is the L² norm."""
        return self.with_bases(map(cache(lambda basis: basis.orthonormal()), self.bases))

    def scaled_inner(self, other: "TreeFunction", weights: Any = None) -> Scaled:
        """Return ∫ f g. The bases may differ, but not their domains."""
        if not isinstance(other, TreeFunction) or other.dimension != self.dimension:
            raise MismatchError(f"expected a tree function of {self.dimension} variables, got {other!r}")
        gram = cache(lambda mine, weight, theirs: mine.matrix(weight, other=theirs).rounded(other.arithmetic))
        matrices = map(gram, self.bases, self._weights(weights), other.bases)
        return self.tensor.scaled_inner(other.tensor.apply(dict(enumerate(matrices))))

    def inner(self, other: "TreeFunction", weights: Any = None) -> Any:
        """Return the value of `scaled_inner`."""
        return self.scaled_inner(other, weights).value()

    def scaled_norm(self) -> Scaled:
        """Return the L² norm, over all outputs."""
        if self.arithmetic != RATIONALS:
            return self.orthonormal().tensor.scaled_norm()
        square = self.scaled_inner(self)
        diagonal = np.atleast_2d(RATIONALS.ldexp(square.mantissa, square.exponent)).trace()
        return Scaled(exact_root(diagonal), 0, RATIONALS)

    def norm(self) -> Any:
        """Return the value of `scaled_norm`."""
        return self.scaled_norm().value()

    def _in_l2(self, operation: Callable[[TreeTensor], TreeTensor]) -> Self:
        """Apply an operation that may truncate, with its errors measured in L²."""
        start = self if self.arithmetic == RATIONALS else self.orthonormal()
        return start._on(operation(start.tensor)).with_bases(self.bases)

    def truncate(self, tol: Any = None, ranks: Ranks = None) -> Self:
        """Return the function truncated as by `TreeTensor.truncate`, with the error relative in L²."""
        return self._in_l2(lambda tensor: tensor.truncate(tol, ranks))

    def to_tree(self, tree: DimensionTree, tol: Any = None) -> Self:
        """Return the function on another tree, within the relative L² error `tol`."""
        return self._in_l2(lambda tensor: tensor.to_tree(tree, tol))

    def search_tree(self, tol: Any = None, max_moves: int = 20_000) -> Self:
        """Return the function on the cheapest tree found, within the relative L² error `tol`."""
        return self._in_l2(lambda tensor: tensor.search_tree(tol, max_moves))

    def __add__(self, other: "TreeFunction") -> Self:
        if not isinstance(other, TreeFunction):
            return NotImplemented
        for variable, (mine, theirs) in enumerate(zip(self.bases, other.bases, strict=False)):
            if mine != theirs:
                raise MismatchError(f"the bases of variable {variable} differ, {mine!r} and {theirs!r}")
        return self._on(self.tensor + other.tensor)

    def __sub__(self, other: "TreeFunction") -> Self:
        return self + -other if isinstance(other, TreeFunction) else NotImplemented

    def __neg__(self) -> Self:
        return self._on(-self.tensor)

    def __mul__(self, number: Any) -> Self:
        return (
            NotImplemented
            if isinstance(number, TreeFunction | TreeTensor)
            else self._on(self.tensor * number)
        )

    __rmul__ = __mul__

    def __truediv__(self, number: Any) -> Self:
        return self._on(self.tensor / number)

    def plot(self, variables: int | Iterable[int] = 0, at: Any = None, **options: Any) -> "Axes":
        """Draw the slice along one or two variables through the point `at`; see `plots.plot_slice`."""
        from exacttensor.functions.plots import plot_slice

        self._variables(variables)
        return plot_slice(
            self, list(variables) if isinstance(variables, Iterable) else [variables], at, **options
        )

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
            TreeTensor.from_record(record["tensor"]), [distinct[place] for place in record["basis_of"]]
        )
