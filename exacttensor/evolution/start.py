"""Reading the state at time zero: a function, a formula or a Python function."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import sympy
from numpy.typing import ArrayLike

from exacttensor.arithmetic import Array, Floating
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.custom import CustomBasis
from exacttensor.bases.families.hermite import Hermite
from exacttensor.bases.families.indicator import Indicator
from exacttensor.bases.interval import Interval, Levels
from exacttensor.checks import for_each
from exacttensor.errors import FormulaError, InputError, MismatchError, ToleranceWarning
from exacttensor.evolution.axes import AxisFamily, MovingAxis
from exacttensor.evolution.projection import StartSurvey
from exacttensor.formulas import sum_of_products as sums
from exacttensor.formulas.numbers import exact_number
from exacttensor.formulas.pointwise import PointwiseFormula
from exacttensor.formulas.symbols import X
from exacttensor.functions.cp import CPFunction
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators import parameters
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.black_box import cross
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

StartLike: TypeAlias = str | float | sympy.Expr | TreeFunction | CPFunction | Callable[[Array], ArrayLike]

SAMPLING_ROUNDS = 30
"""In which the bases of a start that can only be evaluated must settle."""


def constants_of(problem: Problem) -> Mapping[str, parameters.Constant]:
    """Return the constants of a problem, which the formulas of its start and observables may use too."""
    return problem.to_record().get("constants", {})


def read_start(
    start: StartLike,
    momentum: ArrayLike | None,
    problem: Problem,
    tree: DimensionTree,
    arithmetic: Floating,
    tol: float,
) -> TreeFunction:
    """Return a start, times exp(i momentum · x), on a tree. What is no sum of products is fitted to `tol`."""
    with parameters.reading("start"):
        if isinstance(start, TreeFunction | CPFunction):
            function = _of_function(start, problem, arithmetic).to_tree(tree)
        elif callable(start) and not isinstance(start, sympy.Basic):
            function = _sampled(start, problem, tree, arithmetic.real, tol).astype(arithmetic)
        else:
            names = parameters.read_constants(constants_of(problem), problem.dimension)
            try:
                terms = sums.coefficients(parameters.read_function(start, problem.domains, names)[1])
            except FormulaError:
                text = parameters.formula_text(start, problem.dimension, names)
                values = PointwiseFormula(text, problem.dimension, arithmetic.real, names)
                function = _sampled(values, problem, tree, arithmetic.real, tol).astype(arithmetic)
            else:
                function = _of_products(terms, problem, tree, arithmetic)
    if momentum is None:
        return function
    with parameters.reading("momentum"):
        kicks = for_each(momentum, problem.dimension, exact_number)
        if any(kicks[variable] != 0 for variable in problem.levels):
            raise InputError("a discrete variable has none; give a list, with 0 for it")
    bases, matrices = list(function.bases), {}
    for variable, kick in enumerate(kicks):
        if kick != 0:
            bases[variable] = _with_waves(bases[variable], kick)
            matrices[variable] = np.kron([[1], [1j]], np.eye(function.bases[variable].size))
    return TreeFunction(function.tensor.apply(matrices), bases)


def _of_function(
    start: TreeFunction | CPFunction, problem: Problem, arithmetic: Floating
) -> TreeFunction | CPFunction:
    if start.dimension != problem.dimension:
        raise MismatchError(f"it has {start.dimension} variables, the problem {problem.dimension}")
    if start.outputs > 1:
        raise MismatchError(f"it has {start.outputs} outputs; choose one with output(k)")
    for variable, (basis, domain) in enumerate(zip(start.bases, problem.domains, strict=True)):
        if basis.domain != domain:
            raise MismatchError(f"its x[{variable}] lies in {basis.domain}, the problem's in {domain}")
    return start.astype(arithmetic)


def _of_products(
    terms: Mapping[sums.Monomial, sympy.Expr], problem: Problem, tree: DimensionTree, arithmetic: Floating
) -> TreeFunction:
    """Return a sum of products on bases that hold its factors exactly."""
    if not terms:
        raise InputError("its norm is zero")
    products, bases, factors = list(map(dict, terms)), [], []
    for variable, domain in enumerate(problem.domains):
        own = tuple(sums.factor_expression(product.get(variable, 0)) for product in products)
        if not domain.bounded and all(factor.is_polynomial(X) for factor in own):
            raise InputError(f"it does not decay in x[{variable}], so it is not square integrable")
        basis, columns = _holding(own, domain)
        bases.append(basis)
        factors.append(columns)
    return TreeFunction(TreeTensor.from_factors(factors, list(terms.values()), tree, arithmetic), bases)


@lru_cache(maxsize=256)
def _holding(functions: tuple[sympy.Expr, ...], domain: Interval) -> tuple[Basis, Any]:
    """Return a basis, and the coefficients of the functions in it as columns."""
    if isinstance(domain, Levels):
        return Indicator(len(domain.points)), [
            [one.subs(X, level) for one in functions] for level in domain.points
        ]
    polynomials, envelopes = zip(
        *(one.as_independent(sympy.exp, as_Add=False) for one in functions), strict=True
    )
    exponent = sympy.expand_log(sympy.log(envelopes[0]), force=True).as_poly(X)
    is_gaussian = (
        len(set(envelopes)) == 1 and exponent and exponent.degree() == 2 and exponent.LC().is_negative
    )
    if is_gaussian and domain == Interval.of("line") and all(one.is_polynomial(X) for one in polynomials):
        square, linear, _ = exponent.all_coeffs()  # Hermite functions need no quadrature
        size = 1 + max(sympy.degree(one, X) for one in polynomials)
        basis = Hermite(size, 1 / sympy.sqrt(-2 * square), -linear / (2 * square))
        height = sympy.exp(exponent.eval(basis.centre)) / basis.expression(0, X).subs(X, basis.centre)
        return basis, [[height * basis.matrix(one)[k, 0] for one in polynomials] for k in range(size)]
    distinct = list(dict.fromkeys(functions))
    return CustomBasis(distinct, domain), [[int(one == other) for one in functions] for other in distinct]


def _sampled(
    function: Callable[[Array], ArrayLike],
    problem: Problem,
    tree: DimensionTree,
    arithmetic: Floating,
    tol: float,
) -> TreeFunction:
    """Return a function's cross approximation at the Gauss nodes of bases that move and grow until they hold it."""
    axes = [MovingAxis.first(AxisFamily.free(domain)) for domain in problem.domains]
    for _ in range(SAMPLING_ROUNDS):
        bases = [axis.basis for axis in axes]
        nodes, weights, changes = zip(*(_gauss_rule(basis, arithmetic) for basis in bases), strict=True)

        def entries(indices: Array, nodes: Any = nodes, weights: Any = weights) -> Array:
            points, scales = (
                np.column_stack(list(map(np.take, parts, indices.T))) for parts in (nodes, weights)
            )
            values = arithmetic.array(function(arithmetic.export(points)))
            if values.shape != (len(points),):
                raise MismatchError(
                    f"the function must return {len(points)} values, not the shape {values.shape}"
                )
            with arithmetic.context():
                return arithmetic.export(values * scales.prod(axis=1))

        with warnings.catch_warnings(action="ignore", category=ToleranceWarning):
            found = cross(
                entries,
                list(map(len, nodes)),
                tol=tol,
                tree=tree,
                arithmetic=arithmetic,
                start=[[len(one) // 2 for one in nodes]],
            )
        result = TreeFunction(found.tensor.apply(dict(enumerate(changes))), bases)
        densities = StartSurvey(result, [sympy.S.One] * len(bases)).densities
        tails = [axis.tail(np.abs(one.diagonal()), 0)[0] for axis, one in zip(axes, densities, strict=True)]
        if math.hypot(*tails) <= tol and found.converged:
            return result
        growing = [
            tail > tol / math.sqrt(len(axes)) and axis.can_grow
            for axis, tail in zip(axes, tails, strict=True)
        ]
        if not any(growing):
            break
        parts = zip(axes, densities, growing, strict=True)
        axes = [
            axis.seen([one], False).grown(axis.basis.size) if grows else axis for axis, one, grows in parts
        ]
    raise InputError(
        f"it cannot be fitted to {tol:.1g}; is it smooth, and square integrable? A sum of products needs no fit"
    )


@lru_cache(maxsize=64)
def _gauss_rule(basis: Basis, arithmetic: Floating) -> tuple[Array, Array, Array]:
    """Return a basis's Gauss nodes, the roots of their weights, and the map of such samples to coefficients."""
    with arithmetic.context():
        nodes = arithmetic.eigh(basis.matrix(X).rounded_in(arithmetic))[0]
        values = basis.evaluate_in(nodes, arithmetic)
        roots = arithmetic.settle(1 / arithmetic.sqrt((values * values).sum(axis=1)))
        return nodes, roots, arithmetic.settle(values.T * roots)


@lru_cache(maxsize=64)
def _with_waves(basis: Basis, kick: sympy.Expr) -> Basis:
    waves = sympy.cos(kick * X), sympy.sin(kick * X)
    return CustomBasis([wave * function for wave in waves for function in basis.expressions(X)], basis.domain)
