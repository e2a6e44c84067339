"""An operator on one core in orthonormal frames, where about half of its factors are identities."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from exacttensor.arithmetic import Array, Scalar
from exacttensor.operators.tree_contraction import Contraction, Wiring


class _Group(NamedTuple):
    """Products of a wiring that agree on the outer legs, where they have the `channels`.

    Those that leave the last leg alone add up to the mixture `closed` of the inner leg's channels, if there are
    any. The others have the channels `inner` there, and the rows of `mixing` on the last leg.
    """

    channels: tuple[int, ...]
    closed: Array | None
    inner: Array
    mixing: Array


class FrameOperators:
    """The operator of each node, wired so that channel 0 of every leg is the identity, which is never applied.

    That holds already on the legs that lead down. On the last, the identity is put before the other channels.
    """

    def __init__(self, contraction: Contraction) -> None:
        self.arithmetic, tree = contraction.arithmetic, contraction.tree
        self.orders: dict[int, tuple[int, ...]] = {}
        self._groups: dict[int, list[_Group]] = {}
        # For each node, the channels whose message from above is a multiple of the identity, and the multiples.
        multiples: dict[int, dict[int, Scalar]] = {tree.root: {0: 0, 1: 1}}
        for node in reversed(range(len(tree))):
            entries, coefficients = contraction.entries(node)
            above = multiples[node]
            terms: dict[tuple[int, ...], Scalar] = defaultdict(int)
            for (*below, channel), coefficient in zip(entries.tolist(), coefficients, strict=True):
                if (multiple := above.get(channel, 1)) != 0:
                    terms[*below, 0 if channel in above else channel + 1] += coefficient * multiple
            for leg, child in enumerate(tree.children[node]):
                mixed = {term[leg] for term in terms if any(term[:leg] + term[leg + 1 :])}
                multiples[child] = {
                    term[leg]: value for term, value in terms.items() if term[leg] not in mixed
                }
            self._wire(
                node, terms or {(0,) * entries.shape[1]: 0}, entries.shape[1] - 1 - (node == tree.root)
            )

    def _wire(self, node: int, terms: dict[tuple[int, ...], Scalar], last: int) -> None:
        arithmetic = self.arithmetic
        wiring = Wiring.of(np.array(list(terms)), np.array(list(terms.values())), last, arithmetic)
        self.orders[node], self._groups[node] = wiring.order, []
        for channels, start, stop in wiring.groups:
            inner, mixing = wiring.products[start:stop, -1], wiring.mixing[start:stop]
            is_open, closed = arithmetic.sign(mixing[:, 1:]).any(axis=1), arithmetic.zeros(inner.max() + 1)
            closed[inner[~is_open]] = mixing[~is_open, 0]
            group = _Group(channels, None if is_open.all() else closed, inner[is_open], mixing[is_open])
            self._groups[node].append(group)

    def at(self, node: int, environments: Sequence[Array]) -> Callable[[Array], Array]:
        """Return a node's operator as a function of rows, each a core with its legs in `orders[node]`."""
        matmul, (*below, above) = self.arithmetic.matmul, environments
        legs = [*below, np.concatenate([self.arithmetic.eye(above.shape[-1])[None], above])]
        *outer, inner, last = (legs[leg] for leg in self.orders[node])
        shape = *_, size, rank = [legs[leg].shape[-1] for leg in self.orders[node]]
        inners, lasts = inner.reshape(len(inner), -1), last.swapaxes(1, 2).reshape(len(last), -1)
        parts = [
            (
                [
                    (outer[leg][c], (-1, shape[leg], prod(shape[leg + 1 :])))
                    for leg, c in enumerate(channels)
                    if c
                ],
                None if closed is None else matmul(closed, inners[: len(closed)]).reshape(size, size),
                inner[opened].swapaxes(0, 1).reshape(-1, size) if len(opened) else None,
                matmul(mixing, lasts[: mixing.shape[1]]).reshape(-1, rank) if len(opened) else None,
            )
            for channels, closed, opened, mixing in self._groups[node]
        ]

        def apply(rows: Array) -> Array:
            terms = []
            for factors, closed, stack, mixed in parts:
                part = rows
                for matrix, lengths in factors:
                    part = matmul(matrix, part.reshape(lengths))
                part = part.reshape(-1, size, rank)
                if closed is not None:
                    terms.append(matmul(closed, part).reshape(rows.shape))
                if stack is not None and mixed is not None:
                    terms.append(
                        matmul(matmul(stack, part).reshape(-1, len(mixed)), mixed).reshape(rows.shape)
                    )
            for term in terms[1:]:
                terms[0] += term
            return terms[0]

        return apply
