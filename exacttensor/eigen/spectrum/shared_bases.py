"""The sweep that improves the bases which K states share, at a cost that K does not multiply.

The index of the states stays at the root. Away from it they act as one tensor Ψ = Σ √wₖ uₖ ⊗ eₖ, under the
operator H ⊗ 1 − 1 ⊗ diag(λ). A change of one core that is orthogonal to the basis which that core spans is
orthogonal to every state, and there this operator is positive. So Σ wₖ λₖ is lowered by a few conjugate
gradients at each node, and one Rayleigh–Ritz step at the root then gives the levels.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from exacttensor.adapt.convergence import Pass
from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.eigen.settings import MAX_RANK
from exacttensor.eigen.spectrum.contraction import ChainContraction, RootOperator
from exacttensor.eigen.sweeps import preconditioners
from exacttensor.eigen.sweeps.davidson import davidson
from exacttensor.eigen.sweeps.mean_field_gauge import strengths
from exacttensor.errors import LimitError
from exacttensor.tensors.cores.modes import fold, unfold
from exacttensor.tensors.sweep import LocalUpdate, Split, Sweep

MAX_ENTRIES = 30_000_000
"""Of the root's core, over all states."""

GRADIENTS = 3
"""Steps at each node."""


class SharedBases(LocalUpdate):
    """Orthonormal states with their `values`, on `cores` that are isometries towards the root.

    `spacing` is a typical small excitation energy. `spread` applies the root's operator to rows of states.
    `ranks` are those that an earlier sweep kept; an edge is offered more directions while its rank grows.
    Unless it `explores`, the search follows its states and looks for no lower ones elsewhere.
    """

    def __init__(
        self,
        contraction: ChainContraction,
        cores: Sequence[Array],
        spacing: float,
        rng: np.random.Generator,
        spread: Callable[[RootOperator, Array], Array] = RootOperator.__call__,
        ranks: Sequence[int] | None = None,
        max_rank: int = MAX_RANK,
        explores: bool = True,
    ) -> None:
        self.contraction, self.tree, self.spacing, self.rng, self.spread = (
            contraction,
            contraction.tree,
            spacing,
            rng,
            spread,
        )
        self.engine = Sweep(self.tree, cores, FLOAT64, [contraction])
        self.strengths = strengths(contraction, [stack[:, 0] for stack in contraction.operator.matrices])[1]
        self.values: Array = np.zeros(0)
        self.remainder = 0.0  # the energy that the local solves of the last sweep knowingly left
        self.amplitudes: dict[int, Array] = {}
        self.ranks, self.max_rank = list(ranks or [0] * len(cores)), max_rank
        self.report, self.explores = Pass(), explores
        self._solve_root(math.inf)

    def keep(self, states: Array) -> None:
        """Drop all states but those with these indices."""
        self.engine.core, self.values = self.engine.core[..., states], self.values[states]

    def widen(self, count: int) -> None:
        """Add up to `count` states, from the lowest products at the root that the others leave free."""
        self._solve_root(math.inf, count)

    def sweep(self, weights: Array, loss: float) -> Pass:
        """Go once round the tree. Truncations may raise the weighted sum of the levels by `loss`."""
        engine = self.engine
        self.report, self.remainder = Pass(), 0.0
        self.loss = min(
            loss / (len(self.tree) - 1), weights.min() * self.spacing / 100
        )  # so that no state is lost
        engine.down[self.contraction][-1] = np.stack([np.diag(-self.values), np.eye(len(weights))])
        engine.core = engine.core * np.sqrt(weights)
        engine.run(self)
        self._solve_root(loss / 10)
        return self.report

    def _solve_root(self, enough: float, more: int = 0) -> None:
        """Replace the states by the lowest Ritz vectors of a few steps of Davidson's method."""
        engine = self.engine
        if engine.core.size > MAX_ENTRIES:
            raise LimitError(f"a core needs {engine.core.size} entries, past the limit of {MAX_ENTRIES}")
        operator = self.contraction.root_operator(*engine.environments(self.contraction)[:2])
        start = np.linalg.qr(engine.core.reshape(-1, engine.core.shape[-1]))[0].T
        # A product that lies low, yet outside the states, may begin a level of a symmetry that they lack.
        lowest = np.argsort(operator.diagonal, axis=None)[: len(start) + 2 * more]
        guesses = [
            np.eye(1, start.shape[1], place)[0] for place in lowest if start[:, place] @ start[:, place] < 0.5
        ]
        if more:
            start = np.linalg.qr(np.vstack([start, *guesses[:more]]).T)[0].T
        each = operator.left.shape[0] * operator.shape[1] * sum(operator.shape)
        found = davidson(
            lambda rows: self.spread(operator, rows),
            start,
            preconditioners.diagonal(operator.diagonal.ravel(), self.spacing),
            FLOAT64,
            enough=enough,
            reduction=0,
            iterations=1,
            guesses=guesses if self.explores and enough < math.inf else (),
        )
        self.values, engine.core = found.values, found.vectors.T.reshape(*operator.shape, -1)
        self.report.work += found.applications * each
        self.report.gain += found.gain
        self.remainder += found.remainder

    def update(self, sweep: Sweep, leg: int | None) -> Array:
        """On the way up, lower the energy by conjugate gradients outside the basis that the core spans."""
        node, core = sweep.centre, sweep.core
        if leg != core.ndim - 1:
            return core
        environments = sweep.environments(self.contraction)
        self.apply = self.contraction.operator_at(node, environments)
        self.excess = np.abs(self.contraction.diagonal(node, environments)).reshape(-1, core.shape[-1])
        matrix = core.reshape(self.excess.shape)
        if len(matrix) <= matrix.shape[1]:
            return core
        basis, damping = np.linalg.qr(matrix)[0], 1 / (self.excess + self.spacing)

        def outside(part: Array) -> Array:
            return part - basis @ (basis.T @ part)

        def image(part: Array) -> Array:
            self.report.work += len(environments[-1]) * core.size * (len(core) + core.shape[-1])
            return outside(self.apply(part.reshape(core.shape), environments[-1]).reshape(matrix.shape))

        residual, direction, size = -image(matrix), 0 * matrix, 1.0
        for _ in range(GRADIENTS):
            search = outside(damping * residual)
            size, before = float(np.vdot(residual, search)), size
            if size <= self.loss * 0.3:
                self.remainder += size
                break
            direction = search + size / before * direction
            bent = image(direction)
            if (
                curvature := np.vdot(direction, bent)
            ) <= 1e-2 * size:  # towards a lower state, for the root to find
                break
            matrix, residual = matrix + size / curvature * direction, residual - size / curvature * bent
            self.report.gain += size**2 / curvature
        return matrix.reshape(core.shape)

    def split(self, sweep: Sweep, leg: int) -> Split:
        """Leave a basis behind in the eigenvectors of its mean field. Going up, choose its rank first."""
        node, core, contraction = sweep.centre, sweep.core, self.contraction
        environments, matrix = sweep.environments(contraction), unfold(core, leg)
        basis, weights = np.linalg.qr(matrix)
        if leg == core.ndim - 1:
            if core.ndim == 2:
                self.amplitudes[node] = matrix
            basis = self._chosen(sweep, basis, weights)
            weights = basis.T @ matrix
        message = contraction.message(node, leg, fold(basis, core.shape, leg), environments)
        density = weights.T @ weights
        means = environments[leg].reshape(len(message), -1) @ density.ravel()
        rotation = np.linalg.eigh(np.tensordot(means / density.trace(), message, 1))[1]
        message = rotation.T @ message @ rotation
        return Split(fold(basis @ rotation, core.shape, leg), rotation.T @ weights, {contraction: message})

    def _chosen(self, sweep: Sweep, basis: Array, weights: Array) -> Array:
        """Drop the directions that are worth least energy, and add some along which H leads out."""
        node = sweep.centre
        left, singular, right = np.linalg.svd(weights, full_matrices=False)
        basis = basis @ left
        costs = singular**2 * ((basis**2).T @ self.excess * right**2).sum(axis=1)
        costs += singular**2 * self.spacing
        order = np.argsort(-costs)
        tails = np.append(np.cumsum(costs[order][::-1])[::-1], 0)
        kept = int(np.clip((tails > self.loss).sum(), 1, self.max_rank))
        self.report.loss += tails[kept]
        growth, self.ranks[node] = kept - self.ranks[node], kept
        basis = basis[:, order[:kept]]
        extra = min(
            max(1 + kept // 7, min(3 * kept // 5 + 6, 3 * growth)), len(basis) - kept, self.max_rank - kept
        )
        if not extra:
            return basis
        # Half of the probes pass through the true environment. That hides a coupling whose factor on the far side
        # is missing from the bases too, so the others weigh each channel by its typical strength.
        outside = sweep.environments(self.contraction)[-1]
        probes = self.rng.standard_normal((len(outside), extra, outside.shape[-1]))
        probes[:, 1::2] = probes[0, 1::2] @ outside
        probes[:, ::2] *= self.strengths[node][:, None, None]
        images = self.apply(sweep.core, probes).reshape(len(basis), -1)
        images -= basis @ (basis.T @ images)
        images /= self.excess.min(axis=1, keepdims=True) + 4 * self.spacing
        return np.linalg.qr(np.hstack([basis, images]))[0]
