"""Functions of many variables that are sums of products (Hu and Jin, eqs. 3 and 5)."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from exacttensor.arithmetic import Arithmetic, Array, chosen
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.basis import Basis
from exacttensor.bases.joined import Joined
from exacttensor.checks import Tolerance
from exacttensor.errors import MismatchError
from exacttensor.functions.points import basis_values
from exacttensor.functions.tensor_function import TensorFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.arguments import TreeLike
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.norms import norm_from_square

_FROM_TREE = ("gradient", "scaled_gradient", "variance", "sobol_indices", "sobol_index", "to_sympy", "plot")


class CPFunction(TensorFunction[CPTensor]):
    """u(x) = Σᵢ Πⱼ Σₖ `tensor.factors[j][k, i]` · φⱼₖ(xⱼ), with φⱼ from `bases[j]`."""

    kind: ClassVar[str] = "cp-function"
    container = CPTensor

    @classmethod
    def from_terms(
        cls,
        terms: Sequence[Sequence[tuple[Basis, Any]]],
        arithmetic: Arithmetic | None = None,
        *,
        digits: int | None = None,
    ) -> Self:
        """Return the function in which `terms[i][j]` is the (basis, coefficients) of term i in variable j.

        Terms may differ in basis and size. Sizes of one family are padded with zeros, and families joined.
        """
        arithmetic = chosen(arithmetic, digits)
        if len({len(term) for term in terms}) != 1 or not len(terms[0]):
            raise MismatchError("there must be at least one term, and each needs a factor for every variable")
        bases, factors = zip(
            *(_common(column, arithmetic) for column in zip(*terms, strict=True)), strict=True
        )
        return cls(CPTensor(factors, arithmetic), bases)

    @property
    def rank(self) -> int:
        return self.tensor.rank

    def scaled(self, points: ArrayLike, extrapolate: bool = False) -> Scaled:
        rows, batch = self._read(points, extrapolate)
        values = basis_values(self.bases, rows, self.arithmetic.real)
        return self.tensor.contract_rows(
            values(variable).reshape(*batch, basis.size) for variable, basis in enumerate(self.bases)
        )

    def scaled_norm(self) -> Scaled:
        square = self.scaled_inner(self)
        if self.outputs > 1:
            square = Scaled(square.working.diagonal(), square.exponent.diagonal(), self.arithmetic).sum()
        return norm_from_square(square)

    def to_tree(self, tree: TreeLike = None, tol: Tolerance = None) -> TreeFunction:
        """Return the same function as a tree function; with `tol`, truncated to that relative L² error."""
        function = TreeFunction(self.tensor.to_tree(tree), self.bases)
        return function if tol is None else function.truncate(tol)

    def truncate(self, tol: Tolerance = None, rank: int | None = None) -> Self:
        """Return the function truncated as by `CPTensor.truncate`, with the error relative in L²."""
        start = self.orthonormal()
        return start._on(start.tensor.truncate(tol, rank)).with_bases(self.bases)

    def __getattr__(self, name: str) -> Any:
        """Take gradients, statistics, formulas and plots from the same function on a tree."""
        if name not in _FROM_TREE:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute {name!r}")
        return getattr(self.to_tree(), name)


def _common(factors: Sequence[tuple[Basis, Any]], arithmetic: Arithmetic) -> tuple[Basis, Array]:
    """Return one basis that holds every term's factor of a variable, and their coefficients as columns."""
    parts: list[Basis] = []
    home: dict[Basis, int] = {}
    for basis in sorted(dict.fromkeys(basis for basis, _ in factors), key=lambda basis: -basis.size):
        home[basis] = next((n for n, part in enumerate(parts) if _leads(basis, part)), len(parts))
        if home[basis] == len(parts):
            parts.append(basis)
    starts = np.cumsum([0, *(part.size for part in parts)])
    columns = arithmetic.zeros((starts[-1], len(factors)))
    for term, (basis, coefficients) in enumerate(factors):
        if np.shape(coefficients) != (basis.size,):
            raise MismatchError(f"term {term} has {np.size(coefficients)} coefficients for {basis!r}")
        columns[starts[home[basis]] :, term][: basis.size] = arithmetic.array(coefficients)
    return parts[0] if len(parts) == 1 else Joined(tuple(parts)), columns


def _leads(basis: Basis, larger: Basis) -> bool:
    """Say whether `basis` is the leading part of `larger`."""
    return {**basis.to_record(), "size": 0} == {**larger.to_record(), "size": 0}
