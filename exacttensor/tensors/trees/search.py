"""Moving a tensor to another tree, and searching for a cheaper one.

The search lifts one subtree at a time and walks it along the edges nearby, a local move a step, and
leaves it where the cost was least. When no subtree gains, the walks get twice as long.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.errors import ToleranceWarning
from exacttensor.tensors.cores import truncation
from exacttensor.tensors.cores.gauge import orthogonalise
from exacttensor.tensors.cores.modes import unfold
from exacttensor.tensors.cores.ranks import Budget
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.trees.moves import Move, Network, Shape, arranged, made_binary, plan

_MOVE_SHARE = 8
"""The moves may spend one part in this many of the tolerance; a last truncation gets the rest."""
_DETOUR = 2
"""A walk is dropped once it has multiplied the storage by this much."""
_LARGEST_JOIN = 2**22
"""A move is not tried if it would join two cores into more entries than this, and than the storage."""


class Movable(Protocol):
    """What a change of tree needs of a `TreeTensor`."""

    tree: DimensionTree
    arithmetic: Arithmetic

    @property
    def arrays(self) -> tuple[Array, ...]: ...
    @property
    def storage(self) -> int: ...
    def with_cores(
        self, cores: Iterable[Array], shift: int = 0, tree: DimensionTree | None = None
    ) -> Self: ...
    def truncate(self, tol: Any = None) -> Self: ...


Tensor = TypeVar("Tensor", bound=Movable)


def _replayed(tensor: Tensor, moves: Sequence[Move], tol: Any) -> Tensor:
    """Return the tensor after `moves`, within the relative error `tol`."""
    arithmetic = tensor.arithmetic
    with arithmetic.context():
        allowed = arithmetic.real.scalar(tol) if tol else None
        share = None if allowed is None else allowed / _MOVE_SHARE
        budget = Budget(arithmetic, share, len(moves), nested=False)
        cores, shift = orthogonalise(tensor.tree, tensor.arrays, arithmetic)
        network = Network.of(tensor.tree, cores, arithmetic)
        for move in moves:
            network.apply(*move, budget)
        tree, cores, _ = network.finish()
        left = None if allowed is None else arithmetic.real.settle(allowed - budget.error)
        if left is not None and not left > 0:
            message = f"tolerance {tol} is not assured: rounding in {len(moves)} moves may exceed it"
            warnings.warn(message, ToleranceWarning, stacklevel=4)
            left = None
    return tensor.with_cores(cores, shift, tree).truncate(left)


def moved_to(tensor: Tensor, tree: DimensionTree, tol: Any) -> Tensor:
    """Return the tensor on `tree`, within the relative error `tol`."""
    if tree == tensor.tree:
        return tensor if tol is None else tensor.truncate(tol)
    moved = _replayed(tensor, plan(tensor.tree, tree), tol)
    return moved.with_cores(arranged(moved.tree, moved.arrays, tree), tree=tree)


def search_tree(tensor: Tensor, tol: Any, max_moves: int) -> Tensor:
    """Return the tensor within `tol` on the cheapest tree found, which may be its own."""
    start = tensor.truncate(tol)
    with tensor.arithmetic.context():
        moves = _Search(start, tol, max_moves).run()
    found = _replayed(tensor, moves, tol) if moves else start
    return found if found.storage < start.storage else start


@dataclass
class _State:
    network: Network
    information: list[float]
    """Per node, Σ log(1 + σ²/τ²) over its singular values σ, where τ is the truncation threshold."""
    storage: int
    total_information: float
    moves: list[Move] = field(default_factory=list)


class _Search:
    """A descent on the storage; in float64 it follows one on the information, which has fewer plateaus."""

    def __init__(self, tensor: Movable, tol: Any, max_moves: int) -> None:
        self.arithmetic, self.moves_left = tensor.arithmetic, max_moves
        self.steps, self.tol = max(len(tensor.tree) - 1, 1), tol or None
        self.smooth = self.arithmetic == FLOAT64
        cores, _ = orthogonalise(tensor.tree, tensor.arrays, self.arithmetic)
        network = Network.of(tensor.tree, cores, self.arithmetic)
        self.moves = list(made_binary(Shape.of(tensor.tree)))
        for move in self.moves:
            network.apply(*move, self._budget())
        tree, cores, order = network.finish()
        information = [0.0] * len(cores)
        if self.smooth:
            self.floor = (self._budget().threshold * np.linalg.norm(cores[-1])) ** 2 or 1.0
            for node, values in zip(order[:-1], truncation.singular_values(tree, cores), strict=False):
                information[node] = self._information(values * values)
        self.order = order[:-1]
        self.state = _State(network, information, sum(core.size for core in cores), sum(information))
        self.explored: dict[tuple[int, int], tuple[int, bool]] = {}
        """By mover and radius: the moves tried, and if the radius cut them short, where none lowers the storage."""

    def _budget(self) -> Budget:
        return Budget(self.arithmetic, self.tol, self.steps)

    def _information(self, squares: Array) -> float:
        return float(np.log1p(squares / self.floor).sum())

    def run(self) -> list[Move]:
        """Return the moves that lead to the least storage seen."""
        best = self.state.storage, len(self.moves)
        for smooth in [True, False] if self.smooth else [False]:
            radius = 2
            while self.moves_left > 0:
                self.cut_short = gained = False
                for node in self.order:
                    if self.moves_left > 0 and self._relocate(node, radius, smooth):
                        gained = True
                        best = min(best, (self.state.storage, len(self.moves)))
                if not gained and not self.cut_short:
                    break
                radius *= 1 if gained else 2
        return self.moves[: best[1]]

    def _relocate(self, mover: int, radius: int, smooth: bool) -> bool:
        """Put the subtree `mover` at its best place within `radius` steps; say whether it moved."""
        if not smooth and (mover, radius) in self.explored:  # both descents try the same moves
            tried, cut_short = self.explored[mover, radius]
            self.moves_left, self.cut_short = self.moves_left - tried, self.cut_short or cut_short
            return False
        home = best = self.state
        allowed, least, cut_short = self.moves_left, home.storage, False
        home.network.move_centre(home.network.shape.parent[mover])
        stack = [(home, True, True)]
        while stack and self.moves_left > 0:
            state, up, down = stack.pop()
            for move, upward in _steps(state.network.shape, mover, up, down):
                if len(state.moves) == radius:
                    self.cut_short = cut_short = True
                    break
                if state.network.joined_size(move[0]) > max(_LARGEST_JOIN, home.storage):
                    continue
                after = self._after(state, move)
                least = min(least, after.storage)
                if (
                    after.total_information < best.total_information - 0.01
                    if smooth
                    else after.storage < best.storage
                ):
                    best = after
                if after.storage <= _DETOUR * home.storage:
                    stack.append((after, upward, not upward))
        if best is not home:
            self.explored.clear()
        elif least == home.storage:
            self.explored[mover, radius] = allowed - self.moves_left, cut_short
        self.moves += best.moves
        self.state, best.moves = best, []
        return best is not home

    def _after(self, state: _State, move: Move) -> _State:
        self.moves_left -= 1
        network, node = state.network.copy(), move[0]
        upper = network.shape.parent[node]
        network.move_centre(network.centre if network.centre == node else upper)
        before = network.cores[node].size + network.cores[upper].size
        network.apply(*move, self._budget())
        storage = state.storage - before + network.cores[node].size + network.cores[upper].size
        information = state.information.copy()
        if self.smooth:
            weights = unfold(network.cores[upper], network.shape.children[upper].index(node))
            information[node] = self._information((weights * weights).sum(axis=0))
        total = state.total_information - state.information[node] + information[node]
        return _State(network, information, storage, total, [*state.moves, move])


def _steps(shape: Shape, mover: int, up: bool, down: bool) -> list[tuple[Move, bool]]:
    """Return the moves that take `mover` to an adjacent edge, and whether each goes on towards the root."""
    joint = shape.parent[mover]
    (sibling,) = (child for child in shape.children[joint] if child != mover)
    steps: list[tuple[Move, bool]] = []
    if down:
        steps += [((sibling, (child, mover)), False) for child in shape.children[sibling]]
    if up and joint != shape.root:
        (uncle,) = (child for child in shape.children[shape.parent[joint]] if child != joint)
        steps += [((joint, (uncle, mover)), False), ((joint, (sibling, uncle)), True)]
    return steps
