"""Enclosures of ⟨f, v⟩, ⟨v, Hv⟩ and the damped norms of a residual, for a source f and a trial function v.

With a weight w, the norms of sources and residuals are taken under 1/w.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import product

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
from exacttensor.operators.discrete import DiscreteOperator, discretise, with_matrices
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.cores.modes import mode_product
from exacttensor.tensors.tree import DimensionTree

MAX_PRODUCTS = 16


def source_tree(source: Source, trial: States | None = None) -> DimensionTree:
    """Return the tree on which a source is taken: that of the trial function, or its own, or a balanced one."""
    trees = (one.tree for one in (trial, source.function) if isinstance(one, TreeFunction))
    return next(trees, None) or DimensionTree.balanced(len(source.domains))


class Forms(ABC):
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


class ProductForms(Forms):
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


class TreeForms(Forms):
    """For a tree function v. It and f are the two outputs of one tensor, whose leaves list both their bases."""

    @cached_property
    def _stacked(self) -> tuple[list[Array], Array]:
        """The cores, and the factors by which the outputs v and f are to be multiplied."""
        balls = self.balls
        sources, size = self._isometric_source()
        *others, (root, exponent) = *self.arrays[:-1], balls.split(balls.array(self.arrays[-1]))
        cores = []
        for first, second in zip((*others, root), sources, strict=True):
            core = balls.zeros(np.add(first.shape, second.shape).tolist())
            core[tuple(slice(n) for n in first.shape)] = balls.array(first)
            core[tuple(slice(n, None) for n in first.shape)] = second
            cores.append(core)
        scales = (
            arb((1, int(exponent) + self.trial.tensor.exponent)),
            size * arb((1, self.source.tensor.exponent)),
        )
        return cores, np.array(scales)

    def _isometric_source(self) -> tuple[list[Array], arb]:
        """Return the source's cores in a nearly orthonormal gauge, in which errors only add, and its scale."""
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
        return cores, factors[-1][0, 0]

    @cached_property
    def _in_limbs(self) -> dict[int, tuple]:
        return {}

    def _contracted(self, operator: DiscreteOperator) -> Array:
        cores, scales = self._stacked
        return tree_forms(operator, cores, self.limbs, self._in_limbs) * np.outer(scales, scales)

    def _leaves(self, leaf: Callable[..., Array], *more: Sequence[object]) -> list[Array]:
        """Return leaf(channels, trial basis, source basis, weight, …) for each variable."""
        channels = self.problem.operator(self.source.tree).leaves
        return list(
            map(cache(leaf), channels, self.trial.bases, self.source.bases, self.problem.weights, *more)
        )

    @cached_property
    def _weak(self) -> DiscreteOperator:
        def leaf(channels: tuple[LocalOperator, ...], basis: Basis, sources: Basis, _: sympy.Expr) -> Array:
            n = basis.size
            matrices = self.balls.zeros((len(channels), *(n + sources.size,) * 2))
            matrices[:, :n, :n] = [local.matrix(basis).rounded(self.balls) for local in channels]
            matrices[0, :n, n:] = basis.matrix(other=sources).rounded(self.balls)
            matrices[0, n:, :n] = matrices[0, :n, n:].T
            # ⟨f, f⟩ is not used, but it keeps the messages near isometries.
            matrices[0, n:, n:] = sources.gram().rounded(self.balls)
            return matrices

        return with_matrices(self.problem.operator(self.source.tree), self._leaves(leaf), self.balls)

    @cached_property
    def load_and_energy(self) -> tuple[arb, arb]:
        overlap, energy = self._contracted(self._weak)
        return overlap[0, 1], energy[0, 0]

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
        return paired(self._weak, mixed=True)

    def residual(self, modes: Sequence[Modes] | None = None, time: arb | None = None) -> arb:
        if not self.is_corrected and self.products:
            return super().residual(modes, time)

        def leaf(
            channels: tuple[LocalOperator, ...],
            basis: Basis,
            sources: Basis,
            weight: sympy.Expr,
            own: Modes | None,
        ) -> Array:
            n, m, used = basis.size, sources.size, channels if self.is_corrected else ()
            gram = self._gram(used, basis, sources, weight)
            if own is not None:
                gram = own.damped(gram, self._components(used, basis, sources, own), time)
            # Where each function of the leaf is in the Gram matrix, by channel. Only channel 0 passes the source.
            places = np.full((len(channels), n + m), len(gram))
            places[: len(used), :n] = np.arange(len(used) * n).reshape(-1, n)
            places[0, n:] = range(len(used) * n, len(gram))
            padded = np.pad(gram, (0, 1), constant_values=arb(0))
            return np.stack([padded[np.ix_(a, b)] for a, b in product(places, repeat=2)])

        matrices = self._leaves(leaf, modes or [None] * self.problem.dimension)
        plain, mixed, _, square = self._contracted(replace(self._pairs, matrices=tuple(matrices)))
        return plain[1, 1] - 2 * mixed[1, 0] + square[0, 0]


def forms_of(problem: Problem, source: Source, trial: States, limbs: int) -> Forms:
    """Return the forms that suit the format of the trial function."""
    return (TreeForms if isinstance(trial, TreeFunction) else ProductForms)(problem, source, trial, limbs)
