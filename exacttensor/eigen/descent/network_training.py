"""Training a tensor neural network on its quadrature Rayleigh quotient: Adam, then L-BFGS."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import FLOAT64
from exacttensor.eigen.descent.network_quotient import GAUSS_POINTS, NetworkQuotient
from exacttensor.functions.network import NetworkFunction, Windows
from exacttensor.functions.network_layers import random_layers
from exacttensor.operators.problem.problem import Problem
from exacttensor.optimize import LBFGS, Adam, Optimiser
from exacttensor.optimize.driver import run
from exacttensor.optimize.schedules import one_cycle
from exacttensor.tensors.limits import check_entries

WIDTH = 20
PANELS = 6
ADAM_STEPS = 300
LEARNING_RATE = 0.01

DEPTH = 10.0
"""A window ends where the state has decayed by about exp(−DEPTH), which costs the square of that."""


@dataclass(frozen=True)
class NetworkDescent:
    """The normalised network, and the loss before each step and after the last.

    `quotient` is the last loss again, on twice the panels, which training has not seen.
    """

    function: NetworkFunction
    history: tuple[float, ...]
    quotient: float
    panels: int
    interrupted: bool


def random_network(
    problem: Problem, wells: Sequence[Well], rank: int, width: int, seed: int
) -> NetworkFunction:
    """Return a network whose factors are all near their envelope, so that terms overlap for every d."""
    dimension, rng = problem.dimension, np.random.default_rng(seed)
    check_entries(
        dimension
        * (40 * width * (width + rank) + 10 * PANELS * GAUSS_POINTS * (width + rank) + 20 * rank**2),
        FLOAT64,
        "the network's training",
    )
    ends, pinned = zip(*map(_window, wells), strict=True)
    periodic = np.array(problem.boundaries) == "periodic"
    windows = Windows(np.array(ends), np.array(pinned), periodic, inputs=2 if periodic.any() else 1)
    layers = random_layers(dimension, (windows.inputs, width, width), rng)
    layers[0] *= 3  # a state is several times narrower than its window
    weights = rng.normal(0, 0.3 / math.sqrt(dimension * width), (dimension, rank, width))
    return NetworkFunction(problem.domains, windows, (*layers, weights, np.ones((dimension, rank, 1))))


def train_network(
    problem: Problem,
    wells: Sequence[Well],
    start: NetworkFunction,
    steps: int,
    *,
    learning_rate: float = LEARNING_RATE,
    target: float = -math.inf,
    progress: bool = False,
) -> NetworkDescent:
    """Take up to `steps` steps, and stop early at a loss of `target`. Ctrl-C returns the state so far."""
    edges = _panel_edges(wells, start.windows)
    objective = NetworkQuotient(problem, start.windows, edges, start.rank)
    adam_steps = min(ADAM_STEPS, steps // 2)
    stages: list[tuple[Optimiser, int]] = [
        (Adam(one_cycle(learning_rate, adam_steps)), adam_steps),
        (LBFGS(), steps - adam_steps),
    ]
    parameters, history = list(start.parameters), []
    label = "tnn" if progress else None

    def reached(step: int, loss: float, parameters: list[np.ndarray]) -> bool:
        return loss <= target

    with np.errstate(all="ignore"):
        for optimiser, count in stages:
            found = run(objective, parameters, optimiser, count, FLOAT64, reached, True, label)
            parameters = found.parameters
            history += found.history
            if found.interrupted:
                break

    halved = np.sort(np.hstack([edges, (edges[:, 1:] + edges[:, :-1]) / 2]))
    finer = NetworkQuotient(problem, start.windows, halved, start.rank)
    scale = math.exp(-finer.squared_norm(parameters).log() / (2 * problem.dimension))
    parameters[-2:] = (array * scale for array in parameters[-2:])
    return NetworkDescent(
        NetworkFunction(problem.domains, start.windows, tuple(parameters)),
        (*history, objective(parameters)[0]),
        finer(parameters)[0],
        edges.shape[1] - 1,
        found.interrupted,
    )


def _window(well: Well) -> tuple[tuple[float, float], tuple[bool, bool]]:
    """Return a variable's window and its pinned ends: the domain, cut where it runs far past the state."""
    profile = well.profile
    start, end = profile.ends
    if profile.boundary == "periodic":
        return (start, end), (False, False)
    left, right, _ = well.extent(DEPTH)
    cuts = left - start > (right - left) / 2, end - right > (right - left) / 2
    dirichlet = profile.boundary == "dirichlet"
    window = left if cuts[0] else start, right if cuts[1] else end
    return window, (dirichlet or cuts[0], dirichlet or cuts[1])


def _panel_edges(wells: Sequence[Well], windows: Windows) -> np.ndarray:
    """Return equally many panels for each variable, which break at the potential's kinks and resolve its waves."""
    rows, count = [], 0
    for well, (start, end) in zip(wells, windows.ends, strict=True):
        rows.append([start, *(kink for kink in map(float, well.profile.kinks) if start < kink < end), end])
        turns = well.profile.wavenumber(start, end) * (end - start) / (2 * math.pi)
        count = max(count, len(rows[-1]) - 2 + max(PANELS, math.ceil(turns)))
    return np.array([_divided(np.array(row), count) for row in rows])


def _divided(breaks: np.ndarray, count: int) -> np.ndarray:
    """Return the edges of `count` panels that include `breaks`, with the longest as short as it can be."""
    lengths, shares = np.diff(breaks), np.ones(len(breaks) - 1, int)
    for _ in range(count - len(shares)):
        shares[np.argmax(lengths / shares)] += 1
    return np.interp(np.arange(count + 1), np.r_[0, np.cumsum(shares)], breaks)
