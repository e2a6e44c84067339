import numpy as np
import pytest

from exacttensor.learn.density.tree import samples
from exacttensor.learn.density.tree.losses import LeastSquares, Likelihood, background_share
from exacttensor.learn.density.tree.passes import SampleValues, SquaredNorm
from exacttensor.learn.density.tree.samples import SampleFeatures
from exacttensor.learn.density.variables.choose_axis import discrete_axis
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

SHAPE = (3, 4, 2, 3)
TREES = [DimensionTree.from_nested(tree) for tree in ([[2, 0], [1, 3]], [3, [0, 1, 2]], [0, 1, 2, 3])]
ROWS = np.random.default_rng(0).integers(SHAPE, size=(300, 4))


def make_loss(kind, rows=ROWS):
    axes = [discrete_axis(x, None, uniform=True) for x in rows.T]
    return kind(SampleFeatures(axes, rows.astype(float)), SampleFeatures(axes, rows[:9].astype(float)))


def dense_risk(kind, tensor):
    dense = tensor.to_dense()
    values, norm = dense[tuple(ROWS.T)] * np.sqrt(dense.size), (dense**2).sum()
    share = background_share(len(ROWS))
    if kind is LeastSquares:
        return norm - 2 * values.mean()
    return -np.log((1 - share) * values**2 / norm + share).mean()


@pytest.mark.parametrize("kind", [Likelihood, LeastSquares])
@pytest.mark.parametrize("tree", TREES)
def test_risk_and_gradient_match_the_dense_tensor(kind, tree):
    tensor, change = (TreeTensor.random(SHAPE, 2, tree, seed=seed) for seed in (1, 2))
    value, gradients = make_loss(kind).risk(tree, tensor.cores)
    assert value == pytest.approx(dense_risk(kind, tensor), rel=1e-5)
    ends = [
        dense_risk(
            kind, tensor.with_cores(a + step * b for a, b in zip(tensor.cores, change.cores, strict=True))
        )
        for step in (1e-6, -1e-6)
    ]
    slope = sum((a * b).sum() for a, b in zip(gradients, change.cores, strict=True))
    assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-3)


def test_at_full_rank_the_l2_estimate_is_the_histogram():
    rows = ROWS[:, :2]
    fitted = TreeTensor.random(SHAPE[:2], 3)
    for _ in range(4):
        fitted = make_loss(LeastSquares, rows).fit(fitted)
    counts = np.histogram2d(*rows.T, bins=SHAPE[:2])[0]
    assert fitted.to_dense() / np.sqrt(12) == pytest.approx(counts / len(rows), abs=2e-3)


def test_enrichment_points_at_the_dependent_pair():
    rows = np.random.default_rng(1).integers(2, size=(5000, 6))
    rows[:1500, 4] = rows[:1500, 1]
    loss = make_loss(Likelihood, rows)
    start = loss.fit(TreeTensor.from_factors([np.ones(2)] * 6))
    enriched = loss.enrich(start, np.random.default_rng(0))
    information = 0.65 * np.log(1.3) + 0.35 * np.log(0.7)
    assert loss.score(start).training - loss.score(enriched).training > 0.7 * information


def test_features_that_are_not_stored_give_the_same_score(monkeypatch):
    tensor = TreeTensor.random(SHAPE, 2)
    expected = make_loss(Likelihood).score(tensor)
    monkeypatch.setattr(samples, "KEPT_BYTES", 0)
    monkeypatch.setattr(samples, "_ROWS", 70)
    loss = make_loss(Likelihood)
    assert [loss.score(tensor).training for _ in range(2)] == pytest.approx([expected.training] * 2)


def test_sweeps_of_one_variable():
    tree, core = DimensionTree.linear(1), np.array([[3.0], [4.0]])
    assert SquaredNorm(tree, [core]).value == 25
    assert SampleValues(tree, [core], [np.eye(3)]).values.tolist() == [3, 4, 0]
