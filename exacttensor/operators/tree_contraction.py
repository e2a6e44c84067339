"""A tree operator between a tree tensor and itself, contracted edge by edge in any arithmetic.

A *message* along an edge has shape (channels, rank, rank): each channel's operator on one side of the edge,
between the functions that the cores on that side span. The *legs* of a node are the axes of its core. The
*environment* of a leg is the message that arrives along it; at a leaf's first leg it is the 1-D matrices.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from exacttensor.arithmetic import Arithmetic, Array
from exacttensor.operators.discrete import DiscreteOperator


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
            inner[:, wiring.products[start:stop, -1]].reshape(-1, len(inner))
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
                leading *= shape[leg + 1]
            part = matmul(stack, part.reshape(leading, *shape[-2:]))
            yield start, stop, part.reshape(leading * shape[-2], -1)

    def mixed(self, matrices: Array) -> Array:
        """Return the mixture of `matrices` (channels, r, n) for each product, stacked: (products · r, n)."""
        mixtures = self.arithmetic.matmul(self.wiring.mixing, matrices.reshape(len(matrices), -1))
        return mixtures.reshape(-1, matrices.shape[-1])

    def apply(self, block: Array, last: Array | None = None) -> Array:
        """Return the operator applied to `block`; `last` (channels, r, n) replaces the last environment."""
        if last is None and self._mixed is None:
            self._mixed = self.mixed(self.environments[-1])
        mixed: Any = self._mixed if last is None else self.mixed(last)
        rank = block.shape[-1]
        total: Any = None
        for start, stop, part in self._products(block):
            term = self.arithmetic.matmul(part, mixed[start * rank : stop * rank])
            total = term if total is None else np.add(total, term, out=total)
        return total.reshape(*block.shape[:-1], -1)

    def message(self, core: Array) -> Array:
        """Return the message that leaves along the last leg, for a core with legs in the wiring's order."""
        matmul = self.arithmetic.matmul
        rank = core.shape[-1]
        bra = core.reshape(-1, rank).T
        overlaps = np.concatenate([matmul(bra, part) for _, _, part in self._products(core[None])], axis=1)
        overlaps = overlaps.reshape(rank, -1, rank).transpose(1, 0, 2).reshape(-1, rank * rank)
        return matmul(self.wiring.mixing.T, overlaps).reshape(-1, rank, rank)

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


class Contraction:
    """The messages of one operator. Call the methods inside the context of its arithmetic.

    `up[node]` goes from a node to its parent, and `down[node]` from the parent to the node.
    """

    def __init__(self, operator: DiscreteOperator) -> None:
        self.operator, self.tree, self.arithmetic = operator, operator.tree, operator.arithmetic
        self._wirings: dict[tuple[int, int], Wiring] = {}
        self._shared: dict[Any, Wiring] = {}

    def with_matrices(self, matrices: Sequence[Array]) -> "Contraction":
        """Return the contraction of the same operator in other bases; it shares the wirings of this one."""
        other = copy(self)
        other.operator = replace(self.operator, matrices=tuple(matrices))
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

    def environments(self, node: int, up: Sequence[Array], above: Any) -> list[Array]:
        """Return the environment of each leg of a node; `above` is the message from its parent."""
        variable = self.tree.variable[node]
        if variable is not None:
            return [self.operator.matrices[variable], above]
        return [*(up[child] for child in self.tree.children[node]), above]

    def message(self, node: int, leg: int, core: Array, environments: Sequence[Array]) -> Array:
        """Return the message that leaves a node along `leg`."""
        wiring = self.wiring(node, leg)
        return NodeOperator(wiring, environments, self.arithmetic).message(core.transpose(wiring.order))

    def upward(self, cores: Sequence[Array], rescale: bool = True) -> tuple[list[Array], list[int]]:
        """Return every upward message, and the power of two taken out of it at its node.

        The root's message is the pencil (⟨uᵢ, uⱼ⟩, ⟨uᵢ, Huⱼ⟩) over 2 to the sum of those powers.
        """
        up: list[Array] = []
        exponents = [0] * len(cores)
        for node, core in enumerate(cores):
            message = self.message(node, core.ndim - 1, core, self.environments(node, up, None))
            if rescale:
                exponents[node] = int(self.arithmetic.split(message[0])[1])
                message = self.arithmetic.ldexp(message, -exponents[node])
            up.append(message)
        return up, exponents

    def downward(
        self, cores: Sequence[Array], up: Sequence[Array], exponents: Sequence[int], top: Array
    ) -> list[Array]:
        """Return the derivative of Σ top · (the root's message) by each node's message before rescaling."""
        down = [top] * len(cores)
        for node in reversed(range(len(cores))):
            if exponents[node]:
                down[node] = self.arithmetic.ldexp(down[node], -exponents[node])
            environments = self.environments(node, up, down[node])
            for leg, child in enumerate(self.tree.children[node]):
                down[child] = self.message(node, leg, cores[node], environments)
        return down

    def gradient(self, node: int, core: Array, up: Sequence[Array], down: Sequence[Array]) -> Array:
        """Return the derivative by one core of the sum that `downward` differentiated."""
        wiring = self.wiring(node, core.ndim - 1)
        local = NodeOperator(wiring, self.environments(node, up, down[node]), self.arithmetic)
        image = local.apply(core.transpose(wiring.order)[None])[0]
        return 2 * image.transpose(np.argsort(wiring.order))
