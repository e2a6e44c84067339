"""The message pass and the sweep, against dense arrays."""

import numpy as np
import pytest

from exacttensor import DimensionTree, TreeTensor
from exacttensor.arithmetic import FLOAT64
from exacttensor.tensors.messages import Overlap, Samples
from exacttensor.tensors.sweep import LocalUpdate, Sweep

SHAPE = [3, 4, 2, 3]
TREES = [DimensionTree.from_nested(t) for t in ([[[0, 1], 2], 3], [[3, 0], [2, 1]], [0, [1, 2, 3]])]


class Fit(LocalUpdate):
    def __init__(self, overlap):
        self.overlap = overlap

    def update(self, sweep, leg):
        return self.overlap.projected(sweep.centre, sweep.environments(self.overlap))


@pytest.mark.parametrize("tree", TREES, ids=repr)
@pytest.mark.parametrize("whole", [False, True])
def test_a_sweep_of_projections_recovers_a_tensor_of_its_ranks(tree, whole):
    target, start = (TreeTensor.random(SHAPE, 2, tree, seed=seed) for seed in (1, 2))
    overlap = Overlap(tree, ket=target.cores)
    sweep = Sweep(tree, start.orthogonalised().cores, FLOAT64, [overlap], tree.leaf if whole else ())
    for _ in range(2):
        sweep.run(Fit(overlap))
    assert sweep.centre == tree.root
    assert TreeTensor(tree, sweep.cores).to_dense() == pytest.approx(target.to_dense(), abs=1e-12)


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_every_centre_sees_the_values_at_the_samples(tree):
    tensor = TreeTensor.random(SHAPE, 2, tree).orthogonalised()
    features = [np.random.default_rng(size).normal(size=(5, size)) for size in SHAPE]
    expected = np.einsum("abcd,sa,sb,sc,sd->s", tensor.to_dense(), *features) / 2.0**tensor.exponent
    samples = Samples(tree, features)
    sweep = Sweep(tree, tensor.cores, FLOAT64, [samples])
    for _ in sweep.visit(reversed(range(len(tree)))):
        factors = [part for leg, one in enumerate(sweep.environments(samples)) for part in (one, [9, leg])]
        assert np.einsum(sweep.core, range(sweep.core.ndim), *factors, [9]) == pytest.approx(expected)


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_the_messages_of_every_edge_close_to_the_whole_overlap(tree):
    bra, ket = TreeTensor.random(SHAPE, 2, tree), TreeTensor.random([2] * 4, 3, tree, seed=1)
    matrices = [np.random.default_rng(size).normal(size=(size, 2)) for size in SHAPE]
    expected = np.einsum("abcd,ai,bj,ck,dl,ijkl", bra.to_dense(), *matrices, ket.to_dense(), optimize=True)
    overlap = Overlap(tree, ket=ket.cores, matrices=matrices)
    up, exponents = overlap.upward(bra.cores)
    down = overlap.downward(bra.cores, up, exponents, overlap.top())
    for below, above, own in zip(up, down, exponents, strict=True):
        assert (below * above).sum() * 2.0 ** (sum(exponents) + own) == pytest.approx(expected)
