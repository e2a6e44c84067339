"""Enclosures of ⟨f, v⟩, ⟨v, Hv⟩ and the damped norms of a residual, for a source f and a trial function v.

With a weight w, the norms of sources and residuals are taken under 1/w.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import sympy
from flint import arb

from exacttensor.arithmetic import Array, chosen
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.cp_forms import cp_forms
from exacttensor.certify.check.domains import require_form_domain
from exacttensor.certify.check.forms import States, exact_arrays, limb_balls
from exacttensor.certify.check.linear.heat_kernel import Modes, require_operator_domain
from exacttensor.certify.check.linear.source import Source, as_products
from exacttensor.certify.check.squared_operator import ITSELF, image, image_products, paired
from exacttensor.certify.check.tree_forms import tree_forms
from exacttensor.certify.check.witness import FAILURES, UnprovedError, require
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.discrete import DiscreteOperator, Transfers, discretise
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.cores.modes import mode_product
from exacttensor.tensors.tree import DimensionTree

MAX_PRODUCTS = 16

Leaf = TypeVar("Leaf")


def source_tree(source: Source, trial: States | None = None) -> DimensionTree:
    """Return the tree on which a source is taken: that of the trial function, or its own, or a balanced one."""
    trees = (one.tree for one in (trial, source.function) if isinstance(one, TreeFunction))
    return next(trees, None) or DimensionTree.balanced(len(source.domains))


class SourceForms(ABC):
    """The forms of a source and a trial function, in `limbs` limbs. Use them within `balls.context()`."""

    def __init__(self, problem: Problem, source: Source, trial: States, limbs: int) -> None:
        require_form_domain(problem, trial.bases)
        require(
            trial.outputs == 1 and not trial.arithmetic.is_complex, "the solution is not one real function"
        )
        self.problem, self.trial, self.limbs = problem, trial, limbs
        self.balls = limb_balls(limbs)
        tree = source_tree(source, trial)
        function = source.on(tree, self.balls)
        require(function is not None and function.tree == tree, "the source is zero, or on another tree")
        assert function is not None
        require(tuple(basis.domain for basis in function.bases) == problem.domains, "the source is elsewhere")
        self.source, self.arrays = function, exact_arrays(trial, self.balls)

    @property
    @abstractmethod
    def load_and_energy(self) -> tuple[arb, arb]:
        """⟨f, v⟩ and the weak form ⟨v, Hv⟩."""

    @property
    @abstractmethod
    def is_corrected(self) -> bool:
        """Whether the residual is f − Hv. If not, it is f."""

    @property
    def known_part(self) -> arb:
        """⟨f, H⁻¹f⟩ − ⟨r, H⁻¹r⟩."""
        load, energy = self.load_and_energy
        return 2 * load - energy if self.is_corrected else arb(0)

    @cached_property
    def square(self) -> arb:
        """‖r‖²."""
        return self.residual()

    @cached_property
    def products(self) -> tuple[list[Array], Array] | None:
        """The source's factors and weights, if it is a short sum of products."""
        return as_products(self.source, MAX_PRODUCTS)

    @property
    def _factors(self) -> tuple[list[Array], Array]:
        if self.products is None:
            raise UnprovedError("the source has too many products")
        return self.products

    @cached_property
    def _source_gram(self) -> Callable[[int], Array]:
        def gram(j: int) -> Array:
            basis = self.source.bases[j]
            matrix = basis.matrix(1 / self.problem.weights[j]).rounded(self.balls)
            return self.balls.in_frame(matrix, self._factors[0][j])

        return cache(gram)

    @cached_property
    def _source_components(self) -> Callable[[int, Modes], Array]:
        factors, bases = self._factors[0], self.source.bases
        return cache(lambda j, modes: self.balls.matmul(modes.components(ITSELF, bases[j]), factors[j]))

    @cached_property
    def _kinds(self) -> list[int]:
        """For each variable, the first with the same factors of the source."""
        keys = zip(self.source.bases, map(id, self._factors[0]), self.problem.weights, strict=True)
        firsts: dict[object, int] = {}
        return [firsts.setdefault(key, j) for j, key in enumerate(keys)]

    def residual(self, modes: Sequence[Modes] | None = None, time: arb | None = None) -> arb:
        """Return ⟨r, ⊗ⱼ exp(−time · Bⱼ) r⟩ for the residual r; without modes, ‖r‖². Here r is f, as `products`."""

        def damped(j: int) -> Array:
            gram = self._source_gram(j)
            return modes[j].damped(gram, self._source_components(j, modes[j]), time) if modes else gram

        weights = self._factors[1]
        return (
            weights @ _hadamard(list(zip(self._kinds, modes or self._kinds, strict=True)), damped) @ weights
        )


class ProductForms(SourceForms):
    """For a sum of products v and a source of few products. Equal variables are contracted once."""

    is_corrected = False

    @cached_property
    def load_and_energy(self) -> tuple[arb, arb]:
        balls, (factors, weights), scale = self.balls, self._factors, arb((1, self.trial.tensor.exponent))
        tree = DimensionTree.balanced(self.problem.dimension)
        operator = discretise(self.problem.operator(tree), self.trial.bases, balls)
        energy = cp_forms(operator, self.arrays, self.limbs)[1, 0, 0]

        def overlaps(j: int) -> Array:
            matrix = self.trial.bases[j].matrix(other=self.source.bases[j]).rounded(balls)
            return balls.matmul(balls.array(self.arrays[j]).T, balls.matmul(matrix, factors[j]))

        keys = zip(
            self.trial.bases,
            map(np.ndarray.tobytes, self.arrays),
            self.source.bases,
            map(id, factors),
            strict=True,
        )
        return scale * (_hadamard(list(keys), overlaps) @ weights).sum(), scale * scale * energy


def _hadamard(keys: Sequence[object], array: Callable[[int], Array]) -> Array:
    """Return the entrywise product of each variable's array, which is the same for equal keys."""
    variable_of, result = {key: j for j, key in enumerate(keys)}, arb(1)
    for key, count in Counter(keys).items():
        base = array(variable_of[key])
        while count:  # by squaring, since flint's power of a ball that holds zero is not finite
            result = result * base if count % 2 else result
            base, count = base * base if count > 1 else base, count // 2
    return result


class _Tensor(NamedTuple):
    """A tree tensor as cores that are nearly isometries, times a `scale`."""

    cores: Sequence[Array]
    scale: arb


class TreeForms(SourceForms):
    """For a tree function v. A form with f is contracted on the same tree."""

    @cached_property
    def _trial(self) -> _Tensor:
        return _Tensor(self.arrays, arb((1, self.trial.tensor.exponent)))

    @cached_property
    def _source(self) -> _Tensor:
        """The source in a nearly orthonormal gauge, in which errors only add."""
        balls, rough, tree = self.balls, chosen(digits=30), self.source.tree
        cores: list[Array] = []
        factors: list[Array] = []
        for core, children, j in zip(self.source.tensor.arrays, tree.children, tree.variable, strict=True):
            for leg, child in enumerate(children):
                core = mode_product(core, factors[child], leg, balls)
            rows = core.reshape(-1, core.shape[-1])
            if j is None:
                gram = balls.matmul(rows.T, rows)
            else:
                gram = balls.in_frame(self.source.bases[j].gram().rounded(balls), rows)
            sizes = np.array([value.abs_upper() or arb(1) for value in gram.diagonal()])
            with rough.context():
                lower, pivots = rough.ldl(rough.array(gram + balls.eye(len(gram)) * sizes * arb((1, -40))))
                factor = rough.settle(lower * rough.sqrt(pivots))
            factors.append(balls.array(factor).T)
            cores.append(balls.solve(factors[-1].T, rows.T).T.reshape(core.shape))
        return _Tensor(cores, factors[-1][0, 0] * arb((1, self.source.tensor.exponent)))

    @cached_property
    def _in_limbs(self) -> dict[int, tuple]:
        return {}

    def _form(self, operator: DiscreteOperator, matrices: Iterable[Array], bra: _Tensor, ket: _Tensor) -> arb:
        """Return the last channel at the root of an operator that has these matrices at its leaves."""
        operator = replace(operator, matrices=tuple(matrices))
        forms = tree_forms(operator, ket.cores, self.limbs, self._in_limbs, bra.cores)
        return forms[-1, 0, 0] * bra.scale * ket.scale

    def _leaves(self, leaf: Callable[..., Leaf], *more: Sequence[object]) -> list[Leaf]:
        """Return leaf(channels, trial basis, source basis, weight, …) for each variable."""
        channels = self.problem.operator(self.source.tree).leaves
        return list(
            map(cache(leaf), channels, self.trial.bases, self.source.bases, self.problem.weights, *more)
        )

    @cached_property
    def _weak(self) -> DiscreteOperator:
        return discretise(self.problem.operator(self.source.tree), self.trial.bases, self.balls)

    @cached_property
    def _product(self) -> DiscreteOperator:
        """The product of one matrix for each variable, without those matrices."""
        tree, one = self.source.tree, self.balls.ones(1)
        transfers = (
            Transfers(np.zeros(1, int), np.zeros((1, len(below)), int), one) for below in tree.children
        )
        return DiscreteOperator(tree, (), tuple(transfers), (1,) * len(tree), self.balls)

    @cached_property
    def load_and_energy(self) -> tuple[arb, arb]:
        overlap = cache(lambda basis, sources: basis.matrix(other=sources).rounded(self.balls).T[None])
        overlaps = map(overlap, self.trial.bases, self.source.bases)
        load = self._form(self._product, overlaps, self._source, self._trial)
        return load, self._form(self._weak, self._weak.matrices, self._trial, self._trial)

    @cached_property
    def is_corrected(self) -> bool:
        channels = self.problem.operator(self.source.tree).leaves
        try:
            for place in set(zip(channels, self.trial.bases, self.problem.ends, strict=True)):
                require_operator_domain(*place)
            self._leaves(self._gram)
        except FAILURES:
            return False
        return True

    @cached_property
    def _gram(self) -> Callable[..., Array]:
        """The Gram matrix of the images of a leaf's functions under each channel in turn, and of the source's."""

        def gram(
            channels: tuple[LocalOperator, ...], basis: Basis, sources: Basis, weight: sympy.Expr
        ) -> Array:
            sets = [*((image(local), basis) for local in channels), (ITSELF, sources)]
            blocks = {
                (a, b): image_products(*sets[a], *sets[b], 1 / weight).rounded(self.balls)
                for b in range(len(sets))
                for a in range(b + 1)
            }
            places = range(len(sets))
            return np.block([[blocks[a, b] if a <= b else blocks[b, a].T for b in places] for a in places])

        return cache(gram)

    @cached_property
    def _components(self) -> Callable[..., Array]:
        def components(
            channels: tuple[LocalOperator, ...], basis: Basis, sources: Basis, modes: Modes
        ) -> Array:
            images = (modes.components(image(local), basis) for local in channels)
            return np.hstack([*images, modes.components(ITSELF, sources)])

        return cache(components)

    @cached_property
    def _pairs(self) -> DiscreteOperator:
        """The operator whose channels are the pairs of those of H, without its matrices."""
        return paired(self._weak)

    def residual(self, modes: Sequence[Modes] | None = None, time: arb | None = None) -> arb:
        if not self.is_corrected and self.products:
            return super().residual(modes, time)

        def leaf(
            channels: tuple[LocalOperator, ...],
            basis: Basis,
            sources: Basis,
            weight: sympy.Expr,
            own: Modes | None,
        ) -> tuple[Array, Array, Array]:
            """Return the matrices of ⟨f, f⟩, of ⟨f, Hv⟩ by channel, and of ⟨Hv, Hv⟩ by pair of channels."""
            used = channels if self.is_corrected else ()
            gram = self._gram(used, basis, sources, weight)
            if own is not None:
                gram = own.damped(gram, self._components(used, basis, sources, own), time)
            count, n = len(used), basis.size
            images, source = slice(count * n), slice(count * n, None)
            mixed = gram[source, images].reshape(sources.size, count, n).swapaxes(0, 1)
            squares = gram[images, images].reshape(count, n, count, n).swapaxes(1, 2).reshape(-1, n, n)
            return gram[None, source, source], mixed, squares

        plain, mixed, squares = zip(
            *self._leaves(leaf, modes or [None] * self.problem.dimension), strict=True
        )
        source, trial = self._source, self._trial
        value = self._form(self._product, plain, source, source)
        if not self.is_corrected:
            return value
        return (
            value
            - 2 * self._form(self._weak, mixed, source, trial)
            + self._form(self._pairs, squares, trial, trial)
        )


def forms_of(problem: Problem, source: Source, trial: States, limbs: int) -> SourceForms:
    """Return the forms that suit the format of the trial function."""
    return (TreeForms if isinstance(trial, TreeFunction) else ProductForms)(problem, source, trial, limbs)
