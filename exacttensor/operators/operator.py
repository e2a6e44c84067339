"""The public operator: an exact sum of products of derivatives, functions and matrices."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, Self, TypeVar, overload

import sympy
from numpy.typing import ArrayLike

from exacttensor.arithmetic import Array, Scalar
from exacttensor.bases.interval import Interval, Levels
from exacttensor.checks import as_list, whole
from exacttensor.errors import FormulaError, InputError, MismatchError
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.sum_of_products import Expansion
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.traced import Traced
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators import algebra, application, parameters
from exacttensor.operators.compression import compress
from exacttensor.operators.factors import Matrix
from exacttensor.operators.formula import read_matrix, read_operator, write_operator
from exacttensor.operators.tree_operator import TreeOperator
from exacttensor.storage.archive import Record, Saveable
from exacttensor.tensors import arguments
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

Operand = TypeVar("Operand", TreeFunction, CPFunction, TreeTensor, CPTensor)
_SHOWN = 200


class Operator(Saveable):
    """A linear operator on functions of `dimension` variables, held exactly.

    In its formula `D[i]` is ∂/∂x[i], and factors compose in the order written. On a discrete variable,
    `outer(i, a, b)` is |a⟩⟨b|, `sx[i]` and `sz[i]` are Pauli's matrices, `matrix(i, rows)` is any other, and
    x[i] is the number of the level. `constants` names numbers and lists.

    `+`, `-`, `@`, `**` and multiples are exact, and a number stands for that multiple of the identity.
    """

    kind: ClassVar[str] = "operator"
    __array_ufunc__ = None  # a numpy scalar on the left then defers to __rmul__
    _op_priority = 100.0  # and so does a sympy constant

    def __init__(
        self,
        formula: str | float | sympy.Expr,
        dimension: int = 1,
        constants: Mapping[str, parameters.Constant] | None = None,
    ) -> None:
        dimension = parameters.read_dimension(dimension)
        names = parameters.read_constants(constants or {}, dimension)
        text = parameters.formula_text(formula, dimension, names)
        self._hold(read_operator(text, dimension, names), dimension, {})

    def _hold(self, terms: Expansion, dimension: int, sizes: Mapping[int, int]) -> Self:
        self._terms, self._dimension, self._sizes = terms, dimension, algebra.matrix_sizes(terms, sizes)
        self._compressed: TreeOperator | None = None
        return self

    @classmethod
    def from_terms(cls, terms: Expansion, dimension: int, domains: Sequence[Interval] = ()) -> Self:
        """Return the operator of a sum of products in normal form. `domains` tells which variables are discrete."""
        sizes = {j: len(domain.points) for j, domain in enumerate(domains) if isinstance(domain, Levels)}
        return object.__new__(cls)._hold(terms, dimension, sizes)

    @classmethod
    def from_matrices(
        cls,
        products: Mapping[int, ArrayLike] | Iterable[Mapping[int, ArrayLike]],
        dimension: int | None = None,
    ) -> Self:
        """Return a sum of Kronecker products, each given as {variable: square matrix}, or one such product.

        A float is the decimal that it prints as. By default the last variable is the last one named.
        """
        listed = [products] if isinstance(products, Mapping) else list(products)
        if not all(isinstance(product, Mapping) for product in listed):
            raise InputError("each product is a dict from the number of a variable to its matrix")
        most = parameters.MAX_DIMENSION if dimension is None else parameters.read_dimension(dimension)
        known: dict[int, Matrix] = {}

        def factor(variable: int, rows: ArrayLike) -> Expansion:
            with parameters.reading(f"the matrix of variable {whole(variable, 'a variable', 0, most - 1)}"):
                if id(rows) not in known:
                    dense = rows.toarray() if hasattr(rows, "toarray") else rows
                    known[id(rows)] = read_matrix(parameters.read_constant(as_list(dense), {}))
            if sizes.setdefault(int(variable), size := known[id(rows)].least_size) != size:
                raise MismatchError(f"variable {variable} has matrices of {sizes[variable]} and {size} rows")
            return algebra.matrix_term(int(variable), known[id(rows)])

        sizes: dict[int, int] = {}
        terms = sums.add(sums.multiply([factor(*pair) for pair in product.items()]) for product in listed)
        return object.__new__(cls)._hold(terms, most if dimension else max(sizes, default=0) + 1, sizes)

    @property
    def dimension(self) -> int:
        return self._dimension

    @property
    def order(self) -> int:
        """The most derivatives in a term."""
        return max(map(algebra.order, self._terms), default=0)

    @property
    def levels(self) -> dict[int, int]:
        """The number of levels of each variable for which that is known."""
        return dict(self._sizes)

    def on(self, tree: DimensionTree | str | None = None) -> TreeOperator:
        """Return the operator, exact and compressed, on a tree (linear by default). The last result is kept."""
        tree = arguments.tree("linear" if tree is None else tree, self.dimension)
        if self._compressed is None or self._compressed.tree != tree:
            self._compressed = compress(self._terms, tree)
        return self._compressed

    def _with(self, terms: Expansion, other: "Operator | None" = None) -> Self:
        sizes = self._sizes if other is None else self._common_sizes(other)
        return object.__new__(type(self))._hold(terms, self.dimension, sizes)

    def _common_sizes(self, other: "Operator") -> dict[int, int]:
        if other.dimension != self.dimension:
            raise MismatchError(f"the operators have {self.dimension} and {other.dimension} variables")
        for j in self._sizes.keys() & other._sizes.keys():
            if self._sizes[j] != other._sizes[j]:
                raise MismatchError(
                    f"the operators give x[{j}] {self._sizes[j]} and {other._sizes[j]} levels"
                )
        return self._sizes | other._sizes

    def _operator(self, value: object) -> "Operator | None":
        """Return an operator as it is, a number as a multiple of the identity, and None for anything else."""
        if isinstance(value, Operator):
            return value
        try:
            return None if isinstance(value, str) else self._with(sums.from_expression(exact_number(value)))
        except FormulaError:
            if isinstance(value, complex):
                raise
            return None

    def __add__(self, other: "Operator | float") -> Self:
        if (summand := self._operator(other)) is None:
            return NotImplemented
        return self._with(sums.add([self._terms, summand._terms]), summand)

    __radd__ = __add__

    def __neg__(self) -> Self:
        return self._with(sums.scale(self._terms, -1))

    def __sub__(self, other: "Operator | float") -> Self:
        return -(-self + other)

    def __rsub__(self, other: float) -> Self:
        return -self + other

    def __mul__(self, number: float) -> Self:
        if isinstance(number, Saveable):
            raise InputError("* takes a number; operators compose, and apply to functions, by @")
        if (factor := self._operator(number)) is None:
            return NotImplemented
        return self._with(algebra.product(self._terms, factor._terms))

    __rmul__ = __mul__

    def __truediv__(self, number: float) -> Self:
        if (divisor := exact_number(number)) == 0:
            raise InputError("cannot divide an operator by zero")
        return self * (1 / divisor)

    def __pow__(self, exponent: int) -> Self:
        sums.check_exponent(whole(exponent, "the power of an operator", 0))
        return self._with(reduce(algebra.composition, [self._terms] * exponent, {(): 1}))

    @overload
    def __matmul__(self, other: "Operator") -> Self: ...

    @overload
    def __matmul__(self, other: Operand) -> Operand: ...

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Operator):
            return self._with(algebra.composition(self._terms, other._terms), other)
        return NotImplemented if isinstance(other, Traced) else self.apply(other)

    def commutator(self, other: "Operator") -> Self:
        """Return AB − BA, from only those pairs of terms that share a variable."""
        if not isinstance(other, Operator):
            raise InputError(f"expected an Operator, not {type(other).__name__}")
        return self._with(algebra.commutator(self._terms, other._terms), other)

    @property
    def T(self) -> Self:
        """The formal adjoint in L²: ⟨u, Av⟩ = ⟨Aᵀu, v⟩ for functions that vanish near the boundary."""
        return self._with(algebra.adjoint(self._terms))

    def adjoint(self) -> Self:
        """Return `T`."""
        return self.T

    @property
    def is_symmetric(self) -> bool:
        """Whether it equals its formal adjoint."""
        return self == self.T

    def __eq__(self, other: object) -> bool:
        """True is exact. False may miss an identity between functions that sympy cannot simplify."""
        try:
            if (second := self._operator(other)) is None:
                return NotImplemented
            return not algebra.difference(self._terms, second._terms, self._common_sizes(second))
        except InputError:
            return False

    def __hash__(self) -> int:
        return self.dimension  # equal operators may have quite different terms

    def apply(self, operand: Operand, tol: float | None = None) -> Operand:
        """Return the operator applied to a function or a tensor; with `tol`, truncated to that relative error.

        The image of a function lies on bases that hold it exactly. The indices of a tensor are the levels of
        discrete variables. Without `tol`, ranks are multiplied by the operator's bonds.
        """
        function = application.as_function(operand, self.dimension, self._sizes)
        image: Any = application.applied(self.on, self._terms, function, tol)
        return image if function is operand else image.tensor

    def form(self, left: Operand, right: Operand, weak: bool = False) -> Scalar | Array:
        """Return ⟨left, A right⟩, from exact integrals; for several outputs, the matrix of them.

        With `weak`, derivatives are shared between the two sides by parts, and the terms at the boundary are
        left out: for −D², the result is then ∫ left′ right′.
        """
        if isinstance(traced := left if isinstance(left, Traced) else right, Traced):
            return traced.form(self, left, right, weak)
        bra, ket = (application.as_function(one, self.dimension, self._sizes) for one in (left, right))
        return application.form(self.on, bra, ket, weak)

    def to_record(self) -> Record:
        return {"formula": str(self), "dimension": self.dimension, "levels": sorted(self._sizes.items())}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        read = cls(record["formula"], record["dimension"])
        return read._hold(read._terms, read.dimension, dict(record["levels"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_record, (self.to_record(),)

    def __str__(self) -> str:
        return write_operator(self._terms)

    def __repr__(self) -> str:
        terms = list(self._terms.items())
        text = write_operator(dict(terms[:_SHOWN]))
        shown = repr(text) if len(text) <= _SHOWN else f"'{text[:_SHOWN]}...' ({len(terms):,} terms)"
        return f"Operator({shown}, dimension={self.dimension})"
