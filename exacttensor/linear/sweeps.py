"""Hu = f by alternating sweeps: conjugate gradients for one core, and ranks that follow the residual.

Every message is kept in the gauge that diagonalises the mean-field operator on its side of the edge. The diagonal
of a local operator is then its preconditioner, and is exact if H is separable.
"""

import math
from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from flint import arb

from exacttensor.adapt.budget import Contribution
from exacttensor.adapt.convergence import Pass, iteration_error
from exacttensor.adapt.loop import Estimate
from exacttensor.arithmetic import Array, Floating
from exacttensor.arithmetic.interface import once_each
from exacttensor.bases.basis import Basis
from exacttensor.errors import LimitError
from exacttensor.functions.tree import TreeFunction
from exacttensor.linear.galerkin import Galerkin, eigenframe
from exacttensor.operators.discrete import discretise
from exacttensor.operators.problem.problem import Problem
from exacttensor.operators.tree_contraction import Contraction
from exacttensor.tensors.cores.modes import fold, mode_product, unfold
from exacttensor.tensors.messages import MessagePass, Overlap
from exacttensor.tensors.sweep import LocalUpdate, Split, Sweep
from exacttensor.tensors.tree_tensor import TreeTensor

MAX_PAIR_ENTRIES = 2**26
"""Of the residual of two neighbouring cores, which is the largest array."""

_MOST_ITERATIONS = 60
_LEAST_GROWTH = 4  # directions that a rank gains if its residual is too large; or else half of it
_MOST_CHANNELS = 3  # whose images are added to a frame at a time


class Sweeps(Galerkin, LocalUpdate):
    """The solver for any operator and source, on the source's tree. `rank` limits the ranks, if it is not None."""

    def __init__(
        self,
        problem: Problem,
        source: TreeFunction,
        arithmetic: Floating,
        rank: int | None,
        seed: np.random.Generator,
    ) -> None:
        super().__init__(problem, source, arithmetic)
        self.tree, self.most, self.random = source.tree, rank, seed
        self._kept: tuple[TreeTensor, list[Array], list[Basis]] | None = None
        self._in_use: list[Basis] = []
        self.passes: list[Pass] = []

    def function(self) -> TreeFunction:
        assert self._kept is not None
        tensor, frames, bases = self._kept
        return TreeFunction(tensor.apply(dict(enumerate(frames))), bases)

    def _discretise(self) -> None:
        """Set up the sweep in the present bases, each in the eigenframe of its mean-field operator."""
        arithmetic, tree, bases = self.arithmetic, self.tree, self.bases
        raw = Contraction(discretise(self.problem.operator(tree), bases, arithmetic))
        self.raw = raw.operator.matrices

        @cache
        def lowest(kind: int) -> Array:
            own, basis = self.problem.one_dimensional(kind), bases[kind]
            matrix = (
                basis.stiffness()
                if own.kinetic == 0 and kind not in self.problem.levels
                else own.matrix(basis)
            )
            return eigenframe(self.raw[kind][0], matrix.rounded_in(arithmetic), arithmetic)[1][:, :1]

        # The messages of a product of lowest modes weigh the channels of each edge.
        product = [
            arithmetic.ones((1,) * (len(children) + 1)) if j is None else lowest(self.kinds[j])
            for children, j in zip(tree.children, tree.variable, strict=True)
        ]
        up, exponents = raw.upward(product, rescale=False)
        down = raw.downward(product, up, exponents, raw.top())
        self.below, self.above = ([arithmetic.to_float(one.ravel()) for one in side] for side in (up, down))

        found: dict[int, tuple[Array, Array]] = {}
        for matrices, leaf in zip(self.raw, tree.leaf, strict=True):
            if id(matrices) not in found:
                found[id(matrices)] = eigenframe(matrices[0], (matrices * down[leaf]).sum(axis=0), arithmetic)
        self.scale = sum(float(np.ptp(found[id(matrices)][0][:2])) for matrices in self.raw)
        self.frames = [found[id(matrices)][1] for matrices in self.raw]
        self.contraction = raw.with_matrices(once_each(arithmetic.in_frame, self.raw, self.frames))

        def in_frames(function: TreeFunction, overlaps: Callable[[int, Basis], Array]) -> TreeTensor:
            """Return a function's overlaps with the frames, given those of the present bases with its own."""
            matrix = cache(lambda j, basis: arithmetic.matmul(self.frames[j].T, overlaps(j, basis)))
            first = {id(frame): j for j, frame in enumerate(self.frames)}
            matrices = map(matrix, [first[id(frame)] for frame in self.frames], function.bases)
            return function.tensor.astype(arithmetic).apply(dict(enumerate(matrices))).orthogonalised()

        def carried(j: int, old: Basis) -> Array:
            return arithmetic.matmul(self.raw[j][0], arithmetic.array(self.meshes[self.kinds[j]].fitted(old)))

        load = in_frames(
            self.source, lambda j, sources: bases[j].matrix(other=sources).rounded_in(arithmetic)
        )
        self.exponent, self.overlap = load.exponent, Overlap(tree, arithmetic, ket=load.arrays)
        start = load if self._kept is None else in_frames(self.function(), carried)
        cores = list(start.arrays)
        messages: list[Array] = []
        cores[-1] = arithmetic.ldexp(cores[-1], start.exponent - load.exponent)
        for node, parent in enumerate(tree.parent[:-1]):
            environments = self.contraction.environments(node, messages, None)
            message = self.contraction.message(node, cores[node].ndim - 1, cores[node], environments)
            rotation = self._rotation(message, self.above[node])
            cores[node] = mode_product(cores[node], rotation.T, cores[node].ndim - 1, arithmetic)
            inverse = arithmetic.solve(rotation, arithmetic.eye(len(rotation)))
            cores[parent] = mode_product(
                cores[parent], inverse, tree.children[parent].index(node), arithmetic
            )
            messages.append(arithmetic.in_frame(message, rotation))
        known: dict[MessagePass, list[Array | None]] = {self.contraction: [*messages, None]}
        self.sweep = Sweep(tree, cores, arithmetic, [self.contraction, self.overlap], known=known)
        self._in_use, self.passes = bases, []

    def _rotation(self, message: Array, weights: Array) -> Array:
        mean_field = np.tensordot(weights, self.arithmetic.to_float(message), 1)
        return self.arithmetic.array(np.linalg.eigh(mean_field)[1])

    def improve(self, target: float) -> Estimate:
        arithmetic = self.arithmetic
        with arithmetic.context():
            if self._in_use != self.bases:
                self._discretise()
            self.share = target / (4 * len(self.tree))
            self.done, self.missed = Pass(), 0.0
            self._held = self.no_energies()
            self.sweep.run(self)
            tensor = TreeTensor(self.tree, self.sweep.cores, arithmetic, self.exponent)
            self._kept, self.energies = (tensor, self.frames, self._in_use), self._held
            self.value = self.source.arithmetic.scalar(self._value) * arb((1, 2 * self.exponent))
        self.passes.append(self.done)
        is_capped = self.most is not None and max(tensor.ranks) >= self.most
        # The tour crosses each edge twice.
        truncation = Contribution(self.missed + self.done.loss / 2, False, not is_capped)
        found = self.estimate(max(tensor.ranks), truncation, iteration_error(self.passes, 0), self.done.work)
        return found._replace(fixed=truncation.error * is_capped)

    def update(self, sweep: Sweep, leg: int | None) -> Array:
        """Return the core that minimises the energy, by preconditioned conjugate gradients from the present one."""
        arithmetic, node, environments = self.arithmetic, sweep.centre, sweep.environments(self.contraction)
        local = self.contraction.local(node, environments, leg)
        order, inverse = local.wiring.order, local.wiring.inverse
        load = self.overlap.projected(node, sweep.environments(self.overlap)).transpose(order)[None]
        diagonal = local.diagonal()
        self.require_positive(diagonal.min(), self.scale)
        self.diagonal, scales = diagonal.transpose(inverse), arithmetic.array(1 / diagonal)

        def inner(left: Array, right: Array) -> Array:
            return arithmetic.matmul(left.reshape(1, -1), right.reshape(-1, 1))[0, 0]

        core = np.ascontiguousarray(sweep.core.transpose(order))[None]
        residual = load - local.apply(core)
        if not float(inner(core, load + residual)) > 0:  # it is worse than no start
            core, residual = 0 * core, load
        direction, gain = residual * scales, 0.0
        size = inner(residual, direction)
        unit = float(inner(core, load + residual) + size)
        for _ in range(_MOST_ITERATIONS):
            if float(size) <= self.share * unit / 10:
                break
            image = local.apply(direction)
            curvature = inner(direction, image)
            self.require_positive(float(curvature / inner(direction, direction)), self.scale)
            step = arithmetic.settle(size / curvature)
            core, residual = (
                arithmetic.settle(one) for one in (core + direction * step, residual - image * step)
            )
            gain, preconditioned = gain + float(step * size), residual * scales
            size, previous = inner(residual, preconditioned), size
            direction = arithmetic.settle(preconditioned + direction * (size / previous))
            self.done.work += core.size * sum(core.shape) * len(environments[0])
        self.require_load(unit)
        overlap = inner(core, load)
        energy = overlap - inner(core, residual)
        self._value = arithmetic.settle(overlap * overlap / energy)
        self.unit, self.quotient = float(self._value), float(energy / inner(core, core))
        self.done.gain += (gain + float(size)) / self.unit
        core = arithmetic.settle(core * (overlap / energy))[0].transpose(inverse)
        if (j := self.tree.variable[node]) is not None:
            rows = arithmetic.to_float(arithmetic.matmul(self.frames[j], core))
            held = np.einsum("cik,ik->ci", rows @ arithmetic.to_float(environments[-1]), rows)
            diagonals = arithmetic.to_float(self.raw[j].diagonal(0, 1, 2))
            self._held[self.kinds[j]] += np.abs((diagonals * held).sum(axis=0)) / self.unit
        return core

    def split(self, sweep: Sweep, leg: int) -> Split:
        """Drop the directions that hold little energy, and add those of the residual of the core and the next."""
        arithmetic, node, edge = self.arithmetic, sweep.centre, sweep.edge(leg)
        neighbour = self.tree.parent[node] if edge == node else edge
        matrix, energies = unfold(sweep.core, leg), unfold(self.diagonal, leg)
        kept = self._truncated(matrix, energies)
        images, load = self._images(sweep, node, leg)
        room = min(len(matrix), self.most or len(matrix)) - kept.shape[1]
        # A channel's image carries a coupling on to a distant variable, which no pair of neighbours sees.
        leading = np.argmax(np.einsum("ik,ik,ik->k", *[arithmetic.to_float(matrix)] * 2, energies))
        channels = arithmetic.to_float(np.hstack([images[:, leading :: matrix.shape[1]], load]))
        candidates = [self._mixed(channels / energies[:, [leading]])]
        if len(matrix) > matrix.shape[1]:
            candidates.insert(
                0, self._corrections(sweep, neighbour, np.hstack([load, -images]), energies, kept)
            )
        if room > 0 and (extra := np.hstack(candidates)[:, :room]).size:
            kept = arithmetic.qr(np.hstack([kept, arithmetic.array(extra)]))[0]
        isometry = fold(kept, sweep.core.shape, leg)
        message = self.contraction.message(node, leg, isometry, sweep.environments(self.contraction))
        rotation = self._rotation(message, (self.above if edge == node else self.below)[edge])
        return Split(
            mode_product(isometry, rotation.T, leg, arithmetic),
            arithmetic.solve(rotation, arithmetic.matmul(kept.T, matrix)),
            {self.contraction: arithmetic.in_frame(message, rotation)},
        )

    def _truncated(self, matrix: Array, energies: Array) -> Array:
        """Return orthonormal columns that hold all of a matrix but this edge's share of its energy."""
        arithmetic = self.arithmetic
        left = arithmetic.svd(arithmetic.settle(matrix * arithmetic.array(np.sqrt(energies.min(axis=0)))))[0]
        columns, rows = arithmetic.to_float(left), arithmetic.to_float(arithmetic.matmul(left.T, matrix))
        rank, dropped, loss = len(rows), np.zeros(matrix.shape), 0.0
        while rank > 1:
            dropped += np.outer(columns[:, rank - 1], rows[rank - 1])
            if (more := np.vdot(dropped * energies, dropped) / self.unit) > self.share:
                break
            rank, loss = rank - 1, more
        self.done.loss += loss
        return left[:, :rank]

    def _images(self, sweep: Sweep, node: int, leg: int) -> tuple[Array, Array]:
        """Return each channel's image of a core, and the source, with the leg left open: as columns, rows first."""
        rules, core = (self.contraction, self.overlap), sweep.cores[node]
        operators, sources = (
            rule.environments(node, sweep.up[rule], sweep.down[rule][node]) for rule in rules
        )
        bond, rank = (
            self.contraction.operator.bond[(*self.tree.children[node], node, node)[leg]],
            core.shape[leg],
        )
        local = self.contraction.local(node, operators, leg)
        identity = self.arithmetic.eye(bond * rank).reshape(bond, rank, -1)
        images = local.apply(core.transpose(local.wiring.order)[None], identity)[0].transpose(
            local.wiring.inverse
        )
        sources[leg] = None
        return unfold(images, leg), unfold(self.overlap.projected(node, sources), leg)

    def _corrections(self, sweep: Sweep, neighbour: int, rows: Array, energies: Array, kept: Array) -> Array:
        """Note the energy in the residual of two cores, and return its leading directions if that is too much."""
        arithmetic, leg, children = (
            self.arithmetic,
            sweep.leg(neighbour, sweep.centre),
            self.tree.children[neighbour],
        )
        if len(rows) * sweep.cores[neighbour].size > MAX_PAIR_ENTRIES * sweep.cores[neighbour].shape[leg]:
            raise LimitError("the ranks have outgrown the memory")
        images, load = self._images(sweep, neighbour, leg)
        residual = arithmetic.to_float(arithmetic.matmul(rows, np.hstack([load, images]).T))
        self.done.work += residual.size * rows.shape[1]
        environments = self.contraction.environments(
            neighbour, sweep.up[self.contraction], sweep.down[self.contraction][neighbour]
        )
        weights = [*(self.above[child] for child in children or [neighbour]), self.below[neighbour]]
        levels = [
            weights[other] @ arithmetic.to_float(environment.diagonal(0, 1, 2))
            for other, environment in enumerate(environments)
            if other != leg
        ]
        across = reduce(np.add.outer, [one - one.min() for one in levels]).ravel()
        correction = residual / np.add.outer(energies.min(axis=1), across)
        missed = np.vdot(correction, residual) / self.unit
        self.missed += missed
        if missed <= self.share:
            return correction[:, :0]
        frame = arithmetic.to_float(kept)
        correction *= np.sqrt(across + energies.min()) / math.sqrt(missed * self.unit)
        correction -= frame @ (frame.T @ correction)
        count = min(max(_LEAST_GROWTH, frame.shape[1] // 2), *correction.shape)
        return correction @ (correction.T @ self.random.standard_normal((len(correction), count)))

    def _mixed(self, columns: Array) -> Array:
        norms = np.linalg.norm(columns, axis=0)
        columns = columns[:, norms > 0] / norms[norms > 0]
        count = columns.shape[1]
        return (
            columns
            if count <= _MOST_CHANNELS
            else columns @ self.random.standard_normal((count, _MOST_CHANNELS))
        )
