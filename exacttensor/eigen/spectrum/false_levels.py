"""The levels that fixed bases hold past a barrier, found by a rough search that starts there."""

from collections.abc import Sequence

import numpy as np

from exacttensor.adapt.basis.couplings import Couplings
from exacttensor.adapt.basis.landscape import Landscape
from exacttensor.adapt.basis.projection import gaussian_coefficients
from exacttensor.adapt.basis.survey import Well, quanta_of
from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.bases.basis import Basis
from exacttensor.eigen.spectrum.barrier import STARTS, excitations, is_past_barrier
from exacttensor.eigen.spectrum.contraction import ChainContraction
from exacttensor.eigen.spectrum.shared_bases import SharedBases
from exacttensor.eigen.start.product_states import product_cores
from exacttensor.eigen.start.states import orthonormal_states
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.tree_tensor import TreeTensor

MOST_LEVELS, RANK, SWEEPS = 12, 24, 20


def false_levels(
    problem: Problem,
    contraction: ChainContraction,
    bases: Sequence[Basis],
    wells: Sequence[Well],
    ground: float,
    top: float,
) -> tuple[float, ...]:
    """Return estimates of levels below `top` that lie past the barrier of the well whose level is `ground`."""
    quanta, tree, products = quanta_of(wells), contraction.tree, []
    for shifts in _holes(problem, bases, wells, top - ground):
        means = [well.mean + shift * well.width for well, shift in zip(wells, shifts, strict=True)]
        columns = map(gaussian_coefficients, bases, means, (well.width for well in wells))
        vectors = [column[:, None] / np.linalg.norm(column) for column in columns]
        products.append(TreeTensor(tree, product_cores(tree, vectors, [()], FLOAT64)))
    if not products:
        return ()
    cores = orthonormal_states(tree, TreeTensor.sum_of(products, stack=True).arrays, FLOAT64)
    spacing = min(well.energy for well in wells)
    shared = SharedBases(contraction, cores, spacing, np.random.default_rng(0), max_rank=RANK, explores=False)
    found = np.zeros(0)
    for sweep in range(SWEEPS):
        before = shared.values
        shared.sweep(np.ones(len(before)), 1e-6 * spacing)
        values, falls = shared.values, before - shared.values
        is_false = is_past_barrier(excitations(tree, shared.engine.cores, quanta), values - ground, quanta)
        if np.count_nonzero(is_false & (values < top)) < len(found):  # a state of the well has taken a place
            break
        found = values[is_false & (values < top)]
        if sweep > 1 and values[-1] < top and len(found) and len(values) < MOST_LEVELS:
            shared.widen(min(len(values), MOST_LEVELS - len(values)))
        elif sweep > 1 and not (is_false & (falls > 1e-5 * spacing) & (values - 10 * falls < top)).any():
            break
    return tuple(found.tolist())


def _holes(problem: Problem, bases: Sequence[Basis], wells: Sequence[Well], height: float) -> list[Array]:
    """Return a few distinct far minima, within reach of the bases, that lie less than `height` above the well."""
    landscape = Landscape(Couplings(problem), wells, alone_too=True)
    reach = 2 * np.sqrt([basis.size - 1 for basis in bases]) * (quanta_of(wells) > 0)
    shifts = reach * np.random.default_rng(0).uniform(-1, 1, (STARTS, len(wells)))
    for step in np.geomspace(0.3, 0.003, 60):
        slopes = np.nan_to_num(landscape.slopes(shifts)[1])
        shifts = np.clip(shifts - step * reach * np.sign(slopes), -reach, reach)
    heights = (landscape.energies(shifts) - landscape.energies(0 * shifts[:1])) * landscape.unit
    holes: list[Array] = []
    for point in shifts[np.argsort(heights)[: np.count_nonzero(heights < height)]]:
        if all(np.linalg.norm(point - other) > 4 for other in (0, *holes)):
            holes.append(point)
    return holes[: MOST_LEVELS // 3]
