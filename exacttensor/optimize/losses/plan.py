"""A loss's integrals as products of functions and forms between them, with the matrices of each variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.bases.cell_basis import CellBasis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.legendre import Legendre
from exacttensor.bases.multiplication import multiplication
from exacttensor.errors import InputError, RangeError
from exacttensor.operators.application import as_function
from exacttensor.operators.discrete import DiscreteOperator, with_matrices
from exacttensor.operators.images import pairing
from exacttensor.operators.local import IDENTITY, LocalOperator
from exacttensor.operators.tree_operator import Transfer, TreeOperator
from exacttensor.optimize.losses.unknowns import Atom, Function, LossIntegral, Monomial
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree import DimensionTree

MOST_CONDITION = 100
"""The condition number up to which interpolation stands in for the exact coefficients of a product."""


@dataclass(frozen=True, eq=False)
class UnknownSpace:
    """One variable's coordinates, which `to_basis` takes to coefficients. No basis is the constant function."""

    basis: Basis | None
    to_basis: Array | None = None

    @property
    def size(self) -> int:
        return 1 if self.basis is None else self.basis.size


@dataclass(frozen=True, eq=False)
class Multiplication:
    """The coordinates of f·g in `space` are combine @ ((left @ f) * (right @ g)); None is the identity."""

    space: UnknownSpace
    left: Array
    right: Array
    combine: Array | None


@dataclass(frozen=True, eq=False)
class PlannedProduct:
    """A monomial: 1, one of the functions, or the product of two `halves` by each variable's rule."""

    monomial: Monomial
    spaces: tuple[UnknownSpace, ...]
    varies: bool
    halves: tuple["PlannedProduct", ...] = ()
    rules: tuple[Multiplication, ...] = ()


class PlannedForm(NamedTuple):
    """⟨bra, A ket⟩ for each channel of the operator's root. A symmetric one has one function on both sides."""

    bra: PlannedProduct
    ket: PlannedProduct
    operator: DiscreteOperator
    is_symmetric: bool


class LossPlan:
    """`products` lists each monomial after its halves, and `reads` the form and the channel of each integral.

    The first `unknowns` of the functions vary.
    """

    def __init__(
        self,
        integrals: Sequence[LossIntegral],
        functions: Sequence[Function],
        unknowns: int,
        tree: DimensionTree,
    ) -> None:
        self.functions, self.unknowns, self.tree = functions, unknowns, tree
        self.arithmetic = functions[0].arithmetic
        self.products: dict[Monomial, PlannedProduct] = {}
        self.forms: list[PlannedForm] = []
        self._space = cache(UnknownSpace)
        found: dict[LossIntegral, tuple[int, int]] = {}
        for integral in sorted(integrals, key=lambda integral: integral.operator is None):
            if integral not in found:
                self.forms.append(self._form(integral))
                found[integral] = len(self.forms) - 1, int(integral.operator is not None)
                # An operator's first channel is the identity, so the plain inner product comes with it.
                found.setdefault(LossIntegral(*integral[:3]), (len(self.forms) - 1, 0))
        self.reads = [found[integral] for integral in integrals]
        del self._space

    def _product(self, monomial: Monomial) -> PlannedProduct:
        if monomial not in self.products:
            varies = any(atom.number < self.unknowns for atom in monomial)
            if len(monomial) == 1 and monomial[0].variables:
                self.products[monomial] = self._derivative(monomial[0], varies)
            elif len(monomial) < 2:
                bases = (
                    self.functions[monomial[0].number].bases
                    if monomial
                    else [None] * self.functions[0].dimension
                )
                self.products[monomial] = PlannedProduct(monomial, tuple(map(self._space, bases)), varies)
            else:
                halves = self._product(monomial[::2]), self._product(monomial[1::2])
                rule = cache(lambda left, right: _multiplication(left, right, self.arithmetic))
                rules = tuple(map(rule, halves[0].spaces, halves[1].spaces))
                self.products[monomial] = PlannedProduct(
                    monomial, tuple(r.space for r in rules), varies, halves, rules
                )
        return self.products[monomial]

    def _derivative(self, atom: Atom, varies: bool) -> PlannedProduct:
        """Return a derivative as the product of its function and 1, by a rule that differentiates."""
        halves, arithmetic = (self._product((Atom(atom.number),)), self._product(())), self.arithmetic

        @cache
        def rule(basis: Basis, order: int) -> Multiplication:
            change = ExactMatrix.identity(basis.size)
            for _ in range(order):
                basis, step = basis.differentiation()
                change = step @ change
            ones = arithmetic.ones((basis.size, 1))
            return Multiplication(self._space(basis), change.rounded_in(arithmetic), ones, None)

        bases = self.functions[atom.number].bases
        rules = tuple(rule(basis, atom.variables.count(j)) for j, basis in enumerate(bases))
        return PlannedProduct((atom,), tuple(one.space for one in rules), varies, halves, rules)

    def _form(self, integral: LossIntegral) -> PlannedForm:
        bra, ket, arithmetic = self._product(integral.bra), self._product(integral.ket), self.arithmetic
        if integral.operator is None:
            operator = _product_operator(self.tree, integral.weights)
        elif not (bra.monomial and ket.monomial):
            raise InputError("in a loss, both sides of a form must be functions, with no constant added")
        else:
            as_function(
                self.functions[bra.monomial[0].number], integral.operator.dimension, integral.operator.levels
            )
            operator = integral.operator.on(self.tree)
        is_weak = integral.weak or integral.operator is None
        exact = (lambda local, rows, columns: local.matrix(rows, columns)) if is_weak else pairing

        @cache
        def stacked(
            channels: tuple[LocalOperator, ...], rows: UnknownSpace, columns: UnknownSpace, own: Basis
        ) -> Any:
            if rows.basis is None:
                return _constant_integral(channels[0], own, arithmetic), True
            if columns.basis is None:
                matrices = [rows.basis.integrals(channels[0].potential)]
            else:
                matrices = [exact(local, rows.basis, columns.basis) for local in channels]
            stack = np.stack([matrix.rounded_in(arithmetic) for matrix in matrices])
            is_symmetric = bra is ket and all(matrix == matrix.T for matrix in matrices)
            return _in_spaces(stack, rows, columns, arithmetic, is_symmetric), is_symmetric

        parts = map(stacked, operator.leaves, bra.spaces, ket.spaces, self.functions[0].bases)
        stacks, symmetries = zip(*parts, strict=True)
        return PlannedForm(bra, ket, with_matrices(operator, stacks, arithmetic), all(symmetries))


def _product_operator(tree: DimensionTree, weights: Sequence[Any]) -> TreeOperator:
    """Return multiplication by a product of weights, with one channel on every edge."""
    local = cache(lambda weight: (IDENTITY if weight == 1 else LocalOperator(0, weight),))
    transfers = ((Transfer(0, (0,) * len(below), 1),) if below else () for below in tree.children)
    return TreeOperator(tree, tuple(map(local, weights)), tuple(transfers))


def _constant_integral(weight: LocalOperator, basis: Basis, arithmetic: Arithmetic) -> Array:
    if isinstance(basis, Indicator):
        column = basis.resized(len(basis.levels)).integrals(weight.potential)
        return column.rounded_in(arithmetic).sum(keepdims=True)[None]
    if not all(end.is_finite for end in (basis.domain.start, basis.domain.end)):
        raise InputError(
            "a loss cannot integrate a constant over an unbounded domain; take it out of the integral"
        )
    return Legendre(1, basis.domain).integrals(weight.potential).rounded_in(arithmetic)[None]


def _in_spaces(
    stack: Array, rows: UnknownSpace, columns: UnknownSpace, arithmetic: Arithmetic, is_symmetric: bool
) -> Array:
    """Return matrices between bases as those between the spaces' coordinates."""
    if rows.to_basis is not None:
        stack = arithmetic.matmul(rows.to_basis.T, stack)
    if columns.to_basis is not None:
        stack = arithmetic.matmul(stack, columns.to_basis)
    if is_symmetric and rows.to_basis is not None and arithmetic is FLOAT64:
        # The Gram matrix of values at Gauss's points is diagonal, but for the rounding of the points.
        roots = np.sqrt(np.abs(stack.diagonal(0, 1, 2)))
        noise = rows.size**2 * FLOAT64.epsilon * roots[:, :, None] * roots[:, None, :]
        stack = (stack + stack.mT) / 2
        stack[np.abs(stack) < noise] = 0
    return stack


def _multiplication(left: UnknownSpace, right: UnknownSpace, arithmetic: Arithmetic) -> Multiplication:
    """Return the rule for a product: by values at points where that is stable, and else by exact coefficients."""
    assert left.basis is not None and right.basis is not None
    basis, coefficients = multiplication(left.basis, right.basis)
    combine, interpolation = None, _interpolation(basis, arithmetic)
    if interpolation is None:
        check_entries(left.size * right.size * basis.size, arithmetic, "the products of the basis functions")
        space, combine = UnknownSpace(basis), coefficients.rounded_in(arithmetic)
        sides = [
            arithmetic.eye(left.size).repeat(right.size, 0),
            np.tile(arithmetic.eye(right.size), (left.size, 1)),
        ]
    else:
        points, inverse = interpolation
        space, sides = (
            UnknownSpace(basis, inverse),
            [own.evaluate_in(points, arithmetic) for own in (left.basis, right.basis)],
        )
    for k, side in enumerate((left, right)):
        if side.to_basis is not None:
            sides[k] = arithmetic.matmul(sides[k], side.to_basis)
    return Multiplication(space, sides[0], sides[1], combine)


@lru_cache(maxsize=64)
def _interpolation(basis: Basis, arithmetic: Arithmetic) -> tuple[Array, Array] | None:
    """Return points, and the matrix from values there to coefficients, for an orthogonal basis.

    The points are the eigenvalues of x in the basis: Gauss's, for polynomials. They need only be near those, since
    interpolation in the basis is exact at any points.
    """
    if not (isinstance(arithmetic, Floating) and isinstance(basis, CellBasis)):
        return None
    try:
        norms = np.sqrt(basis.gram().rounded().diagonal())
        points = np.linalg.eigvalsh(basis.matrix("x").rounded() / norms / norms[:, None])
        values = basis.evaluate(points) / norms
    except (RangeError, InputError):  # float64 cannot hold this basis or tell its points apart
        return None
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    if not lengths.all() or np.linalg.cond(values / lengths) > MOST_CONDITION:
        return None
    return points, arithmetic.solve(basis.evaluate_in(points, arithmetic), arithmetic.eye(basis.size))
