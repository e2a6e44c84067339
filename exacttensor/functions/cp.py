"""Functions of many variables that are sums of products (Hu and Jin, eqs. 3 and 5)."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.bases.basis import Basis
from exacttensor.bases.joined import Joined
from exacttensor.errors import MismatchError
from exacttensor.functions.points import basis_values
from exacttensor.functions.tensor_function import TensorFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.cores.algebra import norm_from_square
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor


class CPFunction(TensorFunction[CPTensor]):
    """u(x) = Σᵢ Πⱼ Σₖ tensor.factors[j][k, i] · φⱼₖ(xⱼ), with φⱼ from `bases[j]`."""

    kind: ClassVar[str] = "cp-function"
    container = CPTensor

    @classmethod
    def from_terms(
        cls, terms: Sequence[Sequence[tuple[Basis, Any]]], arithmetic: Arithmetic = FLOAT64
    ) -> Self:
        """Return the function in which `terms[i][j]` is the (basis, coefficients) of term i in variable j.

        Terms may differ in basis and size. Sizes of one family are padded with zeros, and families joined.
        """
        if len({len(term) for term in terms}) != 1 or not len(terms[0]):
            raise MismatchError("there must be at least one term, and each needs a factor for every variable")
        bases, factors = zip(
            *(_common(column, arithmetic) for column in zip(*terms, strict=True)), strict=True
        )
        return cls(CPTensor(factors, arithmetic), bases)

    @property
    def rank(self) -> int:
        return self.tensor.rank

    def scaled(self, points: Any, extrapolate: bool = False) -> Scaled:
        rows, batch = self._read(points, extrapolate)
        values = basis_values(self.bases, rows, self.arithmetic.real)
        return self.tensor.contract_rows(
            values(variable).reshape(*batch, basis.size) for variable, basis in enumerate(self.bases)
        )

    def scaled_norm(self) -> Scaled:
        return norm_from_square(self.scaled_inner(self))

    def to_tree(self, tree: DimensionTree | None = None) -> TreeFunction:
        """Return the same function as a tree function, which has marginals, Sobol indices and plots."""
        return TreeFunction(TreeTensor.from_cp(self.tensor, tree), self.bases)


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
