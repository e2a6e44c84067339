"""A plan's forms and their gradients on one tree: for each form, a message up and a message down each edge.

A function is its cores, leaves first and in the order of the variables. The ranks of a product are the products of
the ranks.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array, Scalar
from exacttensor.functions.cp import CPFunction
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.optimize.losses.plan import LossPlan, PlannedForm, PlannedProduct
from exacttensor.optimize.losses.program import Program
from exacttensor.optimize.losses.unknowns import Function
from exacttensor.tensors.cp import CPTensor
from exacttensor.tensors.limits import check_entries


class TreeProgram(Program):
    """A CP function is its factors, as leaves under fixed diagonal cores."""

    def __init__(self, plan: LossPlan) -> None:
        tree = plan.tree
        self.nodes = [*tree.leaf, *(node for node, below in enumerate(tree.children) if below)]
        self.places = np.argsort(self.nodes).tolist()
        super().__init__(plan, plan.forms)

    def arrays(self, function: Function) -> list[Array]:
        arrays = function.tensor.arrays
        return list(arrays) if isinstance(function, CPFunction) else [arrays[node] for node in self.nodes]

    def per_variable(self, arrays: Sequence[Array]) -> list[Array]:
        return [arrays[place] for place in self.places] if len(arrays) == len(self.nodes) else list(arrays)

    def function(self, like: Function, arrays: Sequence[Array]) -> Function:
        if isinstance(like, CPFunction):
            return CPFunction(CPTensor(arrays, self.arithmetic, like.tensor.exponent), like.bases)
        cores = map(self.arithmetic.array, self.per_variable(arrays))
        return type(like)(like.tensor.with_cores(cores), like.bases)

    def operand(self, product: PlannedProduct) -> list[Array]:
        tree = self.plan.tree
        if product.monomial:
            arrays = self.arrays(self.plan.functions[product.monomial[0].number])
        else:
            arrays = [self.arithmetic.ones((1, 1))] * len(tree.leaf)
        rank = arrays[0].shape[1]
        for node in self.nodes[len(arrays) :]:
            shape = (rank,) * len(tree.children[node]) + (1 if node == tree.root else rank,)
            check_entries(prod(shape), self.arithmetic, "a CP function on the tree")
            arrays.append(self.arithmetic.zeros(shape))
            arrays[-1][tuple(np.arange(rank) % length for length in shape)] = self.arithmetic.scalar(1)
        return arrays

    def multiplier(self, product: PlannedProduct) -> "_TreeMultiplier":
        return _TreeMultiplier(product, self.arithmetic)

    def pairing(self, form: PlannedForm) -> "_TreePairing":
        return _TreePairing(self, form)


class _TreeMultiplier:
    def __init__(self, product: PlannedProduct, arithmetic: Arithmetic) -> None:
        self._rules, self._arithmetic = product.rules, arithmetic

    def forward(self, left: list[Array], right: list[Array]) -> list[Array]:
        matmul, leaves = self._arithmetic.matmul, len(self._rules)
        self._left = [
            *(matmul(r.left, core) for r, core in zip(self._rules, left, strict=False)),
            *left[leaves:],
        ]
        self._right = [
            *(matmul(r.right, core) for r, core in zip(self._rules, right, strict=False)),
            *right[leaves:],
        ]
        inner = list(zip(left[leaves:], right[leaves:], strict=True))
        check_entries(sum(a.size * b.size for a, b in inner), self._arithmetic, "a product")
        cores = []
        for rule, a, b in zip(self._rules, self._left, self._right, strict=False):
            values = (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
            cores.append(values if rule.combine is None else matmul(rule.combine, values))
        return [*cores, *(np.kron(a, b) for a, b in inner)]

    def backward(self, adjoints: list[Array]) -> list[list[Array]]:
        matmul = self._arithmetic.matmul
        by_left, by_right = [], []
        for place, (adjoint, a, b) in enumerate(zip(adjoints, self._left, self._right, strict=True)):
            if place < len(self._rules):
                rule = self._rules[place]
                values = adjoint if rule.combine is None else matmul(rule.combine.T, adjoint)
                values = values.reshape(*a.shape, -1)
                by_left.append(matmul(rule.left.T, (values * b[:, None, :]).sum(axis=2)))
                by_right.append(matmul(rule.right.T, (values * a[:, :, None]).sum(axis=1)))
            else:
                interleaved = adjoint.reshape(np.ravel([a.shape, b.shape], order="F"))
                order = [*range(0, 2 * a.ndim, 2), *range(1, 2 * a.ndim, 2)]
                matrix = interleaved.transpose(order).reshape(a.size, b.size)
                by_left.append(matmul(matrix, b.ravel()).reshape(a.shape))
                by_right.append(matmul(a.ravel(), matrix).reshape(b.shape))
        return [by_left, by_right]


class _TreePairing:
    def __init__(self, program: TreeProgram, form: PlannedForm) -> None:
        self._program, self._form = program, form
        self._contraction = Contraction(form.operator)
        self._transposed = self._contraction.with_matrices([stack.mT for stack in form.operator.matrices])

    def forward(self, bra: list[Array], ket: list[Array]) -> tuple[list[Scalar], int]:
        self._bra, self._ket = map(self._program.per_variable, (bra, ket))
        self._up, self._exponents = self._contraction.against(self._ket).upward(self._bra)
        return self._up[-1].ravel().tolist(), sum(self._exponents)

    def backward(self, seeds: Sequence[Scalar]) -> list[list[Array] | None]:
        form, contraction = self._form, self._contraction.against(self._ket)
        top = np.array(seeds, contraction.arithmetic.dtype).reshape(-1, 1, 1) * (1 + form.is_symmetric)
        up, down = self._up, contraction.downward(self._bra, self._up, self._exponents, top)
        by_bra = self._gradient(contraction, up, down) if form.bra.varies else None
        if form.is_symmetric or not form.ket.varies:
            return [by_bra, None]
        mirrored = ([message.mT for message in messages] for messages in (up, down))
        return [by_bra, self._gradient(self._transposed.against(self._bra), *mirrored)]

    def _gradient(self, contraction: Contraction, up: list[Array], down: list[Array]) -> list[Array]:
        nodes = self._program.nodes
        return [contraction.projected(node, contraction.environments(node, up, down[node])) for node in nodes]
