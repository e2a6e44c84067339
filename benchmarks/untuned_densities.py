"""`TreeDensity`, with its defaults, beside a Gaussian mixture and a Gaussian copula, and against closed forms.

Each fit is scored on 2,000 new rows (a third of the rows, for scikit-learn's sets). The mixture is the better, on
those rows, of the two that BIC and held-out rows choose; the copula has kernel marginals. The target is the better
peer's mean log density less 0.03: on Gaussian data the peer is the true model, and chance decides a tie. Sets that
showed faults, since mended, stay as guards and are no longer a blind test.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import stats
from sklearn import datasets

from benchmarks.density_peers import peer_scores
from benchmarks.harness import Row, at_least, at_most, duration, summary, timed
from exacttensor.learn import TreeDensity

NEW_ROWS = 2000
SLACK = 0.03
Rng = np.random.Generator


def _alike(rng: Rng, count: int, dimension: int, correlation: float) -> np.ndarray:
    z = rng.normal(size=(count, dimension + 1))
    return np.sqrt(correlation) * z[:, :1] + np.sqrt(1 - correlation) * z[:, 1:]


def _mixed(sources: np.ndarray) -> np.ndarray:
    return sources @ np.random.default_rng(7).normal(size=(sources.shape[1],) * 2)


def _clusters(rng: Rng, count: int, dimension: int, clusters: int) -> np.ndarray:
    shapes = np.random.default_rng(8).normal(size=(clusters, dimension + 1, dimension))
    points, members = rng.normal(size=(count, dimension)), rng.integers(clusters, size=count)
    for member, shape in enumerate(shapes):
        points[members == member] = 2 * shape[0] + points[members == member] @ shape[1:] / dimension**0.5
    return points


def _curve(rng: Rng, count: int, shape: Callable[[np.ndarray], list[np.ndarray]], noise: float) -> np.ndarray:
    return rng.normal(np.column_stack(shape(rng.normal(size=count))), noise)


def _marginals(rng: Rng, count: int) -> np.ndarray:
    laws = stats.weibull_min(0.8), stats.beta(0.5, 0.5), stats.gumbel_r(), stats.dweibull(3), stats.laplace()
    chances = stats.norm.cdf(_alike(rng, count, 15, 0.8))
    return np.column_stack([laws[j % 5].ppf(column) for j, column in enumerate(chances.T)])


def _clayton(rng: Rng, count: int) -> np.ndarray:
    return (1 + rng.exponential(size=(count, 4)) / rng.gamma(0.5, size=(count, 1))) ** -0.5


def _sheets(rng: Rng, count: int) -> np.ndarray:
    return _mixed(rng.normal(rng.random((count, 1)) < [0.5, 0, 0, 0], [0.1, 5, 5, 5]))


def _student(rng: Rng, count: int) -> np.ndarray:
    return _alike(rng, count, 12, 0.4) / rng.chisquare(4, (count, 1)) ** 0.5


def _with_copies(rng: Rng, count: int) -> np.ndarray:
    points = _alike(rng, count, 4, 0.7)
    points[:-NEW_ROWS] = points[rng.integers(150, size=count - NEW_ROWS)]
    return points


def _with_strays(rng: Rng, count: int) -> np.ndarray:
    points = _alike(rng, count, 4, 0.8)
    points[[3, 50, 200], [0, 0, 2]] = -999, -999, 1e6
    return points


LAWS: dict[str, tuple[int, Callable[[Rng, int], np.ndarray]]] = {
    "Two Gaussians at 0.5": (100, lambda rng, n: _alike(rng, n, 2, 0.5)),
    "Four Gaussians at 0.99": (2000, lambda rng, n: _alike(rng, n, 4, 0.99)),
    "Ten Gaussians, all correlated": (2000, lambda rng, n: _mixed(rng.normal(size=(n, 10)))),
    "Twenty Gaussians, all correlated": (20_000, lambda rng, n: _mixed(rng.normal(size=(n, 20)))),
    "A random walk of 50 steps": (400, lambda rng, n: rng.normal(size=(n, 50)).cumsum(axis=1)),
    "25 Gaussians at 0.7": (50, lambda rng, n: _alike(rng, n, 25, 0.7)),
    "Mixtures of six uniform sources": (3000, lambda rng, n: _mixed(rng.random((n, 6)))),
    "Mixtures of five Laplace sources": (3000, lambda rng, n: _mixed(rng.laplace(size=(n, 5)))),
    "A narrow parabola": (2000, lambda rng, n: _curve(rng, n, lambda t: [t, t * t], 0.05)),
    "A helix": (3000, lambda rng, n: _curve(rng, n, lambda t: [np.cos(3 * t), np.sin(3 * t), t], 0.08)),
    "A grid of 25 peaks": (2500, lambda rng, n: rng.normal(rng.integers(5, size=(n, 2)), 0.1)),
    "Two thin parallel sheets": (1000, _sheets),
    "Eleven clusters in 8 variables": (10_000, lambda rng, n: _clusters(rng, n, 8, 11)),
    "Three clusters in 30 variables": (1500, lambda rng, n: _clusters(rng, n, 30, 3)),
    "Two clusters in 4 variables": (60, lambda rng, n: _clusters(rng, n, 4, 2)),
    "Student's law, 4 degrees, 12 variables": (800, _student),
    "A Gaussian copula of 15 odd marginals": (1500, _marginals),
    "A Clayton copula": (2000, _clayton),
    "Six sorted uniform values": (1000, lambda rng, n: np.sort(rng.random((n, 6)))),
    "150 rows, resampled": (600, _with_copies),
    "Stray values": (400, _with_strays),
}  # fmt: skip
BUNDLED = {
    "Iris": lambda: datasets.load_iris().data,
    "Wine": lambda: datasets.load_wine().data,
    "Breast cancer": lambda: datasets.load_breast_cancer().data,
    "Diabetes, without its binary column": lambda: np.delete(datasets.load_diabetes().data, 1, axis=1),
}


def rows() -> Iterator[Row]:
    yield from summary(f"Log density within {SLACK} of the better peer's", beside_peers())
    yield from summary("Rank correlations of the samples", correlations())
    yield from summary("Correlations, conditionals, tails and mass, against closed forms", closed_forms())
    yield from summary("The chance of an atom, against its closed form", atoms())


def beside_peers(seed: int = 11) -> Iterator[Row]:
    sets = {
        name: (count, law(np.random.default_rng(seed), count + NEW_ROWS))
        for name, (count, law) in LAWS.items()
    }
    for name, load in BUNDLED.items():
        sets[name] = 2 * len(load()) // 3, np.random.default_rng(seed).permutation(load())
    for name, (count, points) in sets.items():
        X, new_X = np.split(points, [count])
        seconds, model = timed(partial(TreeDensity(random_state=0).fit, X))
        peers = peer_scores(X, new_X)
        ours = f"{duration(seconds)}, tree's weight {model.parts_[0][1]:.2f}"
        least = round(max(peers.values()) - SLACK, 3)
        yield at_least(
            f"{name}, {count:,} rows: log density", model.score(new_X), least, "", ours, _listed(peers)
        )


def correlations() -> Iterator[Row]:
    z = np.random.default_rng(1).normal(size=(2 * NEW_ROWS, 10))
    cases = {  # the rows, and the largest error allowed in a rank correlation of the samples
        "Scales 1e-30 and 1e30, offset 1e10": ((z[:, 1:4] + z[:, :1]) * [1e-30, 1e30, 1] + [0, 0, 1e10], 0.1),
        "Dependent log-normals": (np.exp(2 * (z[:, 1:3] + z[:, :1])), 0.1),
        "Four variables correlated at 0.99": (0.1 * z[:, 1:5] + z[:, :1], 0.1),
        "A narrow parabola": (np.c_[z[:, 0], z[:, 0] ** 2 + 0.05 * z[:, 1]], 0.1),
        "Ten variables, all correlated": (z @ np.random.default_rng(0).normal(size=(10, 10)), 0.1),
    }
    for name, (points, limit) in cases.items():
        X, new_X = np.split(points, 2)
        seconds, model = timed(partial(TreeDensity(random_state=0).fit, X))
        error = np.abs(stats.spearmanr(model.sample(4000))[0] - stats.spearmanr(points)[0]).max()
        case = f"{name}: worst error in the samples' rank correlations"
        ours = f"{duration(seconds)}, log density {model.score(new_X):.2f}"
        yield at_most(case, error, limit, "", ours)


def _listed(peers: dict[str, float]) -> str:
    return ", ".join(f"{peer} {score:.2f}" for peer, score in peers.items())


def _lost_correlation(X: np.ndarray, seed: int) -> float:
    drawn = TreeDensity(random_state=seed).fit(X).sample(20_000)
    return (np.corrcoef(X.T) - np.corrcoef(drawn.T))[np.triu_indices(X.shape[1], 1)].mean()


def closed_forms() -> Iterator[Row]:
    rng = np.random.default_rng(12)
    losses = [_lost_correlation(_alike(rng, 100, 5, 0.5), seed) for seed in range(10)]
    case = "Five Gaussians at 0.5, 100 rows: mean correlation that the samples lose, worst of 10 sets"
    yield at_most(case, max(losses), 0.1, ours=f"{np.mean(losses):.3f} on average", peer="the data's")

    ratings = (np.digitize(_alike(own, 100, 5, 0.6), [-1.2, -0.4, 0.4, 1.2]) for own in rng.spawn(10))
    losses = [_lost_correlation(X, 0) for X in ratings]
    case = "Five ratings, 100 rows: mean correlation that the samples lose, worst of 10 sets"
    yield at_most(case, max(losses), 0.1, ours=f"{np.mean(losses):.3f} on average", peer="the data's")

    # Given 3 of the logarithms at 1, each other one is normal with mean 2.4/2.6 and variance 1 − 1.92/2.6.
    model = TreeDensity(domain=(0, np.inf), random_state=0).fit(np.exp(_alike(rng, 5000, 8, 0.8)))
    drawn = model.conditional(dict.fromkeys(range(3), np.e)).sample(20_000)
    exact = stats.norm(2.4 / 2.6, np.sqrt(1 - 1.92 / 2.6))
    distance = max(stats.kstest(np.log(x), exact.cdf).statistic for x in drawn.T)
    case = "Eight log-normals at 0.8, 5,000 rows"
    yield at_most(f"{case}: Kolmogorov distance of conditionals given three", distance, 0.04, peer="formula")
    drawn = np.log(model.sample(10**6))
    tail = np.mean(drawn.sum(axis=1) > stats.norm.isf(1e-3, scale=np.sqrt(8 + 56 * 0.8)))
    yield at_most(f"{case}: relative error in a chance of 0.001", abs(tail / 1e-3 - 1), 0.3, peer="formula")
    logs, step = np.linspace(-12, 12, 1201, retstep=True)
    grid = np.exp(np.stack(np.meshgrid(logs, logs), axis=-1).reshape(-1, 2))
    mass = model.marginal([5, 2]).pdf(grid) @ grid.prod(axis=1) * step**2
    yield at_most(f"{case}: error in the mass of a pair's marginal", abs(mass - 1), 1e-4, peer="quadrature")


def atoms() -> Iterator[Row]:
    """Rain is a normal variable cut off at 0, correlated at 0.6 with three others; two days in five are dry."""
    points = (_alike(np.random.default_rng(13), 5000, 4, 0.6) + 0.25).clip([0, *[-np.inf] * 3])
    seconds, model = timed(partial(TreeDensity(random_state=0).fit, points))
    case, rain = "Rain that is 0 in 40% of 5,000 rows", model.sample(10**5)[:, 0]
    error = abs(np.mean(rain == 0) - stats.norm.cdf(-0.25)) + np.mean(rain < 0)
    yield at_most(
        f"{case}: error in the samples' share of 0 and below", error, 0.02, "", duration(seconds), "formula"
    )
    others = np.linspace(-1.5, 1.5, 7)
    chances = [model.conditional({1: 0.25 + other}).marginal(0).pdf([[0]])[0] for other in others]
    error = np.abs(chances - stats.norm.cdf(-0.25, 0.6 * others, 0.8)).max()
    yield at_most(
        f"{case}: worst error in the chance of 0, given another column", error, 0.05, peer="formula"
    )
