"""Functions of many variables whose coefficients are a tree tensor."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import sympy
from numpy.typing import ArrayLike

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, Floating, Scalar, chosen
from exacttensor.arithmetic.digits.fixed_point import FixedPoint
from exacttensor.arithmetic.digits.limb_arrays import LimbArray
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.wide_range import Scaling
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Domain
from exacttensor.bases.joined import CompositeBasis
from exacttensor.checks import Tolerance, one_of
from exacttensor.errors import InputError
from exacttensor.functions.points import basis_values, by_runs
from exacttensor.functions.statistics import Analysis, SobolIndices
from exacttensor.functions.tensor_function import TensorFunction, Weights, one_each
from exacttensor.tensors import evaluate as samples
from exacttensor.tensors.arguments import Ranks, TreeLike
from exacttensor.tensors.cores.modes import is_identity, product
from exacttensor.tensors.norms import norm_from_square
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_QUICK_TRANSPOSE = 32
"""Up to this size, a product with an identity is the quickest way to bring floats into Fortran order."""
_INDEX_KINDS = ("closed", "total", "interaction")


@lru_cache(maxsize=64)
def _gram_roots(basis: Basis, arithmetic: Floating) -> tuple[Array, Array]:
    """Return R with RᵀR the Gram matrix of functions that may be dependent, and a right inverse of R.

    The matrix is factored at twice the digits, so R is right to rounding error however near they depend.
    """
    work = chosen(digits=2 * arithmetic.significant_digits + 4)
    with work.context():
        gram = basis.gram().rounded_in(work)
        norms = work.sqrt(np.where(work.sign(gram.diagonal()), gram.diagonal(), work.scalar(1)))
        values, vectors = work.eigh(work.settle(gram / norms / norms[:, None]))
        kept = work.sign(values - work.scalar(arithmetic.epsilon) ** 2) > 0
        roots, vectors = work.sqrt(values[kept]), vectors[:, kept]
        root, inverse = (
            work.settle((vectors * roots).T * norms),
            work.settle(vectors / roots / norms[:, None]),
        )
    return arithmetic.array(root), arithmetic.array(inverse)


class TreeFunction(TensorFunction[TreeTensor]):
    """f(x) = Σ tensor[i₀, i₁, …] · φ_{i₀}(x₀) · φ_{i₁}(x₁) ⋯, with φ from `bases[variable]`.

    `weights` arguments give each variable a weight in x: one for all, a list, or {variable: weight}.
    Results are exact when the tensor is, and have a last axis if there are several outputs.
    """

    kind: ClassVar[str] = "tree-function"
    container = TreeTensor

    @classmethod
    def from_sympy(
        cls,
        expression: sympy.Expr,
        symbols: Sequence[sympy.Symbol],
        bases: Basis | Iterable[Basis] | None = None,
        *,
        domain: Domain | Sequence[Domain] | None = None,
        tree: TreeLike = None,
        arithmetic: Arithmetic | None = None,
        digits: int | None = None,
    ) -> Self:
        """Return a polynomial without loss, on Legendre bases of its degrees over `domain` or on `bases`."""
        from exacttensor.functions.from_polynomial import coefficients

        given = None if bases is None else one_each(bases, len(symbols))
        return cls(
            *coefficients(expression, symbols, given, domain, tree, chosen(arithmetic, digits, RATIONALS))
        )

    def to_sympy(self, symbols: Sequence[sympy.Symbol] | None = None) -> sympy.Expr | list[sympy.Expr]:
        """Return the function as a sympy expression, or a list of them for several outputs."""
        from exacttensor.functions.to_expression import expressions

        found = expressions(self.tensor, self.bases, symbols)
        return found if self.outputs > 1 else found[0]

    @property
    def tree(self) -> DimensionTree:
        return self.tensor.tree

    @property
    def real(self) -> "TreeFunction":
        """The real part, in the real arithmetic."""
        return TreeFunction(self.tensor.real, self.bases)

    @property
    def imag(self) -> "TreeFunction":
        """The imaginary part, in the real arithmetic."""
        return TreeFunction(self.tensor.imag, self.bases)

    def _leaf_values(self, cores: Sequence[Array], rows: Array, order: int = 0) -> samples.Leaves:
        variables, arithmetic = self.tree.variable, self.arithmetic
        real = arithmetic.real
        if LimbArray in map(type, cores) and not any(isinstance(one, CompositeBasis) for one in self.bases):
            real = FixedPoint(real.digits)

        @lru_cache(maxsize=1)
        def features(start: int, stop: int) -> Callable[[int], Array]:
            return basis_values(self.bases, rows[start:stop], real, order)

        def values(node: int, block: slice, scaling: Scaling) -> Array:
            table = features(block.start, block.stop)(variables[node] or 0)
            if is_identity(cores[node]) and (arithmetic is not FLOAT64 or table.shape[1] > _QUICK_TRANSPOSE):
                return table if arithmetic.dtype is object else np.asfortranarray(table)
            core = cores[node]
            return scaling.checked(
                product(scaling.lift(core).T, scaling.lift(table.T), arithmetic).T, core, table
            )

        return values

    def scaled(self, points: ArrayLike, extrapolate: bool = False) -> Scaled:
        """Return the values at points of shape (…, d), as mantissas and exponents."""
        rows, batch = self._read(points, extrapolate)
        cores = (
            self.tensor.lifted if len(rows) > 12 else self.tensor.held
        )  # so many repay converting to limbs
        values = samples.evaluate(
            self.tree, cores, self.arithmetic, len(rows), self._leaf_values(cores, rows)
        )
        return samples.shaped(values, self.tensor.exponent, batch)

    def scaled_gradient(self, points: ArrayLike, extrapolate: bool = False) -> Scaled:
        """Return the (…, d) partial derivatives at points, as mantissas and exponents, in time linear in d."""
        rows, batch = self._read(points, extrapolate)
        parts = []
        for k in range(self.outputs):
            cores = self.tensor.output(k).arrays
            leaves = (self._leaf_values(cores, rows, order) for order in (0, 1))
            parts.append(samples.gradient(self.tree, cores, self.arithmetic, len(rows), *leaves))
        mantissas = np.stack([part.working for part in parts], axis=-1).reshape(-1, self.outputs)
        exponents = np.stack([part.exponent for part in parts], axis=-1).reshape(-1, self.outputs)
        values = Scaled(mantissas, exponents, self.arithmetic)
        return samples.shaped(values, self.tensor.exponent, (*batch, self.dimension))

    def gradient(self, points: ArrayLike, extrapolate: bool = False) -> Array:
        """Return the value of `scaled_gradient`."""
        return self.scaled_gradient(points, extrapolate).value()

    def _per_output(self, weights: Any, result: Callable[[Analysis], Any]) -> Any:
        moments = self._moments(weights)
        found = [result(Analysis(self.tensor.output(k), moments)) for k in range(self.outputs)]
        return found[0] if self.outputs == 1 else np.stack(found, axis=-1)

    def variance(self, weights: Weights = None) -> Scalar:
        """Return the variance, for the distribution of `mean`."""
        return self._per_output(weights, lambda analysis: analysis.variance().value())

    def sobol_indices(self, weights: Weights = None) -> SobolIndices:
        """Return each variable's first-order and total index, for the distribution of `mean`."""
        return SobolIndices(*self._per_output(weights, Analysis.indices))

    def sobol_index(
        self, variables: int | Iterable[int], kind: str = "closed", weights: Weights = None
    ) -> Scalar:
        """Return a group's share of the variance: of its variables alone, "total", or their "interaction"."""
        group = set(self._variables(variables))
        if not group:
            raise InputError("an index takes one variable or more")
        one_of(kind, "kind of index", _INDEX_KINDS)
        return self._per_output(weights, lambda analysis: analysis.index(group, kind))

    def scaled_norm(self) -> Scaled:
        """Return the L² norm, over all outputs."""
        if isinstance(self.arithmetic, Floating):
            return self._isometric()[0].scaled_norm()
        square = self.scaled_inner(self)
        with self.arithmetic.context():
            diagonal = np.atleast_2d(square.unscaled()).trace()
        return norm_from_square(Scaled(diagonal, 0, self.arithmetic))

    def _isometric(self) -> tuple[TreeTensor, Callable[[TreeTensor], Self]]:
        """Return coefficients whose Euclidean norm is the L² norm, and the way from such back to these bases."""
        bases = by_runs(
            cache(lambda one: one if isinstance(one, CompositeBasis) else one.orthonormal()), self.bases
        )
        roots = {
            v: _gram_roots(one, self.arithmetic.real)
            for v, one in enumerate(bases)
            if isinstance(one, CompositeBasis)
        }

        def back(tensor: TreeTensor) -> Any:
            tensor = tensor.apply({variable: inverse for variable, (_, inverse) in roots.items()})
            return type(self)(tensor, bases).with_bases(self.bases)

        forth = {variable: root for variable, (root, _) in roots.items()}
        return self.with_bases(bases).tensor.apply(forth), back

    def _in_l2(self, operation: Callable[[TreeTensor], TreeTensor]) -> Self:
        """Apply an operation that may truncate, with its errors measured in L²."""
        if not isinstance(self.arithmetic, Floating):
            return self._on(operation(self.tensor))
        tensor, back = self._isometric()
        return back(operation(tensor))

    def _reduced(self) -> Self:
        return (
            self.truncate() if isinstance(self.arithmetic, Floating) or self.arithmetic == RATIONALS else self
        )

    def truncate(self, tol: Tolerance = None, ranks: Ranks = None) -> Self:
        """Return the function truncated as by `TreeTensor.truncate`, with the error relative in L²."""
        return self._in_l2(lambda tensor: tensor.truncate(tol, ranks))

    def to_tree(self, tree: TreeLike = None, tol: Tolerance = None) -> Self:
        """Return the function on another tree, within the relative L² error `tol`."""
        return self._in_l2(lambda tensor: tensor.to_tree(tree, tol))

    def search_tree(self, tol: Tolerance = None, max_moves: int = 20_000) -> Self:
        """Return the function on the cheapest tree found, within the relative L² error `tol`."""
        return self._in_l2(lambda tensor: tensor.search_tree(tol, max_moves))

    def plot(self, variables: int | Iterable[int] = 0, at: ArrayLike | None = None, **options: Any) -> "Axes":
        """Draw the slice along one or two variables through the point `at`; see `plots.plot_slice`."""
        from exacttensor.functions.plots import plot_slice

        self._variables(variables)
        return plot_slice(
            self, list(variables) if isinstance(variables, Iterable) else [variables], at, **options
        )
