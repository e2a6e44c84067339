import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from exacttensor.learn.density.tree.squared import SquaredDensity
from exacttensor.learn.density.variables.axes import ContinuousAxis, DiscreteAxis
from exacttensor.learn.inputs.transforms import Warp
from exacttensor.tensors.tree import DimensionTree
from exacttensor.tensors.tree_tensor import TreeTensor

SHAPE = (3, 2, 4, 3, 2)
STATES = np.indices(SHAPE).reshape(5, -1).T


@pytest.fixture(params=[[[3, 0], [[1, 4], 2]], [4, [0, 2, 3], 1]])
def case(request):
    tensor = TreeTensor.random(SHAPE, 3, DimensionTree.from_nested(request.param)).normalised()
    axes = tuple(DiscreteAxis(np.ones(size) / np.sqrt(size), 0.5, np.arange(size)) for size in SHAPE)
    return SquaredDensity(tensor, axes, 0.1, tuple(range(5))), 0.9 * tensor.to_dense() ** 2 + 0.1 / len(
        STATES
    )


def table(density, shape):
    return np.exp(density.log_density(np.indices(shape).reshape(len(shape), -1).T)).reshape(shape)


def test_values_marginals_and_conditionals_match_the_dense_law(case):
    density, law = case
    assert table(density, SHAPE) == pytest.approx(law, rel=1e-12)
    assert table(density.marginal([2]), (4,)) == pytest.approx(law.sum(axis=(0, 1, 3, 4)), rel=1e-12)
    pair = law.sum(axis=(1, 2, 4)).T
    assert table(density.marginal([3, 0]), (3, 3)) == pytest.approx(pair, rel=1e-12)
    assert table(density.marginal([0, 1, 2, 3]), SHAPE[:4]) == pytest.approx(law.sum(axis=4), rel=1e-12)
    given = law[:, 1, :, 2, :]
    assert table(density.conditional({3: 2, 1: 1}), given.shape) == pytest.approx(
        given / given.sum(), rel=1e-12
    )
    both = density.marginal([3, 0]).conditional({0: 1})
    assert table(both, (3,)) == pytest.approx(pair[1] / pair[1].sum(), rel=1e-12)


def test_draws_follow_the_law(case):
    density, law = case
    drawn = density.sample(60_000, np.random.default_rng(0)).astype(int)
    counts = np.bincount(np.ravel_multi_index(drawn.T, SHAPE), minlength=law.size)
    assert stats.chisquare(counts, law.ravel() * len(drawn)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("family", "warp", "start", "end"),
    [
        ("hermite", Warp("linear", 1, 2), -np.inf, np.inf),
        ("hermite", Warp("asinh", 1, 2, 0.2, 0.5), -np.inf, np.inf),
        ("legendre", Warp("asinh", 0, 1, 1, 2), -np.inf, np.inf),
        ("multiwavelet", Warp("linear", 1, 4), -3, 5),
    ],
)
def test_a_continuous_density_has_mass_one_and_matching_draws(family, warp, start, end):
    axis = ContinuousAxis(np.array([0.6, 0.8]), 0.3, family, 2, warp, start, end, min(end, 3), 1.5)
    density = SquaredDensity(TreeTensor.random([6], 1).normalised(), (axis,), 0.2, (0,))
    grid = np.linspace(max(start, -60), min(end, 60), 200_001)
    mass = cumulative_trapezoid(np.exp(density.log_density(grid[:, None])), grid, initial=0)
    assert mass[-1] == pytest.approx(1, abs=2e-4)
    drawn = density.sample(20_000, np.random.default_rng(0))[:, 0]
    assert stats.kstest(drawn, lambda x: np.interp(x, grid, mass)).pvalue > 1e-3
