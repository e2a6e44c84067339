"""One time step of a tree tensor, as a local update: projector splitting, or Galerkin's method in imaginary time.

Both solve the equation exactly on one core at a time. Each split drops the directions that hold least of the
state and adds some along which H leads out of the rest, so that ranks follow the motion.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.errors import LimitError
from exacttensor.evolution.exponential import Exponential, Path
from exacttensor.evolution.frames import FrameOperators
from exacttensor.evolution.position import Errors
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.messages import MessagePass
from exacttensor.tensors.sweep import LocalUpdate, Split, Sweep

MAX_ENTRIES = 2_000_000
"""Of one core. A Krylov space holds some fifty such arrays."""

EXTRA = 4
"""An edge is offered this many new directions, or one for twice as many that it has."""


@dataclass
class Point:
    """The state exp(`growth`) · `cores` at a time, centred at the root, and what the step to it saw.

    `messages` are the upward ones of H, if they are known. For each variable, `densities` holds the mean reduced
    density over the step, and `weights` its largest diagonal.
    """

    time: Fraction
    cores: list[Array]
    growth: Scalar
    errors: Errors
    messages: list[Array] | None = None
    densities: dict[int, Array] = field(default_factory=dict)
    weights: dict[int, Array] = field(default_factory=dict)


class Integrator(LocalUpdate, ABC):
    """Steps under one operator, whose bases are orthonormal. The leaves in `whole` are never truncated."""

    imaginary: bool

    def __init__(self, contraction: Contraction, whole: Collection[int], max_rank: int | None) -> None:
        self.contraction, self.whole, self.max_rank = contraction, whole, max_rank
        self.tree, self.rng = contraction.tree, np.random.default_rng(0)
        self.arithmetic: Floating = contraction.arithmetic  # type: ignore[assignment]
        self.nodes = [node for node in range(len(self.tree)) if node not in whole]
        self._lone: Exponential | None = None
        self._passes = [contraction]
        self.is_exact = len(self.nodes) == 1
        """Whether a step of any length makes no error, as where one core holds the whole state."""

    def step(self, point: Point, time: Fraction, tolerance: float, watch: bool = True) -> Point:
        """Return the point at a later time, having dropped a norm of at most `tolerance`."""
        known: dict[MessagePass, list[Array]] = {self.contraction: point.messages} if point.messages else {}
        sweep = Sweep(self.tree, point.cores, self.arithmetic, self._passes, self.whole, known)
        self._next = Point(time, sweep.cores, point.growth, point.errors)
        self._dropped: list[float] = []
        self._inexact: list[float] = []
        self._is_watching, real = watch, self.arithmetic.real
        self._tolerance = max(tolerance / 2 / math.sqrt(len(self.nodes)), 4 * float(real.epsilon))
        self._advance(sweep, real.scalar(time - point.time))
        self._next.messages = sweep.up.get(self.contraction)
        return self._next

    @cached_property
    def _operators(self) -> FrameOperators:
        return FrameOperators(self.contraction)

    @abstractmethod
    def _advance(self, sweep: Sweep, duration: Scalar) -> None: ...

    def _end_pass(self) -> None:
        """Count the errors of truncations and exponentials, which within one pass are about orthogonal."""
        errors = self._next.errors
        rank, step = errors.rank + math.hypot(*self._dropped), errors.step + math.hypot(*self._inexact)
        self._next.errors, self._dropped, self._inexact = errors._replace(rank=rank, step=step), [], []

    def _path(self, exponential: Exponential, core: Array, duration: Scalar, sampled: bool = False) -> Path:
        path = exponential(core.ravel(), duration, self._tolerance / 4, sampled)
        self._inexact.append(path.error)
        return path._replace(rows=path.rows.reshape(-1, *core.shape))

    def _evolved(self, sweep: Sweep, duration: Scalar) -> Path:
        """Return the path of the centre's core under the operator in its frame, as rows of the core's shape."""
        core = sweep.core
        if core.size > MAX_ENTRIES:
            raise LimitError(f"a core needs {core.size:,} entries, past the limit of {MAX_ENTRIES:,}")
        order = self._operators.orders[sweep.centre]
        core, exponential = core.transpose(order), self._lone
        if exponential is None:
            operator = self._operators.at(sweep.centre, sweep.environments(self.contraction))
            exponential = Exponential(operator, core.size, self.arithmetic, self.imaginary)
            self._lone = exponential if self.is_exact else None
        path = self._path(exponential, core, duration, self._is_watching or self.imaginary)
        rows = path.rows.transpose(0, *(order.index(leg) + 1 for leg in range(core.ndim)))
        self._watch(sweep.centre, rows)
        return path._replace(rows=rows)

    def _watch(self, node: int, rows: Array) -> None:
        """Note the reduced densities of the variables whose bases are legs of this node."""
        point, rows = self._next, rows[-1:] if self.imaginary else rows
        for leg, leaf in enumerate(self.tree.children[node] or [node]) if self._is_watching else ():
            if (variable := self.tree.variable[leaf]) is not None and (leaf == node or leaf in self.whole):
                amplitudes = self.arithmetic.to_float(rows).swapaxes(1, leg + 1)
                amplitudes = amplitudes.reshape(*amplitudes.shape[:2], -1)
                densities = amplitudes @ amplitudes.conj().swapaxes(1, 2)
                earlier = 0 if self.imaginary else point.weights.get(variable, 0)
                point.weights[variable] = np.maximum(earlier, densities.diagonal(0, 1, 2).real.max(axis=0))
                point.densities[variable] = densities.sum(axis=0) / len(rows)

    def _split(self, sweep: Sweep, leg: int, states: Array) -> Split:
        """Return a frame that holds some states (states, legs…) at the centre, with directions to grow into.

        These are the leading ones, outside what is kept, among the images of the last state under H's channels.
        """
        arithmetic = self.arithmetic
        local = self.contraction.local(sweep.centre, sweep.environments(self.contraction), leg)
        block = states.transpose(0, *(axis + 1 for axis in local.wiring.order))
        count, *others, rank = block.shape
        matrices, channels = block.reshape(count, -1, rank), len(local.environments[-1])
        wanted = max(EXTRA, rank // (2 * EXTRA))
        width = min(rank, max(2, 2 * wanted // max(channels - 1, 1)))
        probes = np.zeros((channels, rank, channels, width))
        probes[range(channels), :, range(channels)] = self.rng.standard_normal((rank, width))
        coupling = probes[:, :, 1:].reshape(channels, rank, -1)  # channel 0 couples nothing across the edge
        images = local.apply(block[-1:], arithmetic.real.array(coupling)).reshape(matrices.shape[1], -1)

        # One tall factorisation leaves only small ones.
        span, triangle = arithmetic.qr(np.concatenate([*matrices, images], axis=1))
        vectors, values, _ = arithmetic.svd(triangle[: count * rank, : count * rank])
        tails = np.cumsum(arithmetic.real.to_float(values)[::-1] ** 2)[::-1]
        kept = min(max(1, int(np.count_nonzero(tails > self._tolerance**2))), self.max_rank or len(tails))
        self._dropped.append(math.sqrt(tails[kept]) if kept < len(tails) else 0.0)
        extra = min(wanted, max(kept, EXTRA), len(triangle) - kept, images.shape[1])
        rotation = arithmetic.eye(len(triangle))
        rotation[: len(vectors), : len(vectors)] = vectors
        if extra:
            images = triangle[:, count * rank :]
            sizes = (abs(arithmetic.to_float(images)) ** 2).reshape(len(images), -1, width).sum(axis=(0, 2))
            scales = arithmetic.real.array((np.where(sizes > 0, sizes, 1) ** -0.5).repeat(width))
            outside = arithmetic.matmul(arithmetic.adjoint(rotation[:, kept:]), images * scales)
            new = arithmetic.matmul(rotation[:, kept:], arithmetic.svd(outside)[0][:, :extra])
            rotation = np.concatenate([rotation[:, :kept], new], axis=1)
        isometry = arithmetic.matmul(span, rotation).reshape(*others, -1)
        weights = arithmetic.matmul(arithmetic.adjoint(rotation), triangle[:, :rank])
        message = local.message(isometry)
        return Split(isometry.transpose(local.wiring.inverse), weights, {self.contraction: message})


class ProjectorSplitting(Integrator):
    """i ∂u/∂t = Hu to second order, keeping norm and energy but for truncations.

    Each core goes forward in time and each edge backward, from the root outwards and then in the reverse order
    (Lubich, Oseledets and Vandereycken, SIAM J. Numer. Anal. 53, 2015).
    """

    imaginary = False

    def _advance(self, sweep: Sweep, duration: Scalar) -> None:
        self._half = duration / 2
        for outwards, nodes in ((True, self.nodes[::-1]), (False, self.nodes[1:])):
            self._outwards = outwards
            for node in sweep.visit(nodes, self):  # the two halves at the far end are taken as one
                sweep.core = self._evolved(sweep, duration if node == self.nodes[0] else self._half).rows[-1]
            self._end_pass()

    def split(self, sweep: Sweep, leg: int) -> Split:
        return self._split(sweep, leg, sweep.core[None])

    def on_edge(self, sweep: Sweep, edge: int, weights: Array) -> Array:
        if (edge != sweep.centre) != self._outwards:  # on the way back out of a branch, no time passes
            return weights
        matmul, (rows, columns) = self.arithmetic.matmul, weights.shape
        behind, ahead = sweep.up[self.contraction][edge], sweep.down[self.contraction][edge]
        behind, ahead = (ahead, behind) if self._outwards else (behind, ahead)
        left, right = behind.swapaxes(0, 1).reshape(-1, rows), ahead.swapaxes(1, 2).reshape(-1, columns)

        def apply(block: Array) -> Array:
            products = matmul(left, block.reshape(-1, rows, columns))
            return matmul(products.reshape(-1, len(right)), right).reshape(block.shape)

        exponential = Exponential(apply, weights.size, self.arithmetic, imaginary=False)
        return self._path(exponential, weights, -self._half).rows[-1]


class SeparateSteps(Integrator):
    """Either equation, exactly, if H is a sum of terms in one variable each: every leaf moves by its own term."""

    def __init__(self, contraction: Contraction, terms: Sequence[Exponential]) -> None:
        super().__init__(contraction, (), None)
        self.terms, self.imaginary, self.is_exact, self._passes = terms, terms[0].imaginary, True, []

    def _advance(self, sweep: Sweep, duration: Scalar) -> None:
        for leaf in sweep.visit(sorted(self.tree.leaf)):
            term = self.terms[self.tree.variable[leaf] or 0]
            rows, growth, _ = term(sweep.core.T, duration, self._tolerance, sampled=True)
            sweep.core, self._next.growth = rows[-1].T, self._next.growth + growth
            self._watch(leaf, rows.swapaxes(1, 2))
        sweep.move_to(self.tree.root)


class GalerkinStep(Integrator):
    """∂u/∂t = −Hu, where a step backward in time would blow up.

    The state stays as it is while the sweep gathers frames that hold each core's path over the whole step. It then
    moves once, at the root (Ceruti, Lubich and Sulz, SIAM J. Numer. Anal. 61, 2023).
    """

    imaginary = True

    def _advance(self, sweep: Sweep, duration: Scalar) -> None:
        self._duration = duration
        sweep.run(self)
        sweep.core, self._next.growth = self._last.rows[-1], self._next.growth + self._last.growth
        self._end_pass()

    def update(self, sweep: Sweep, leg: int | None) -> Array:
        self._last = self._evolved(sweep, self._duration)
        return sweep.core

    def split(self, sweep: Sweep, leg: int) -> Split:
        return self._split(sweep, leg, np.concatenate([sweep.core[None], self._last.rows]))
