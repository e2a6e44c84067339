"""A plan's forms and their gradients on CP functions, in O(d R² b) for products of R terms.

Variables with equal sizes throughout make a group. A function is one array for each group, of shape
(variables, terms, size), so the work is a few batched products however large d is.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array, Scalar
from exacttensor.functions.cp import CPFunction
from exacttensor.operators.cp.contraction import CPContraction, PairContraction
from exacttensor.operators.cp.overlaps import congruence, step_work
from exacttensor.optimize.losses.plan import LossPlan, PlannedForm, PlannedProduct
from exacttensor.optimize.losses.program import Program
from exacttensor.optimize.losses.unknowns import Function
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.limits import check_entries


class CPProgram(Program):
    """`compiled`, for float64, allows numba."""

    def __init__(self, plan: LossPlan, compiled: bool) -> None:
        self.compiled = compiled
        columns: list[list[Any]] = [[basis.size for basis in function.bases] for function in plan.functions]
        columns += [
            [rule.left.shape for rule in product.rules] for product in plan.products.values() if product.rules
        ]
        columns += [[stack.shape for stack in form.operator.matrices] for form in plan.forms]
        groups: dict[tuple[Any, ...], list[int]] = {}
        for variable, sizes in enumerate(zip(*columns, strict=True)):
            groups.setdefault(sizes, []).append(variable)
        self.groups = list(groups.values())
        self.weights: dict[PlannedProduct, Array] = {}
        """How many equal terms each term of a product stands for."""
        self._squares: dict[int, PlannedProduct] = {}
        forms = list(plan.forms)
        for place, form in enumerate(forms):
            if compiled and _is_fourth_power(form):
                forms[place] = form._replace(bra=form.bra.halves[0], ket=form.bra.halves[0])
                self._squares[id(forms[place])] = form.bra
        super().__init__(plan, forms)
        self.work = sum(
            step_work(len(self.weights[product]), (space.size for space in product.spaces))
            for product in self.needed
            if product.varies
        )

    def stacks(self, arrays: Sequence[Array]) -> list[Array]:
        """Return each group's arrays as one; of length 1 if its variables share theirs."""
        parts = ([arrays[j] for j in group] for group in self.groups)
        return [np.stack(part[:1] if all(array is part[0] for array in part) else part) for part in parts]

    def arrays(self, function: Function) -> list[Array]:
        factors = function.tensor.arrays
        return [np.ascontiguousarray(np.stack([factors[j].T for j in group])) for group in self.groups]

    def per_variable(self, arrays: Sequence[Array]) -> list[Array]:
        pairs = zip(self.groups, arrays, strict=True)
        factors = {j: factor.T for group, stack in pairs for j, factor in zip(group, stack, strict=True)}
        return [factors[j] for j in range(len(factors))]

    def function(self, like: Function, arrays: Sequence[Array]) -> Function:
        return CPFunction(
            CPTensor(self.per_variable(arrays), self.arithmetic, like.tensor.exponent), like.bases
        )

    def operand(self, product: PlannedProduct) -> list[Array]:
        if not product.monomial:
            self.weights[product] = np.ones(1, int)
            return [self.arithmetic.ones((1, 1, 1))] * len(self.groups)
        function = self.plan.functions[product.monomial[0].number]
        self.weights[product] = np.ones(function.tensor.arrays[0].shape[1], int)
        return self.arrays(function)

    def multiplier(self, product: PlannedProduct) -> "_CPMultiplier":
        multiplier = _CPMultiplier(self, product)
        self.weights[product] = multiplier.weights
        return multiplier

    def pairing(self, form: PlannedForm) -> "_CPPairing":
        pairs = len(self.weights[form.bra]) * len(self.weights[form.ket])
        check_entries(pairs * sum(form.operator.bond), self.arithmetic, "the pairs of terms in an integral")
        if id(form) in self._squares:
            return _FourthPower(self, form, self._squares[id(form)])
        return (_Symmetric if form.is_symmetric else _CPPairing)(self, form)


def _times(stack: Array, matrices: Array, arithmetic: Arithmetic) -> Array:
    """Return stack[n] @ matrices[n]; one shared matrix takes a single product."""
    if len(matrices) > 1:
        return arithmetic.matmul(stack, matrices)
    product = (
        np.dot if stack.dtype == float else arithmetic.matmul
    )  # `dot` leaves an outer product to BLAS too
    return product(stack.reshape(-1, stack.shape[-1]), matrices[0]).reshape(*stack.shape[:2], -1)


class _CPMultiplier:
    """A product has a term for each pair of terms; a square has one for each unordered pair."""

    def __init__(self, program: CPProgram, product: PlannedProduct) -> None:
        self._arithmetic, (left, right) = (
            program.arithmetic,
            (program.weights[half] for half in product.halves),
        )
        self._is_square = product.halves[0] is product.halves[1]
        check_entries(
            len(left) * len(right) * sum(len(rule.left) for rule in product.rules),
            self._arithmetic,
            "a product",
        )
        pairs = np.triu_indices(len(left)) if self._is_square else np.indices((len(left), len(right)))
        self._rows, self._columns = (np.ravel(places) for places in pairs)
        mirrored = self._is_square & (self._rows != self._columns)
        self.weights = left[self._rows] * right[self._columns] * (1 + mirrored)
        self._sides = [
            program.stacks([getattr(rule, side) for rule in product.rules]) for side in ("left", "right")
        ]
        exact = [product.rules[group[0]].combine is not None for group in program.groups]
        combines = program.stacks([np.zeros(0) if r.combine is None else r.combine for r in product.rules])
        self._combines = [
            stack if is_exact else None for stack, is_exact in zip(combines, exact, strict=True)
        ]
        self._unpair: Callable[..., tuple[Array, Array]] = _pair_adjoints
        if program.compiled:
            from exacttensor.kernels.cp_products import pair_adjoints

            self._unpair = pair_adjoints

    def forward(self, left: list[Array], right: list[Array]) -> list[Array]:
        self._values = [
            [_times(stack, matrices.mT, self._arithmetic) for stack, matrices in zip(*side, strict=True)]
            for side in zip((left, right), self._sides, strict=True)
        ]
        products = (a[:, self._rows] * b[:, self._columns] for a, b in zip(*self._values, strict=True))
        return [
            stack if combine is None else _times(stack, combine.mT, self._arithmetic)
            for stack, combine in zip(products, self._combines, strict=True)
        ]

    def backward(self, adjoints: list[Array]) -> list[list[Array]]:
        found: list[list[Array]] = [[], []]
        for g, (adjoint, combine) in enumerate(zip(adjoints, self._combines, strict=True)):
            adjoint = adjoint if combine is None else _times(adjoint, combine, self._arithmetic)
            parts = self._unpair(adjoint, self._values[0][g], self._values[1][g], self._rows, self._columns)
            for side, part in enumerate(parts):
                found[side].append(_times(part, self._sides[side][g], self._arithmetic))
        return found


def _pair_adjoints(
    adjoint: Array, left: Array, right: Array, rows: Array, columns: Array
) -> tuple[Array, Array]:
    def summed(terms: Array, places: Array) -> Array:
        order = np.argsort(places, kind="stable")
        return np.add.reduceat(terms[:, order], np.unique(places[order], return_index=True)[1], axis=1)

    return summed(adjoint * right[:, columns], rows), summed(adjoint * left[:, rows], columns)


class _CPPairing:
    """A form between any two products."""

    def __init__(self, program: CPProgram, form: PlannedForm) -> None:
        self._arithmetic, self._form = program.arithmetic, form
        self._matrices = program.stacks(form.operator.matrices)
        inputs = np.argsort(np.concatenate(program.groups)).tolist()
        self._contraction = self._contraction_of(program, inputs)
        ends = self._contraction.starts[np.cumsum([0, *map(len, program.groups)])]
        self._rows = [slice(*pair) for pair in pairwise(ends.tolist())]
        self._overlaps = [
            self._contraction.overlaps[rows].reshape(len(group), matrices.shape[1], -1)
            for rows, group, matrices in zip(self._rows, program.groups, self._matrices, strict=True)
        ]
        self._images: list[Array] = []

    def _contraction_of(self, program: CPProgram, inputs: list[int]) -> PairContraction:
        weights = np.outer(program.weights[self._form.bra], program.weights[self._form.ket]).ravel()
        return PairContraction(self._form.operator, inputs, weights, compiled=program.compiled)

    def _adjoints(self, seeds: Sequence[Scalar]) -> list[Array]:
        table = self._contraction.adjoints(seeds)
        return [
            table[rows].reshape(like.shape) for rows, like in zip(self._rows, self._overlaps, strict=True)
        ]

    def forward(self, bra: list[Array], ket: list[Array]) -> tuple[list[Scalar], int]:
        arithmetic, self._bra = self._arithmetic, bra
        if (
            self._form.ket.varies or not self._images
        ):  # each is (variables, channels · ket's terms, bra's size)
            images = (
                arithmetic.matmul(stack[:, None], m.mT) for m, stack in zip(self._matrices, ket, strict=True)
            )
            self._images = [image.reshape(len(image), -1, image.shape[-1]) for image in images]
        for stack, image, out in zip(bra, self._images, self._overlaps, strict=True):
            overlaps = _times(stack, image.mT, arithmetic).reshape(*stack.shape[:2], out.shape[1], -1)
            out[...] = overlaps.swapaxes(1, 2).reshape(len(stack), out.shape[1], -1)
        return self._contraction.sums()

    def backward(self, seeds: Sequence[Scalar]) -> list[list[Array] | None]:
        matmul, (bra, ket) = self._arithmetic.matmul, self._form[:2]
        found: list[Any] = [[] if bra.varies else None, [] if ket.varies else None]
        parts = zip(self._adjoints(seeds), self._bra, self._images, self._matrices, strict=True)
        for adjoint, stack, image, matrices in parts:
            adjoint = adjoint.reshape(*adjoint.shape[:2], stack.shape[1], -1)
            if bra.varies:
                found[0].append(
                    _times(adjoint.swapaxes(1, 2).reshape(*stack.shape[:2], -1), image, self._arithmetic)
                )
            if ket.varies:
                found[1].append(matmul(adjoint.mT, matmul(stack[:, None], matrices)).sum(axis=1))
        return found


class _Symmetric(_CPPairing):
    """A form of a product with itself, which needs half of the pairs."""

    def _contraction_of(self, program: CPProgram, inputs: list[int]) -> PairContraction:
        weights = program.weights[self._form.bra]
        self._congruences = [
            congruence(matrices, len(group), len(weights), self._arithmetic, program.compiled)
            for matrices, group in zip(self._matrices, program.groups, strict=True)
        ]
        return CPContraction(self._form.operator, len(weights), inputs, weights.tolist(), program.compiled)

    def forward(self, bra: list[Array], ket: list[Array]) -> tuple[list[Scalar], int]:
        for products, stack, out in zip(self._congruences, bra, self._overlaps, strict=True):
            products.overlaps(stack, out)
        return self._contraction.sums()

    def backward(self, seeds: Sequence[Scalar]) -> list[list[Array] | None]:
        adjoints = self._adjoints([2 * seed for seed in seeds])  # each factor stands on both sides
        return [[one.pull_back(part) for one, part in zip(self._congruences, adjoints, strict=True)], None]


def _is_fourth_power(form: PlannedForm) -> bool:
    """Say whether a form is Σₘ wₘ f(xₘ)⁴ in each variable."""
    halves, stacks = form.bra.halves, {id(stack): stack for stack in form.operator.matrices}.values()
    if not (form.is_symmetric and halves and halves[0] is halves[1]):
        return False
    is_diagonal = all(len(stack) == 1 and not np.triu(stack, 1).any() for stack in stacks)
    return is_diagonal and all(rule.combine is None for rule in form.bra.rules)


class _FourthPower(_CPPairing):
    """∫f⁴ by compiled kernels, over the unordered quadruples of terms: about a third of the pairs of pairs."""

    def __init__(self, program: CPProgram, form: PlannedForm, square: PlannedProduct) -> None:
        from exacttensor.kernels.simd import aligned, padded, tiling

        super().__init__(program, form)
        self._at_points = [padded(stack.mT) for stack in program.stacks([rule.left for rule in square.rules])]
        self._point_weights = [padded(stack[:, 0].diagonal(0, 1, 2)) for stack in self._matrices]
        self._tiles = [tiling(stack)[0] for stack in self._at_points]
        rank = len(program.weights[form.bra])
        pairs = zip(program.groups, self._at_points, strict=True)
        self._buffers = [aligned((2, len(group), rank, stack.shape[-1])) for group, stack in pairs]

    def _contraction_of(self, program: CPProgram, inputs: list[int]) -> PairContraction:
        weights = program.weights[self._form.bra]
        chosen = list(combinations_with_replacement(range(len(weights)), 4))
        orders = [24 // math.prod(map(math.factorial, Counter(terms).values())) for terms in chosen]
        return PairContraction(
            self._form.operator, inputs, weights[chosen].prod(axis=1) * orders, compiled=True
        )

    def forward(self, bra: list[Array], ket: list[Array]) -> tuple[list[Scalar], int]:
        from exacttensor.kernels.cp_products import quadruple_sums

        for g, (values, _) in enumerate(self._buffers):
            values[...] = _times(bra[g], self._at_points[g], self._arithmetic)
            quadruple_sums(values, self._point_weights[g], self._tiles[g], self._overlaps[g][:, 0])
        return self._contraction.sums()

    def backward(self, seeds: Sequence[Scalar]) -> list[list[Array] | None]:
        from exacttensor.kernels.cp_products import quadruple_adjoints

        found = []
        for g, (adjoints, (values, out)) in enumerate(zip(self._adjoints(seeds), self._buffers, strict=True)):
            quadruple_adjoints(values, self._point_weights[g], self._tiles[g], adjoints[:, 0], out)
            found.append(_times(out, self._at_points[g].mT, self._arithmetic))
        return [found, None]
