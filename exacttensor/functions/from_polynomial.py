"""The coefficients of a sympy polynomial on a tree, found without expanding it.

Sums and products are taken on trees of monomial coefficients and reduced to their ranks at once, so a
composition or a product of a hundred sums stays cheap.
"""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy

from exacttensor.arithmetic import RATIONALS, SYMBOLIC, Arithmetic, Array, Floating
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.bases.arguments import MAX_POWER, degree
from exacttensor.bases.basis import Basis
from exacttensor.bases.interval import Interval, each_domain
from exacttensor.bases.legendre import Legendre
from exacttensor.checks import whole
from exacttensor.errors import FormulaError, InputError, MismatchError, NotExactError
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.symbols import X
from exacttensor.functions.statistics import total_weight
from exacttensor.tensors import arguments
from exacttensor.tensors.cores.gauge import require_floating
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

_TERMS_AT_ONCE = 16


def coefficients(
    expression: Any,
    symbols: Sequence[sympy.Symbol],
    bases: Sequence[Basis] | None,
    domain: Any,
    tree: arguments.TreeLike,
    arithmetic: Arithmetic,
) -> tuple[TreeTensor, Sequence[Basis]]:
    """Return the tensor and the bases of a polynomial in `symbols`; see `TreeFunction.from_sympy`."""
    if not all(isinstance(symbol, sympy.Symbol) for symbol in symbols) or len(set(symbols)) < len(symbols):
        raise InputError("the symbols must be distinct sympy symbols")
    if bases is not None and domain is not None:
        raise InputError("give either bases or a domain, not both")
    if isinstance(expression, sympy.Poly):
        expression = expression.as_expr()
    if not isinstance(expression, sympy.Expr):
        expression = exact_number(expression)
    if arithmetic != SYMBOLIC and (strangers := expression.free_symbols - set(symbols)):
        raise FormulaError(f"the expression holds {min(map(str, strangers))}, which is not among the symbols")
    expression = expression.xreplace(
        {number: exact_number(number) for number in expression.atoms(sympy.Float)}
    )
    tree = arguments.tree(tree, len(symbols))
    domains = each_domain((-1, 1) if domain is None else domain, len(symbols), Interval.of)
    if arithmetic == SYMBOLIC:
        return _with_formulas(expression, symbols, bases, domains, tree)

    def convert(work: Arithmetic) -> tuple[TreeTensor, Sequence[Basis]]:
        monomials = _Monomials(symbols, tree, work).of(expression)
        chosen = bases or list(map(Legendre, monomials.shape, domains))
        return _on_bases(monomials, [basis.raw for basis in chosen]).astype(wide), chosen

    wide = arithmetic
    if arithmetic != RATIONALS:
        wide = FastDigits(2 * require_floating(arithmetic, "from_sympy").significant_digits + 64)
    try:
        tensor, chosen = convert(RATIONALS)
    except NotExactError:
        if arithmetic == RATIONALS:
            raise
        tensor, chosen = convert(wide)
    changes = {
        v: basis.raw.embedding(basis).rounded_in(wide) for v, basis in enumerate(chosen) if basis != basis.raw
    }
    tensor = tensor.apply(changes)
    # Exact gauges can be badly conditioned, so round an orthogonal one.
    return (tensor if arithmetic == RATIONALS else tensor.orthogonalised().astype(arithmetic)), chosen


def _with_formulas(
    expression: sympy.Expr,
    symbols: Sequence[sympy.Symbol],
    bases: Sequence[Basis] | None,
    domains: Sequence[Interval],
    tree: DimensionTree,
) -> tuple[TreeTensor, Sequence[Basis]]:
    """Return `coefficients` in `SYMBOLIC`, as a sum of rational polynomials times other constants."""
    if not expression.is_polynomial(*symbols):
        raise FormulaError("the expression is no polynomial in the symbols")
    parts: dict[sympy.Expr, list[sympy.Expr]] = {}
    for term in sympy.Add.make_args(expanded := sympy.expand(expression)):
        constant, monomial = term.as_independent(*symbols, as_Add=False)
        rational, rest = constant.as_coeff_Mul()
        parts.setdefault(rest, []).append(rational * monomial)
    sizes = (max(sympy.degree(expanded, symbol), 0) + 1 for symbol in symbols)
    chosen = bases or [Legendre(int(size), domain) for size, domain in zip(sizes, domains, strict=True)]
    raws = [basis.raw for basis in chosen]
    tensor = TreeTensor.sum_of(
        [
            coefficients(sympy.Add(*terms), symbols, raws, None, tree, RATIONALS)[0].astype(SYMBOLIC) * rest
            for rest, terms in parts.items()
        ]
    )
    changes = {v: raw.embedding(basis) for v, (raw, basis) in enumerate(zip(raws, chosen, strict=True))}
    return tensor.apply({v: change.rounded_in(SYMBOLIC) for v, change in changes.items()}), chosen


def _on_bases(monomials: TreeTensor, bases: Sequence[Basis]) -> TreeTensor:
    """Project each leaf's polynomials on its basis, and check by Pythagoras that nothing was lost."""
    arithmetic = monomials.arithmetic

    @cache
    def matrices(basis: Basis, count: int) -> tuple[Array, Array, Array]:
        if not basis.domain.bounded:
            raise InputError(f"a basis on {basis.domain} holds no polynomial")
        mixed = np.hstack([basis.integrals(X**power).rounded_in(arithmetic) for power in range(count)])
        powers = arithmetic.array(
            [total_weight(basis.domain, X**k, arithmetic) for k in range(2 * count - 1)]
        )
        gram = powers[np.add.outer(np.arange(count), np.arange(count))]
        return arithmetic.solve(basis.gram().rounded_in(arithmetic), mixed), mixed, gram

    cores = list(monomials.arrays)
    with arithmetic.context():
        for variable, (node, basis) in enumerate(zip(monomials.tree.leaf, bases, strict=True)):
            leaf = cores[node]
            cores[node], mixed, gram = (arithmetic.matmul(one, leaf) for one in matrices(basis, len(leaf)))
            whole_square, kept = (leaf * gram).sum(), (cores[node] * mixed).sum()
            slack = arithmetic.epsilon**0.5 if isinstance(arithmetic, Floating) else 0
            if abs(whole_square - kept) > slack * whole_square:
                raise MismatchError(
                    f"the polynomial, of degree {len(leaf) - 1} in variable {variable}, is not in {basis!r}"
                )
    return monomials.with_cores(cores)


class _Monomials:
    """Turns expressions into tensors whose entry (i₀, i₁, …) multiplies x₀^i₀ x₁^i₁ ⋯."""

    def __init__(self, symbols: Sequence[sympy.Symbol], tree: DimensionTree, arithmetic: Arithmetic) -> None:
        self.place = {symbol: variable for variable, symbol in enumerate(symbols)}
        self.tree, self.arithmetic = tree, arithmetic
        self.of = cache(self._of)
        self._powers = cache(self._powers_of)

    def _of(self, expression: sympy.Expr) -> TreeTensor:
        products, parts = [], []
        for term in sympy.Add.make_args(expression):
            simple: list[sympy.Expr] = []
            compound: list[sympy.Expr] = []
            for factor in sympy.Mul.make_args(term):
                (simple if len(factor.free_symbols) < 2 else compound).append(factor)
            if compound:
                parts.append(
                    reduce(self._product, map(self._power, compound), self._sum_of_products([simple]))
                )
            else:
                products.append(simple)
        for start in range(0, len(products), _TERMS_AT_ONCE):
            parts.append(self._sum_of_products(products[start : start + _TERMS_AT_ONCE]))
        while len(parts) > 1:  # in pairs, so that most sums are of small ranks
            parts = [self._sum(parts[start : start + 2]) for start in range(0, len(parts), 2)]
        return parts[0]

    def _power(self, factor: sympy.Expr) -> TreeTensor:
        base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
        if not (base.is_Add and exponent.is_Integer and exponent > 0):
            raise FormulaError(f"{factor} is not a polynomial")
        return reduce(self._product, [self.of(base)] * whole(int(exponent), "a power", 1, MAX_POWER))

    def _powers_of(self, factor: sympy.Expr) -> Array:
        """Return the ascending coefficients of a polynomial in X."""
        if not factor.is_polynomial(X):
            raise FormulaError(f"{factor} is not a polynomial")
        whole(degree(factor), "the degree in one variable", 0, MAX_POWER)
        return self.arithmetic.array(sympy.Poly(factor, X).all_coeffs()[::-1])

    def _sum_of_products(self, products: list[list[sympy.Expr]]) -> TreeTensor:
        """Return the sum of products of constants and polynomials in one variable."""
        columns: dict[int, dict[int, Array]] = {}
        weights = []
        for term, factors in enumerate(products):
            grouped: dict[int | None, sympy.Expr] = {None: sympy.S.One}
            for factor in factors:
                symbol = next(iter(factor.free_symbols), None)
                variable = self.place.get(symbol)
                grouped[variable] = grouped.get(variable, 1) * factor.xreplace({symbol: X})
            weights.append(grouped.pop(None))
            for variable, factor in grouped.items():
                columns.setdefault(variable or 0, {})[term] = self._powers(factor)
        matrices = []
        for variable in range(self.tree.dimension):
            given = columns.get(variable, {})
            matrix = self.arithmetic.zeros((max(map(len, given.values()), default=1), len(products)))
            matrix[0] = self.arithmetic.scalar(1)
            for term, column in given.items():
                matrix[: len(column), term] = column
            matrices.append(matrix)
        return TreeTensor.from_factors(matrices, weights, self.tree, self.arithmetic).truncate()

    def _sum(self, terms: list[TreeTensor]) -> TreeTensor:
        sizes = np.max([term.shape for term in terms], axis=0)
        padded = [
            term.apply({v: np.eye(sizes[v], size) for v, size in enumerate(term.shape) if size < sizes[v]})
            for term in terms
        ]
        return TreeTensor.sum_of(padded).truncate()

    def _product(self, left: TreeTensor, right: TreeTensor) -> TreeTensor:
        """Multiply: the Hadamard product of all pairs of powers, then summed by total degree."""
        lefts, rights, sums = {}, {}, {}
        for variable, (m, n) in enumerate(zip(left.shape, right.shape, strict=True)):
            whole(m + n - 2, "the degree in one variable", 0, MAX_POWER)
            lefts[variable], rights[variable] = np.divmod(np.arange(m * n), n)
            sums[variable] = lefts[variable] + rights[variable]

        def spread(tensor: TreeTensor, rows: dict[int, Array]) -> TreeTensor:
            pairs = zip(tensor.arrays, self.tree.variable, strict=True)
            return tensor.with_cores(core if v is None else core[rows[v]] for core, v in pairs)

        pairs = spread(left, lefts) * spread(right, rights)
        cores = list(pairs.arrays)
        with self.arithmetic.context():
            for node, degrees in zip(self.tree.leaf, sums.values(), strict=True):
                cores[node] = self.arithmetic.zeros((degrees[-1] + 1, cores[node].shape[1]))
                np.add.at(cores[node], degrees, pairs.arrays[node])
        return pairs.with_cores(cores).truncate()
