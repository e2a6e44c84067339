"""One time step of a tree tensor, as a local update: projector splitting, or Galerkin's method in imaginary time.

Both solve the equation exactly on one core at a time. Each split drops the directions that hold least of the
state and adds some along which H leads out of the rest, so that ranks follow the motion.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.errors import LimitError
from exacttensor.evolution.exponential import Exponential, Path
from exacttensor.operators.tree_contraction import Contraction, NodeOperator
from exacttensor.tensors.sweep import LocalUpdate, Split, Sweep

MAX_ENTRIES = 2_000_000
"""Of one core. A Krylov space holds some fifty such arrays."""

EXTRA = 4
"""An edge is offered this many new directions, or one for twice as many that it has."""

FAINTEST = 0.1
"""Every channel of H counts as at least this share of the strongest, since its mean may vanish by symmetry."""


@dataclass
class Stepped:
    """The cores after a step, centred at the root, and what the step saw.

    The state is exp(`growth`) times the cores. `dropped` sums the norms that truncations took away. For each
    variable, `densities` holds the mean reduced density over the step, and `weights` its largest diagonal.
    """

    cores: list[Array]
    growth: Scalar = 0
    dropped: float = 0.0
    densities: dict[int, Array] = field(default_factory=dict)
    weights: dict[int, Array] = field(default_factory=dict)


class Integrator(LocalUpdate, ABC):
    """Steps under one operator, whose bases are orthonormal. The leaves in `whole` are never truncated."""

    imaginary: bool

    def __init__(
        self,
        contraction: Contraction,
        whole: Collection[int],
        arithmetic: Floating,
        max_rank: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.contraction, self.whole, self.arithmetic = contraction, whole, arithmetic
        self.tree, self.max_rank, self.rng = contraction.tree, max_rank, rng
        self.nodes = [node for node in range(len(self.tree)) if node not in whole]
        self._lone: Exponential | None = None
        self._offered: dict[int, int] = {}
        self._passes = [contraction]
        self.is_exact = len(self.nodes) == 1
        """Whether a step of any length makes no error, as where one core holds the whole state."""

    def step(self, cores: Sequence[Array], duration: Fraction, tolerance: float) -> Stepped:
        """Return a normalised state after `duration`, having dropped a norm of at most `tolerance`."""
        sweep = Sweep(self.tree, cores, self.arithmetic, self._passes, self.whole)
        self._result, self._squares = Stepped([]), 0.0
        self._tolerance = max(
            tolerance / 2 / math.sqrt(len(self.nodes)), 4 * float(self.arithmetic.real.epsilon)
        )
        self._advance(sweep, duration)
        self._result.cores = sweep.cores
        return self._result

    @abstractmethod
    def _advance(self, sweep: Sweep, duration: Fraction) -> None: ...

    def _end_pass(self) -> None:
        """The truncations of one pass are orthogonal to each other, but not to those of another."""
        self._result.dropped += math.sqrt(self._squares)
        self._squares = 0.0

    def _evolved(self, sweep: Sweep, core: Array, duration: Fraction) -> Path:
        """Return the path of the centre's core under the operator in its frame, as rows of the core's shape."""
        if core.size > MAX_ENTRIES:
            raise LimitError(f"a core needs {core.size:,} entries, past the limit of {MAX_ENTRIES:,}")
        last = (
            core.ndim - 1 - (core.shape[-1] == 1)
        )  # a last leg of length 1 would leave only vectors to multiply
        local = self.contraction.local(sweep.centre, sweep.environments(self.contraction), last)
        order, inverse = local.wiring.order, local.wiring.inverse
        shape = [core.shape[leg] for leg in order]
        exponential = self._lone or Exponential(
            lambda rows: local.apply(rows.reshape(-1, *shape)).reshape(len(rows), -1),
            core.size,
            self.arithmetic,
            self.imaginary,
        )
        self._lone = exponential if self.is_exact else None
        rows, growth = exponential(core.transpose(order).ravel(), duration, self._tolerance / 4, sampled=True)
        rows = rows.reshape(-1, *shape).transpose(0, *(leg + 1 for leg in inverse))
        self._watch(sweep.centre, rows)
        return Path(rows, growth)

    def _watch(self, node: int, rows: Array) -> None:
        """Note the reduced densities of the variables whose bases are legs of this node."""
        floats, result = self.arithmetic.to_float(rows := rows[-1:] if self.imaginary else rows), self._result
        for leg, leaf in enumerate(self.tree.children[node] or [node]):
            if (variable := self.tree.variable[leaf]) is not None and (leaf == node or leaf in self.whole):
                amplitudes = np.moveaxis(floats, leg + 1, 1).reshape(len(rows), rows.shape[leg + 1], -1)
                weights = (np.abs(amplitudes) ** 2).sum(axis=2).max(axis=0)
                earlier = 0 if self.imaginary else result.weights.get(variable, 0)
                result.weights[variable] = np.maximum(earlier, weights)
                columns = amplitudes.swapaxes(0, 1).reshape(len(weights), -1)
                result.densities[variable] = columns @ columns.conj().T / len(rows)

    def _split(self, sweep: Sweep, leg: int, states: Array) -> Split:
        """Return a frame that holds some states (states, legs…) at the centre, with directions to grow into."""
        arithmetic, edge = self.arithmetic, sweep.edge(leg)
        local = self.contraction.local(sweep.centre, sweep.environments(self.contraction), leg)
        block = states.transpose(0, *(axis + 1 for axis in local.wiring.order))
        count, *others, rank = block.shape
        matrices = block.reshape(count, -1, rank)
        vectors, values, _ = arithmetic.svd(np.concatenate(matrices, axis=1))
        tails = np.cumsum(arithmetic.real.to_float(values)[::-1] ** 2)[::-1]
        kept = min(max(1, int((tails > self._tolerance**2).sum())), self.max_rank or len(tails))
        self._squares += float(tails[kept]) if kept < len(tails) else 0.0
        # An edge that has kept all that it was offered is offered more.
        wanted = max(EXTRA, kept // (2 * EXTRA), 2 * self._offered.get(edge, 0) * (kept == len(tails)))
        extra = self._offered[edge] = min(wanted, max(kept, EXTRA), len(vectors) - kept)
        frame = vectors[:, :kept]
        if extra:
            new = self._directions(local, block[-1:], frame, extra)
            frame = arithmetic.qr(np.concatenate([frame, new], axis=1))[0]
        isometry = frame.reshape(*others, -1)
        weights = arithmetic.matmul(arithmetic.adjoint(frame), matrices[0])
        return Split(
            isometry.transpose(local.wiring.inverse), weights, {self.contraction: local.message(isometry)}
        )

    def _directions(self, local: NodeOperator, block: Array, frame: Array, count: int) -> Array:
        """Return about the leading directions outside `frame` to which the channels of H take the state."""
        arithmetic, partners = self.arithmetic, local.environments[-1]
        channels, rank = len(partners), block.shape[-1]
        width = min(rank, max(2, 2 * count // (channels - 1)))
        probes = np.einsum("cd,rk->crdk", np.eye(channels), self.rng.standard_normal((rank, width)))
        images = local.apply(block, arithmetic.real.array(probes.reshape(channels, rank, -1)))
        images = images.reshape(len(frame), -1)
        sizes = np.linalg.norm(arithmetic.to_float(images).reshape(len(frame), channels, width), axis=(0, 2))
        floats = arithmetic.to_float(partners)
        spreads = floats - floats.trace(0, 1, 2)[:, None, None] * np.eye(rank) / rank
        strengths = sizes * np.linalg.norm(spreads, axis=(1, 2))
        scales = np.maximum(strengths, FAINTEST * (strengths[1:].max() or 1)) / np.where(sizes > 0, sizes, 1)
        outside = images - arithmetic.matmul(frame, arithmetic.matmul(arithmetic.adjoint(frame), images))
        outside = arithmetic.settle(outside * arithmetic.real.array(scales.repeat(width)))
        return arithmetic.svd(outside)[0][:, :count]


class ProjectorSplitting(Integrator):
    """i ∂u/∂t = Hu to second order, keeping norm and energy but for truncations.

    Each core goes forward in time and each edge backward, from the root outwards and then in the reverse order
    (Lubich, Oseledets and Vandereycken, SIAM J. Numer. Anal. 53, 2015).
    """

    imaginary = False

    def _advance(self, sweep: Sweep, duration: Fraction) -> None:
        self._half = duration / 2
        inwards = self.nodes[1:]  # the two halves at the far end are taken as one
        for outwards, nodes in ((True, self.nodes[::-1]), (False, inwards)):
            self._outwards = outwards
            for node in sweep.visit(nodes, self):
                sweep.core = self._evolved(
                    sweep, sweep.core, self._half * (1 + (node == self.nodes[0]))
                ).rows[-1]
            self._end_pass()

    def split(self, sweep: Sweep, leg: int) -> Split:
        return self._split(sweep, leg, sweep.core[None])

    def on_edge(self, sweep: Sweep, edge: int, weights: Array) -> Array:
        if (edge != sweep.centre) != self._outwards:  # on the way back out of a branch, no time passes
            return weights
        arithmetic, (rows, columns) = self.arithmetic, weights.shape
        behind, ahead = sweep.up[self.contraction][edge], sweep.down[self.contraction][edge]
        behind, ahead = (ahead, behind) if self._outwards else (behind, ahead)
        left = behind.swapaxes(0, 1).reshape(-1, rows)
        right = ahead.swapaxes(1, 2).reshape(-1, columns)

        def apply(block: Array) -> Array:
            products = arithmetic.matmul(left, block.reshape(-1, rows, columns))
            return arithmetic.matmul(products.reshape(len(block) * rows, -1), right).reshape(len(block), -1)

        exponential = Exponential(apply, weights.size, arithmetic, imaginary=False)
        return exponential(weights.ravel(), -self._half, self._tolerance / 4).rows[-1].reshape(rows, columns)


class SeparateSteps(Integrator):
    """Either equation, exactly, if H is a sum of terms in one variable each: every leaf moves by its own term."""

    def __init__(self, contraction: Contraction, terms: Sequence[Exponential]) -> None:
        super().__init__(contraction, (), terms[0].arithmetic, None, np.random.default_rng(0))
        self.terms, self.imaginary, self.is_exact, self._passes = terms, terms[0].imaginary, True, []

    def _advance(self, sweep: Sweep, duration: Fraction) -> None:
        for leaf in sweep.visit(sorted(self.tree.leaf)):
            term = self.terms[self.tree.variable[leaf] or 0]
            rows, growth = term(sweep.core.T, duration, self._tolerance, sampled=True)
            sweep.core, self._result.growth = rows[-1].T, self._result.growth + growth
            self._watch(leaf, rows.swapaxes(1, 2))
        sweep.move_to(self.tree.root)


class GalerkinStep(Integrator):
    """∂u/∂t = −Hu, where a step backward in time would blow up.

    The state stays as it is while the sweep gathers frames that hold each core's path over the whole step. It then
    moves once, at the root (Ceruti, Lubich and Sulz, SIAM J. Numer. Anal. 61, 2023).
    """

    imaginary = True

    def _advance(self, sweep: Sweep, duration: Fraction) -> None:
        self._duration = duration
        sweep.run(self)
        sweep.core, self._result.growth = self._path.rows[-1], self._path.growth
        self._end_pass()

    def update(self, sweep: Sweep, leg: int | None) -> Array:
        self._path = self._evolved(sweep, sweep.core, self._duration)
        return sweep.core

    def split(self, sweep: Sweep, leg: int) -> Split:
        return self._split(sweep, leg, np.concatenate([sweep.core[None], self._path.rows]))
