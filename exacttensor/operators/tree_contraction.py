"""The message pass for ⟨bra, A ket⟩ with a tree operator A, which need not be symmetric.

A message has the shape (channels, bra's rank, ket's rank): each channel's operator on one side of an edge,
between the functions that the cores on that side span. A variable's own environment is its 1-D matrices.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.operators.discrete import DiscreteOperator
from exacttensor.tensors.cores.modes import is_identity
from exacttensor.tensors.messages import MessagePass


@dataclass(frozen=True, eq=False)
class Wiring:
    """A node's operator as Σₚ (one channel on each leg but the last) ⊗ (a mixture of the last leg's).

    `order` lists the legs as they are contracted, `products[p]` the channels on all but the last, and
    `mixing` (products, channels) the mixtures. A group is a run of products that differ in one leg only.
    """

    order: tuple[int, ...]
    products: Array
    groups: tuple[tuple[tuple[int, ...], int, int], ...]
    mixing: Array

    @classmethod
    def of(cls, entries: Array, coefficients: Array, last: int, arithmetic: Arithmetic) -> "Wiring":
        """Return the wiring of `entries` (n, legs), whose rows are distinct choices of channels."""
        counts = (entries.max(axis=0) + 1).tolist()
        others = sorted((leg for leg in range(len(counts)) if leg != last), key=counts.__getitem__)
        rows = list(map(tuple, entries[:, others].tolist()))
        places = {row: place for place, row in enumerate(sorted(set(rows)))}
        mixing = arithmetic.zeros((len(places), counts[last]))
        mixing[[places[row] for row in rows], entries[:, last]] = coefficients
        runs = [(prefix, list(run)) for prefix, run in groupby(places, key=lambda row: row[:-1])]
        groups = tuple((prefix, places[run[0]], places[run[-1]] + 1) for prefix, run in runs)
        return cls((*others, last), np.array(list(places)), groups, mixing)

    @cached_property
    def inverse(self) -> tuple[int, ...]:
        """The transposition that takes legs in `order` back to the node's own order."""
        return tuple(np.argsort(self.order).tolist())


class NodeOperator:
    """The operator that the environments induce on one core.

    It acts on blocks (states, legs in the order of the wiring). With P products, N entries and ranks r,
    one application costs O(P N r), in three matrix products for each group.
    """

    def __init__(self, wiring: Wiring, environments: Sequence[Array], arithmetic: Arithmetic) -> None:
        self.wiring, self.arithmetic = wiring, arithmetic
        self.environments = [environments[leg] for leg in wiring.order]
        inner = self.environments[-2].transpose(1, 0, 2)
        self._stacks = [
            inner[:, wiring.products[start:stop, -1]].reshape(-1, inner.shape[-1])
            for _, start, stop in wiring.groups
        ]
        self._mixed: Array | None = None

    def _products(self, block: Array) -> Iterator[tuple[int, int, Array]]:
        """Yield each group's range, and its products applied to `block`: (rows, products · last leg)."""
        matmul = self.arithmetic.matmul
        shape = block.shape
        for (prefix, start, stop), stack in zip(self.wiring.groups, self._stacks, strict=True):
            part, leading = block, shape[0]
            for leg, channel in enumerate(prefix):
                part = matmul(self.environments[leg][channel], part.reshape(leading, shape[leg + 1], -1))
                leading *= part.shape[1]
            part = matmul(stack, part.reshape(leading, *shape[-2:]))
            yield start, stop, part.reshape(-1, (stop - start) * shape[-1])

    def mixed(self, matrices: Array) -> Array:
        """Return the mixture of `matrices` (channels, r, n) for each product, stacked: (products · r, n)."""
        mixtures = self.arithmetic.matmul(self.wiring.mixing, matrices.reshape(len(matrices), -1))
        return mixtures.reshape(-1, matrices.shape[-1])

    def apply(self, block: Array, last: Array | None = None) -> Array:
        """Return the operator applied to `block`; `last` (channels, r, n) stands for the last environmentᵀ."""
        if last is None and self._mixed is None:
            self._mixed = self.mixed(self.environments[-1].swapaxes(1, 2))
        mixed: Any = self._mixed if last is None else self.mixed(last)
        rank = block.shape[-1]
        total: Any = None
        for start, stop, part in self._products(block):
            term = self.arithmetic.matmul(part, mixed[start * rank : stop * rank])
            if total is None:
                total = term
            elif total.dtype == object:  # either may be in limbs
                total = total + term
            else:
                total += term
        return total.reshape(len(block), *(one.shape[1] for one in self.environments[:-1]), -1)

    def on_core(self, core: Array) -> Array:
        """Return the operator applied to one core, with the legs of both in the node's own order."""
        return self.apply(core.transpose(self.wiring.order)[None])[0].transpose(self.wiring.inverse)

    def message(self, bra: Array, ket: Array | None = None) -> Array:
        """Return the message that leaves along the last leg, for cores with legs in the wiring's order."""
        matmul = self.arithmetic.matmul
        ket = bra if ket is None else ket
        ranks = bra.shape[-1], ket.shape[-1]
        rows = self.arithmetic.adjoint(bra.reshape(-1, ranks[0]))
        overlaps = np.concatenate([matmul(rows, part) for _, _, part in self._products(ket[None])], axis=1)
        overlaps = overlaps.reshape(ranks[0], -1, ranks[1]).transpose(1, 0, 2).reshape(-1, prod(ranks))
        return matmul(self.wiring.mixing.T, overlaps).reshape(-1, *ranks)

    def diagonal(self) -> Array:
        """Return the operator's diagonal in float64, with the legs in the order of the wiring."""
        to_float = self.arithmetic.to_float
        *diagonals, last = (to_float(environment.diagonal(0, 1, 2)) for environment in self.environments)
        factors = [diagonal[self.wiring.products[:, leg]] for leg, diagonal in enumerate(diagonals)]
        leading = factors[0]
        for factor in factors[1:]:
            leading = (leading[:, :, None] * factor[:, None, :]).reshape(len(factor), -1)
        whole = leading.T @ (to_float(self.wiring.mixing) @ last)
        return whole.reshape([len(environment[0]) for environment in self.environments])


class Contraction(MessagePass):
    """⟨bra, A ket⟩ for one operator. The bra is its own ket, unless `against` has given one.

    The root's message is the pencil (⟨uᵢ, vⱼ⟩, ⟨uᵢ, Avⱼ⟩) over the outputs uᵢ of the bra and vⱼ of the ket.
    """

    def __init__(self, operator: DiscreteOperator) -> None:
        self.operator, self.tree, self.arithmetic = operator, operator.tree, operator.arithmetic
        self.ket: Sequence[Array] | None = None
        self._wirings: dict[tuple[int, int], Wiring] = {}
        self._shared: dict[Any, Wiring] = {}

    def with_matrices(self, matrices: Sequence[Array]) -> "Contraction":
        """Return the contraction of the same operator in other bases; it shares the wirings of this one."""
        other = copy(self)
        other.operator = replace(self.operator, matrices=tuple(matrices))
        return other

    def against(self, ket: Sequence[Array]) -> "Contraction":
        """Return the contraction with these cores as the ket; it shares the wirings of this one."""
        other = copy(self)
        other.ket = ket
        return other

    def entries(self, node: int) -> tuple[Array, Array]:
        """Return the channels on each leg (n, legs) and the coefficients (n,) of a node's n summands."""
        if self.tree.children[node]:
            transfers = self.operator.transfers[node]
            return np.column_stack([transfers.children, transfers.channels]), transfers.coefficients
        bond = self.operator.bond[node]
        return np.arange(bond).repeat(2).reshape(bond, 2), self.arithmetic.ones(bond)

    def wiring(self, node: int, last: int) -> Wiring:
        """Return the wiring of a node with the leg `last` (not negative) mixed."""
        if (node, last) not in self._wirings:
            entries, coefficients = self.entries(node)
            key = (last, entries.shape, entries.tobytes(), coefficients.tobytes())
            if key not in self._shared:
                self._shared[key] = Wiring.of(entries, coefficients, last, self.arithmetic)
            self._wirings[node, last] = self._shared[key]
        return self._wirings[node, last]

    def leaf(self, variable: int) -> Array:
        return self.operator.matrices[variable]

    def top(self) -> Array:
        return self.arithmetic.array([[[0]], [[1]]])

    def exponent(self, message: Array) -> int:
        # The overlap of two different tensors may vanish, so it sets no scale.
        return super().exponent(message[0] if self.ket is None else message)

    def local(self, node: int, environments: Sequence[Array], last: int | None = None) -> NodeOperator:
        """Return the operator on a node's core, with the leg `last` mixed: by default the parent's."""
        wiring = self.wiring(node, len(environments) - 1 if last is None else last)
        return NodeOperator(wiring, environments, self.arithmetic)

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Array]) -> Array:
        ket = core if self.ket is None else self.ket[node]
        if (
            core.dtype == object
            and ket is core
            and leg
            and not self.tree.children[node]
            and is_identity(core)
        ):
            return environments[0]  # a leaf that is kept whole
        local = self.local(node, environments, leg)
        return local.message(core.transpose(local.wiring.order), ket.transpose(local.wiring.order))

    def projected(self, node: int, environments: Sequence[Array], core: Any = None) -> Array:
        """Return A ket in the bra's frame at a node. The bra's `core` is read only if it is its own ket."""
        return self.local(node, environments).on_core(core if self.ket is None else self.ket[node])

    def gradient(self, node: int, core: Array, up: Sequence[Array], down: Sequence[Array]) -> Array:
        """Return the derivative by one core of the sum that `downward` differentiated, for a symmetric A."""
        return 2 * self.projected(node, self.environments(node, up, down[node]), core)
