"""The mean, the variance and the Sobol indices of a tree function of independent random variables.

No result is a difference of two moments, so a large mean or a small index costs no accuracy. Each leaf has
a mean m, a covariance C and a second moment S = C + m mᵀ; those of a parent follow from its children's by

    C₁₂ = S₁ ⊗ S₂ − m₁m₁ᵀ ⊗ m₂m₂ᵀ = C₁ ⊗ m₂m₂ᵀ + S₁ ⊗ C₂.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64, RATIONALS, Arithmetic, Array, Balls, Floating
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.wide_range import RESCALING, Scaling, in_range
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.bases.families.custom import CustomBasis
from exacttensor.bases.families.piecewise import PiecewiseBasis
from exacttensor.bases.interval import Interval, Levels
from exacttensor.errors import InputError
from exacttensor.formulas.rationals import to_sympy
from exacttensor.formulas.signs import compare
from exacttensor.formulas.symbols import X
from exacttensor.functions.extent import spanning_points
from exacttensor.functions.laws import law_name, quadrature
from exacttensor.tabulation import Printable, Table
from exacttensor.tensors.cores.gauge import absorb, require_floating
from exacttensor.tensors.cores.modes import is_identity, mode_product, product, unfold
from exacttensor.tensors.messages import MessagePass
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

MAX_OUTSIDE = 1e-4
"""The probability that may be cut from a law. For a normal one that changes the variance by 0.2%."""


@dataclass(frozen=True, repr=False)
class SobolIndices(Printable):
    """Per variable, the share of the variance that it causes alone, and with all its interactions."""

    first_order: Array
    total: Array
    names: tuple[str, ...] | None = None
    """The variables' names, if they have any."""

    def table(self) -> Table:
        rows = zip(self.names or range(len(self.total)), self.first_order, self.total, strict=True)
        return Table(["variable", "first order", "total"], list(rows))

    def _parts(self) -> Sequence[Table | str]:
        return [self.table()]


@dataclass(frozen=True)
class Moments:
    """The mean, as a row, and the covariance and second moment of a vector of functions."""

    mean: Array
    covariance: Array
    second: Array

    @classmethod
    def of_values(cls, values: Array, shares: Array) -> "Moments":
        """Return the moments of functions from their (n, size) values at points with these probabilities."""
        mean = (shares @ values)[None]
        covariance = (values - mean).T * shares @ (values - mean)
        return cls(mean, covariance, covariance + mean.T * mean)


def total_weight(domain: Interval, weight: sympy.Expr, arithmetic: Arithmetic) -> sympy.Expr:
    """Return the integral of a weight: exact, or without a closed form, to twice the working digits."""
    if weight.is_number:
        return weight * domain.length
    if isinstance(domain, Levels):
        return sympy.Add(*(weight.subs(X, point) for point in domain.points))
    mass = CustomBasis([1], domain).integrals(weight)
    try:
        mass.rounded(Balls(15))  # a closed form stands only if the integral converges
    except InputError as error:
        raise type(error)(f"there is no probability density on {domain}: {error}") from None
    if mass.has_closed_form:
        return mass.entry(0)
    digits = 2 * require_floating(arithmetic, f"the weight {weight}").significant_digits + 10
    return to_sympy(RATIONALS.scalar(mass.entry(0, 0, digits)))


def _refuse_negative(basis: Basis, weight: sympy.Expr) -> None:
    """Raise if a weight is negative at one of 64 points. That catches a slip; it proves nothing."""
    grid = spanning_points(basis, 66)
    for point in grid if isinstance(basis.domain, Levels) else grid[1:-1]:
        if weight.xreplace({X: sympy.Rational(*point.as_integer_ratio())}).is_negative:
            raise InputError(
                f"the weight {weight} is negative at {point:.3g}, so it is no probability density"
            )


@lru_cache(maxsize=256)
def basis_moments(basis: Basis, weight: sympy.Expr, arithmetic: Arithmetic) -> Moments:
    """Return the moments of the basis functions under the density proportional to `weight`."""
    if not weight.is_number:
        _refuse_negative(basis, weight)
    mass = total_weight(basis.domain, weight, arithmetic)
    if not (mass.is_finite and compare(mass, sympy.S.Zero) > 0):
        raise InputError(
            f"the weight {weight} is no probability density on {basis.domain}, since its integral is {mass}; "
            "pass weights, such as 'exp(-x^2/2)' on the line"
        )
    scale = 1 / mass
    mean: ExactMatrix = basis.integrals(weight) * scale
    second = basis.matrix(weight) * scale
    covariance = second - mean @ mean.T
    return Moments(
        mean.T.rounded_in(arithmetic), covariance.rounded_in(arithmetic), second.rounded_in(arithmetic)
    )


def law_moments(basis: Basis, law: Any, arithmetic: Arithmetic) -> Moments:
    """Return the moments of the basis functions under a named law, cut to the domain, by quadrature."""
    if arithmetic is not FLOAT64:
        raise InputError(
            f"the law {law_name(law)} needs a function in float64; give its density as a formula"
        )
    joints = FLOAT64.array(basis.raw.breakpoints if isinstance(basis.raw, PiecewiseBasis) else [])
    points, shares = quadrature(law, np.append(spanning_points(basis, 4 * basis.size), joints))
    inside = (float(basis.domain.start) <= points) & (points <= float(basis.domain.end))
    if (outside := shares[~inside].sum()) > MAX_OUTSIDE:
        raise InputError(
            f"the law {law_name(law)} has probability {outside:.2g} outside {basis.domain}; "
            "widen the domain, or give a truncated law"
        )
    return Moments.of_values(basis.evaluate(points[inside]), shares[inside] / shares[inside].sum())


def _congruence(core: Array, matrices: Sequence[Array], arithmetic: Arithmetic) -> Array:
    """Return coreᵀ (⊗ matrices) core, where a row m stands for m mᵀ."""
    for axis, matrix in enumerate(matrices):
        if len(matrix) != matrix.shape[1]:
            core = mode_product(core, matrix, axis, arithmetic)
    weighted = core
    for axis, matrix in enumerate(matrices):
        if len(matrix) == matrix.shape[1] and not is_identity(matrix):
            weighted = mode_product(weighted, matrix, axis, arithmetic)
    return product(unfold(core, -1).T, unfold(weighted, -1), arithmetic)


class Analysis:
    """The moments at every node of a tensor with one output, from those of its basis functions."""

    def __init__(self, tensor: TreeTensor, leaves: Sequence[Moments]) -> None:
        self.tensor, self.arithmetic, self._leaves = tensor, tensor.arithmetic, leaves
        if self.arithmetic.is_complex:
            raise InputError("a variance needs a real function; take its real or imaginary part")
        in_range(partial(self._ascend, tensor), self.arithmetic, self._ascend_orthonormal)

    def _parts(self, node: int) -> list[Moments]:
        tree = self.tensor.tree
        return [self.moments[child] for child in tree.children[node]] or [
            self._leaves[tree.variable[node] or 0]
        ]

    def _ascend(self, tensor: TreeTensor, scaling: Scaling) -> None:
        """Find the moments, on cores scaled so that each second moment is of moderate size."""
        arithmetic = self.arithmetic
        self.moments: list[Moments] = []
        self.cores: list[Array] = []
        self.exponent = tensor.exponent
        for node, core in enumerate(tensor.arrays):
            parts = self._parts(node)
            if len(parts) == 1 and node and is_identity(core):
                self.cores.append(core)
                self.moments.append(parts[0])
                continue
            rows = [part.mean for part in parts]
            # A 1×1 mean would be taken for a matrix, so it is squared here.
            means = [row * row if row.size == 1 else row for row in rows]
            seconds = [part.second for part in parts]
            covariance: Any = sum(
                _congruence(core, [*seconds[:k], part.covariance, *means[k + 1 :]], arithmetic)
                for k, part in enumerate(parts)
            )
            mean = absorb(core, rows, arithmetic).reshape(1, -1)
            second = covariance + mean.T * mean
            if half := scaling.rescaled(second, core, core, *seconds)[1] // 2:
                core, mean = np.ldexp(core, -half), np.ldexp(mean, -half)
                covariance, second = np.ldexp(covariance, -2 * half), np.ldexp(second, -2 * half)
                self.exponent += half
            self.cores.append(core)
            self.moments.append(Moments(mean, covariance, second))

    def _ascend_orthonormal(self) -> None:
        """Ascend where every channel has second moment 1, so that none can underflow beside another."""
        roots, leaves = {}, {}
        for moments in {id(one): one for one in self._leaves}.values():
            values, vectors = FLOAT64.eigh(moments.second)
            kept = values > 0
            vectors, sizes = vectors[:, kept], np.sqrt(values[kept])
            back = vectors / sizes
            roots[id(moments)] = (vectors * sizes).T
            leaves[id(moments)] = Moments(
                moments.mean @ back, back.T @ moments.covariance @ back, np.eye(len(sizes))
            )
        tensor = self.tensor.apply({variable: roots[id(one)] for variable, one in enumerate(self._leaves)})
        self._leaves = [leaves[id(one)] for one in self._leaves]
        self._ascend(tensor.orthogonalised(), RESCALING)

    def variance(self) -> Scaled:
        return Scaled(self.moments[-1].covariance[0, 0], 2 * self.exponent, self.arithmetic)

    def _share(self, variances: Any) -> Any:
        whole = self.moments[-1].covariance[0, 0]
        noise = 0
        if isinstance(self.arithmetic, Floating):
            noise = (16 * self.arithmetic.epsilon) ** 2 * len(self.cores) * self.moments[-1].second[0, 0]
        if self.arithmetic.sign(whole - noise) <= 0:
            raise InputError(f"the function is constant in {self.arithmetic}, so it has no Sobol indices")
        return self.arithmetic.export(self.arithmetic.settle(variances) / self.arithmetic.settle(whole))

    def indices(self) -> Array:
        """Return the rows of all first-order and all total indices, by one descent, in time linear in d."""
        arithmetic, tree = self.arithmetic, self.tensor.tree
        outside = _Outside(tree, arithmetic)
        with arithmetic.context():
            inside = [(one.mean, one.second) for one in self.moments]
            down = outside.downward(self.cores, inside, [0] * len(tree), outside.top())
            pairs = [(self.moments[node].covariance, *down[node]) for node in tree.leaf]
            first_order = [(covariance * (mean.T * mean)).sum() for covariance, mean, _ in pairs]
            total = [(covariance * second).sum() for covariance, _, second in pairs]
            return self._share(np.array([first_order, total], arithmetic.dtype))

    def index(self, variables: Collection[int], kind: str) -> Any:
        """Return the "closed", "total" or "interaction" index of a group of variables."""
        tree, leaves = self.tensor.tree, []
        with self.arithmetic.context():
            for variable, node in enumerate(tree.leaf):
                own = self.moments[node]
                square, none = own.mean.T * own.mean, self.arithmetic.zeros(own.second.shape)
                if variable not in variables:
                    leaves.append((own.second if kind == "total" else square, none))
                else:
                    leaves.append(
                        (own.covariance, none) if kind == "interaction" else (square, own.covariance)
                    )
            parts = _Shares(tree, self.arithmetic, leaves).at_root(self.cores)
            return self._share(parts[kind != "interaction"][0, 0])


@dataclass(eq=False)
class _Outside(MessagePass):
    """A message is the mean, as a row, and the second moment of the functions on one side of an edge."""

    tree: DimensionTree
    arithmetic: Arithmetic

    def leaf(self, variable: int) -> None:
        return None

    def top(self) -> tuple[Array, Array]:
        return self.arithmetic.ones((1, 1)), self.arithmetic.ones((1, 1))

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Any]) -> tuple[Array, Array]:
        others = [other for other in range(core.ndim) if other != leg]
        means, seconds = zip(*(environments[other] for other in others), strict=True)
        core = core.transpose(*others, leg)
        return absorb(core, means, self.arithmetic).reshape(1, -1), _congruence(
            core, seconds, self.arithmetic
        )


@dataclass(eq=False)
class _Shares(MessagePass):
    """An upward message is the part of the second moment that an index leaves out, and the part that it counts."""

    tree: DimensionTree
    arithmetic: Arithmetic
    leaves: Sequence[tuple[Array, Array]]

    def leaf(self, variable: int) -> tuple[Array, Array]:
        return self.leaves[variable]

    def top(self) -> None:
        return None

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Any]) -> tuple[Array, Any]:
        if not self.tree.children[node]:
            return environments[0]
        rest, counted = zip(*environments[:-1], strict=True)
        both = [one + other for one, other in zip(rest, counted, strict=True)]
        terms = ([*both[:k], counted[k], *rest[k + 1 :]] for k in range(leg))
        return _congruence(core, rest, self.arithmetic), sum(
            _congruence(core, t, self.arithmetic) for t in terms
        )
