"""All cores at once: the tangent space of the tensors of given ranks, for Gauss–Newton steps.

Sweeps crawl where the samples barely tell two cores' changes apart. One joint step does not.
"""

from dataclasses import replace

import numpy as np

from exacttensor.arithmetic import FLOAT64
from exacttensor.learn.regression.core_problems import TreeProblems
from exacttensor.learn.regression.ridge_solver import CoreProblem
from exacttensor.tensors.cores.modes import unfold
from exacttensor.tensors.messages import contract_samples
from exacttensor.tensors.tree_tensor import TreeTensor

_SLIGHT = 1e-5
"""Added to the prior's weights, so that where they hardly matter, orthogonal means orthogonal in L².
A steep prior alone would leave the new directions nearly parallel to the old."""


class Tangent:
    """The first-order changes of a tensor, as one linear problem a node, whose unknowns start at zero.

    Below the root, a core changes only in directions orthogonal to itself in the prior norm. That removes
    the gauge, and leaves the penalty of the joint problem diagonal.
    """

    def __init__(self, state: TreeProblems, noise_level: float = 0.0) -> None:
        """Linearise a state that is centred at the root; its centre moves."""
        self.tensor = state.tensor()
        self.problems: list[CoreProblem] = []
        self._lifts: list[tuple[np.ndarray, np.ndarray]] = []
        for problem in state.problems(noise_level):
            node, core = problem.place, state.cores[problem.place]
            frame, last = unfold(self.tensor.cores[node], -1), core.ndim - 1
            linear = problem.linear - problem.penalty * core - problem.shrunk(core)
            if node == state.tree.root:
                free, penalty, back = np.eye(len(frame)), unfold(problem.penalty, -1), np.eye(1)
            elif frame.shape[0] > frame.shape[1]:
                free, penalty = _complement(state, frame)
                back = np.linalg.pinv(frame.T @ unfold(core, -1))
            else:
                continue
            directions = free.reshape(*core.shape[:-1], -1)
            inward = dict(problem.shrinkers)
            shrinkers = {1: inward.pop(last)} if last in inward else {}
            if inward:
                shrinkers[0] = free.T @ unfold(replace(problem, shrinkers=inward).shrunk(directions), -1)
            factors = [contract_samples(directions, problem.factors[:-1]), problem.factors[-1]]
            self.problems.append(
                CoreProblem(node, None, factors, penalty, free.T @ unfold(linear, -1), shrinkers)
            )
            self._lifts.append((free, back))

    def moved(self, steps: list[np.ndarray], own_share: float = 1.0) -> TreeTensor:
        """Return `own_share` times the tensor plus the change that `steps` stand for, at twice the ranks.

        At each node, the first channels are the tensor's own and the others carry the change below.
        """
        tree, ranks = self.tensor.tree, self.tensor.ranks
        changes = {
            problem.place: free @ step @ back
            for problem, step, (free, back) in zip(self.problems, steps, self._lifts, strict=True)
        }
        cores = []
        for node, core in enumerate(self.tensor.cores):
            children, rank = tree.children[node], ranks[node]
            double = np.zeros(
                [2 * ranks[child] for child in children] + [2 * rank] if children else (len(core), 2 * rank)
            )
            own = [slice(length) for length in core.shape[:-1]]
            double[*own, :rank] = core
            if node in changes:
                double[*own, rank:] = changes[node].reshape(core.shape)
            for axis, child in enumerate(children):
                double[*own[:axis], ranks[child] :, *own[axis + 1 :], rank:] = core
            cores.append(double)
        cores[-1] = cores[-1] @ np.array([[own_share], [1.0]])
        return self.tensor.with_cores(cores)


def _complement(state: TreeProblems, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal directions that are prior-orthogonal to `frame` and each other, and their penalty."""
    *inward, outward = state.moments()
    roots = np.sqrt(state.norm.strength * state.norm.joined(inward)[0] + _SLIGHT).reshape(-1, 1)
    white = np.linalg.qr(roots * frame, mode="complete")[0][:, frame.shape[1] :]
    free, lengths, _ = FLOAT64.svd(white / roots)
    return free, np.outer(np.maximum(lengths**-2 - _SLIGHT, 0), state.norm.joined([outward])[0])
