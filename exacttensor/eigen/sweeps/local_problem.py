"""Alternating minimisation of the lowest K Rayleigh quotients over a tree tensor.

The centre walks round the tree and carries the index of the K states. At each stop it solves the local
eigenproblem. On leaving it drops the directions of the edge that are worth least energy, and adds some
along which H leads out of the present subspace, so that ranks find their own size.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from exacttensor.adapt.convergence import Pass
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.arithmetic.digits.fixed_point import FixedPoint
from exacttensor.arithmetic.digits.qr import GUARD
from exacttensor.eigen.sweeps import mean_field_gauge as mean_field
from exacttensor.eigen.sweeps import preconditioners
from exacttensor.eigen.sweeps.davidson import Preconditioner, davidson
from exacttensor.errors import InputError, LimitError
from exacttensor.operators.tree_contraction import Contraction, NodeOperator
from exacttensor.tensors.cores.gauge import absorb, require_floating
from exacttensor.tensors.cores.modes import unfold
from exacttensor.tensors.sweep import LocalUpdate, Move, Split, Sweep

WHOLE_LEAF = 24
"""A leaf of at most this size keeps its whole basis. Its parent then optimises it, with no stop of its own."""

WHOLE_PAIR = 128
"""The same with only two variables, whose coefficients are one small matrix; twice that at N digits."""

MAX_ENTRIES = 20_000_000
"""Of one local problem, over all states."""

CARRIED = 3
"""The most times a fixed rank that an edge may hold while several states lie below it."""

STIFF = 1e4
"""The range of a local problem, in spacings, past which new directions are preconditioned."""


@dataclass(frozen=True)
class Effort:
    """What a sweep aims at. Energies are sums over the states and over the stops of one pass."""

    loss: float  # the energy that truncations may cost
    remainder: float  # the energy that local solves may leave
    outwards: bool = True  # whether to add directions on moves away from the root
    inwards: bool = True  # and towards it; if not, no rank ends above the limit
    explore: bool = False  # whether to look for lower states of another symmetry
    reduction: float = 1e-3


class Sweeper(LocalUpdate):
    """K orthonormal states that share all cores but the centre's, and the local eigenproblem that improves them.

    `exact` is in the working arithmetic and `rough` in float64, both in orthonormal bases. `cores` are
    orthogonal towards the root, whose last axis holds the states. `spacing` is a typical small energy gap.
    Use inside the context of the arithmetic.
    """

    def __init__(
        self,
        exact: Contraction,
        rough: Contraction,
        cores: Sequence[Array],
        max_rank: int | None,
        spacing: float,
        rng: np.random.Generator,
    ) -> None:
        self.arithmetic = require_floating(exact.arithmetic, "a sweep")
        arithmetic = self.work = _in_norm(self.arithmetic, rough, spacing)
        tree = self.tree = exact.tree
        self.max_rank, self.spacing, self.rng = max_rank or math.inf, spacing, rng
        self.rough = rough
        floats = [arithmetic.to_float(core) for core in cores]
        up = self.rough.upward(floats, rescale=False)[0]
        weights = mean_field.field_weights(self.rough, floats, up)

        gauges = [
            mean_field.eigenbasis(rough.operator.matrices[variable], weights[leaf], arithmetic)
            for variable, leaf in enumerate(tree.leaf)
        ]
        self.levels = [levels for levels, _ in gauges]
        self.frames = [frame for _, frame in gauges]
        matrices = tuple(
            arithmetic.in_frame(stack, frame)
            for stack, frame in zip(exact.operator.matrices, self.frames, strict=True)
        )
        self.contraction = exact.with_matrices(matrices)
        self.contraction.arithmetic = arithmetic
        typical = [arithmetic.to_float(stack[:, 0]) for stack in matrices]
        self.inside, self.outside = mean_field.strengths(self.rough, typical)

        self.whole = {leaf for leaf in tree.leaf if self._stays_whole(leaf)}
        gauged: list[Array] = []
        messages: list[Array] = []
        changes: dict[int, Array] = {}
        for node, (core, variable) in enumerate(zip(cores, tree.variable, strict=True)):
            factors = [changes.pop(child) for child in tree.children[node]]
            core = absorb(core, factors if variable is None else [self.frames[variable].T], arithmetic)
            if node == tree.root:
                core = np.moveaxis(core, -1, 0)[..., None]
            elif variable is not None and node in self.whole:
                changes[node], core = core, arithmetic.eye(len(core))
                messages.append(matrices[variable])
            else:
                rotation = mean_field.eigenbasis(up[node], weights[node], arithmetic)[1]
                changes[node], core = rotation.T, arithmetic.matmul(core, rotation)
                if arithmetic is FLOAT64:
                    messages.append(FLOAT64.in_frame(up[node], rotation))
                else:
                    environments = self.contraction.environments(node, messages, None)
                    messages.append(self.contraction.message(node, core.ndim - 1, core, environments))
            gauged.append(core)
        known = [*messages, None]
        self.engine = Sweep(
            tree, gauged, arithmetic, [self.contraction], self.whole, {self.contraction: known}
        )
        self.passes = _passes(self.engine.tour())
        self.values: Array = arithmetic.zeros(0)
        self._ranks = [0] * len(tree)
        self._growth = [core.shape[-1] for core in cores]
        self._amplitudes: dict[int, Array] = {}

    @property
    def block(self) -> Array:
        """The centre's core, with the states on its first axis."""
        return self.engine.core

    def _stays_whole(self, node: int) -> bool:
        variable = self.tree.variable[node]
        pair = WHOLE_PAIR * (1 if self.arithmetic is FLOAT64 else 2)
        largest = pair if self.tree.dimension == 2 else WHOLE_LEAF
        return (
            variable is not None
            and len(self.levels[variable]) <= min(largest, self.max_rank)
            and len(self.tree.children[self.tree.parent[node]]) == 2
        )

    def sweep(self, effort: Effort) -> list[Pass]:
        """Go once round the tree, from the root to the root, and report on each pass."""
        reports = []
        for moves in self.passes:
            self._report = Pass()
            self._effort = replace(
                effort, loss=effort.loss / len(moves), remainder=effort.remainder / len(moves)
            )
            self.engine.run(self, moves)
            reports.append(self._report)
        return reports

    def keep(self, count: int) -> None:
        """Drop all but the lowest `count` states."""
        self.engine.core, self.values = self.block[:count], self.values[:count]

    def state(self) -> list[Array]:
        """Return the cores in the original bases, with the states on the last axis of the root's."""
        cores = [*self.engine.cores[:-1], np.moveaxis(self.block[..., 0], 0, -1)]
        for frame, leaf in zip(self.frames, self.tree.leaf, strict=True):
            cores[leaf] = frame if leaf in self.whole else self.work.matmul(frame, cores[leaf])
        return cores

    def amplitudes(self, variable: int, states: int | None = None) -> Array:
        """Return float64 F (size, n) such that FFᵀ sums the lowest states' reduced densities in the basis."""
        rows = self._in_mean_field(variable, states)
        return self.arithmetic.to_float(self.work.matmul(self.frames[variable], rows))

    def excitation(self, variable: int) -> float:
        """Return the energy of the lowest state above the lowest level of a variable's mean field."""
        weights = (self.arithmetic.to_float(self._in_mean_field(variable, 1)) ** 2).sum(axis=1)
        return float(weights @ (self.levels[variable] - self.levels[variable][0]))

    def _in_mean_field(self, variable: int, states: int | None) -> Array:
        leaf = self.tree.leaf[variable]
        node = self.tree.parent[leaf] if leaf in self.whole else leaf
        axis = 1 + (self.tree.children[node].index(leaf) if leaf in self.whole else 0)
        return unfold(self._amplitudes[node][:states], axis).T

    def update(self, sweep: Sweep, leg: int | None) -> Array:
        """Return the lowest eigenvectors of the operator on the centre's core."""
        node, contraction, effort = sweep.centre, self.contraction, self._effort
        # The walk stops only once at the end of a branch, which would lag behind the rest.
        if self.whole.issuperset(self.tree.children[node]):
            effort = replace(effort, reduction=effort.reduction**2)
        environments = sweep.environments(contraction)
        local = contraction.local(node, environments, leg)
        self._leaving = local, diagonal = local, local.diagonal()
        block = self._solve(node, self._orthonormal(sweep.core), local, environments, diagonal, effort)
        self._amplitudes[node] = block
        return block

    def _orthonormal(self, block: Array) -> Array:
        """Return the states made orthonormal again, after a split has truncated them."""
        count = len(block)
        if block.size > MAX_ENTRIES:
            raise LimitError(f"a core needs {block.size} entries, past the limit of {MAX_ENTRIES}")
        rows = block.reshape(count, -1)
        if count == 1:
            return block * (1 / self.work.sqrt(self.work.matmul(rows[0], rows[0])))
        if rows.shape[1] < count:
            raise InputError(f"rank {self.max_rank} is too small to hold {count} states in these bases")
        return self.work.qr(rows.T)[0].T.reshape(block.shape)

    def _solve(
        self,
        node: int,
        block: Array,
        local: NodeOperator,
        environments: Sequence[Array],
        diagonal: Array,
        effort: Effort,
    ) -> Array:
        order, report = local.wiring.order, self._report
        block = block.transpose(0, *(leg + 1 for leg in order))
        shape = (-1, *block.shape[1:])

        def on_rows(operator: NodeOperator) -> Callable[[Array], Array]:
            return lambda rows: operator.apply(rows.reshape(shape)).reshape(len(rows), -1)

        precondition: Preconditioner = preconditioners.diagonal(diagonal.ravel(), self.spacing / 4)
        iterations = 80 // len(block) + 12
        if self.arithmetic is not FLOAT64:
            iterations = 3
            floats = list(map(self.arithmetic.to_float, environments))
            rough = NodeOperator(self.rough.wiring(node, order[-1]), floats, FLOAT64)
            precondition = preconditioners.conjugate_gradients(on_rows(rough), precondition)
        lowest = np.argsort(diagonal, axis=None)[: len(block)] if effort.explore else ()
        found = davidson(
            on_rows(local),
            block.reshape(len(block), -1),
            precondition,
            self.work,
            enough=effort.remainder,
            reduction=effort.reduction,
            iterations=iterations,
            guesses=(np.eye(1, diagonal.size, place)[0] for place in lowest),
        )
        self.values = found.values if self.work is self.arithmetic else self.arithmetic.array(found.values)
        report.gain += found.gain + found.remainder
        application = len(local.wiring.products) * diagonal.size * sum(shape[-2:])
        report.work += (found.applications + 2) * application
        report.least_work += (2 * len(block) + 2) * application
        return found.vectors.reshape(shape).transpose(0, *(leg + 1 for leg in local.wiring.inverse))

    def _offer(self, edge: int, rank: int, limit: float) -> int:
        """Return how many directions to add to an edge: more while it keeps those that it is offered."""
        few, many = max(3, rank // 8), max(6, rank if rank < 12 else rank // 2)
        return int(max(few, min(many, 3 * self._growth[edge] + 3, limit + few - rank)))

    def split(self, sweep: Sweep, leg: int) -> Split:
        """Drop the directions of the edge that are worth least energy, and add some along which H leads out."""
        arithmetic, effort, report = self.work, self._effort, self._report
        (local, diagonal), edge = self._leaving, sweep.edge(leg)
        if edge == sweep.centre:
            limit, strength = self.max_rank, self.outside[edge] if effort.inwards else None
        else:  # K states need up to K times the rank, which the way back cuts to the limit again
            limit = self.max_rank * min(len(self.block), CARRIED)
            strength = self.inside[edge] if effort.outwards else None
        matmul, to_float = arithmetic.matmul, arithmetic.to_float
        block = self.block.transpose(0, *(leg + 1 for leg in local.wiring.order))
        count, *others, rank = block.shape
        block = block.reshape(-1).reshape(block.shape)  # one contiguous copy serves every product
        rows, columns = math.prod(others), count * rank
        parts = [*block.reshape(count, rows, rank)]
        extra = 0 if strength is None else self._offer(edge, rank, limit)
        if strength is not None:
            probes = self.rng.standard_normal((len(strength), rank, -(-extra // count)))
            probes *= strength[:, None, None]
            parts += [*local.apply(block, arithmetic.array(probes)).reshape(count, rows, -1)]
        orthonormal, triangle = arithmetic.qr(np.concatenate(parts, axis=1))
        spanned = min(rows, columns)
        left, singular, right = arithmetic.svd(triangle[:spanned, :columns])
        directions = matmul(orthonormal[:, :spanned], left)

        # Dropping a direction costs its weight times its energy above the state, which the diagonal estimates.
        excess = np.abs(diagonal.reshape(rows, rank) - float(self.values[0]))
        far = (to_float(right) ** 2).reshape(spanned, count, rank).sum(axis=1)
        costs = to_float(singular) ** 2 * ((to_float(directions) ** 2).T @ excess * far).sum(axis=1)
        tails = [*np.cumsum(costs[::-1])[::-1].tolist(), 0.0]
        needed = next(kept for kept in range(min(count, spanned), spanned + 1) if tails[kept] <= effort.loss)
        kept = int(min(needed, limit))
        report.loss += tails[kept]
        report.capped += tails[kept] - tails[needed]
        self._growth[edge], self._ranks[edge] = kept - self._ranks[edge], kept
        extra = min(extra, self._offer(edge, kept, limit))

        basis = directions[:, :kept]
        if extra and kept < rows:
            known = np.concatenate([left[:, :kept], arithmetic.zeros((len(triangle) - spanned, kept))])
            both = np.concatenate([known, triangle[:, columns : columns + extra]], axis=1)
            basis = np.concatenate([basis, matmul(orthonormal, arithmetic.qr(both)[0][:, kept:])], axis=1)
            heights = excess.min(axis=1, keepdims=True) / self.spacing
            if heights.max() > STIFF:  # H leads mostly to the highest modes, which would find no use
                damped = basis[:, kept:] * arithmetic.array(1 / (1 + heights))
                basis = arithmetic.qr(np.concatenate([basis[:, :kept], damped], axis=1))[0]
        message = local.message(basis.reshape(*others, -1))
        weights = matmul(basis.T, block.reshape(count, rows, rank))
        floats = to_float(weights).reshape(-1, rank)
        means = to_float(local.environments[-1]).reshape(len(message), -1) @ (floats.T @ floats).ravel()
        rotation = mean_field.eigenbasis(to_float(message), means, arithmetic, edge != sweep.centre)[1]
        core = matmul(basis, rotation).reshape(*others, -1).transpose(local.wiring.inverse)
        return Split(
            core, matmul(rotation.T, weights), {self.contraction: arithmetic.in_frame(message, rotation)}
        )


def _in_norm(arithmetic: Floating, rough: Contraction, spacing: float) -> Floating:
    """Return fixed point for the sweeps at N digits, with as many more as a node's largest product loses.

    Fixed point is accurate beside the largest channel of each message. Too stiff an operator stays in flint.
    """
    if arithmetic.digits is None or not (arithmetic.has_limbs and rough.tree.joints):
        return arithmetic
    tree, operator = rough.tree, rough.operator
    norms = [np.abs(stack).max(axis=(1, 2))[:, None] for stack in operator.matrices]
    inside, outside = ([max(one.max(), 1) for one in sizes] for sizes in mean_field.strengths(rough, norms))
    lost = max(
        np.log10(
            [*map(inside.__getitem__, children), np.abs(operator.transfers[node].coefficients).max()]
        ).sum()
        + math.log10(outside[node] / spacing)
        for node, children in tree.joints
    )
    work = FixedPoint(arithmetic.digits + max(math.ceil(lost) - GUARD, 0))
    return work if work.has_limbs and lost < arithmetic.digits else arithmetic


def _passes(tour: list[Move]) -> list[list[Move]]:
    """Cut a tour into passes that each stop at every node: two if the nodes form a path, otherwise one."""
    turn = len(tour) // 2
    is_path = turn > 0 and all(neighbour is not None and neighbour < node for node, neighbour in tour[:turn])
    return [tour[:turn], tour[turn:]] if is_path else [tour]
