"""Choosing a box around the states, and a grid on it, for Neumann bracketing."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from exacttensor.arithmetic import FLOAT64, Array
from exacttensor.arithmetic.rigorous.intervals import hull
from exacttensor.bases.basis import Basis
from exacttensor.certify.check.bracketing import Box, Grid, Outside, Shifted, shifted
from exacttensor.certify.check.forms import States
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.splitting import remainder, separable_part
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.witness import FAILURES, Witness
from exacttensor.certify.search.coercive import coercive_pieces
from exacttensor.certify.search.extra_states import orthonormal_tree
from exacttensor.formulas.symbols import X, power_of
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.cores.gauge import move_centre

Reach: TypeAlias = tuple[float, float]

GRIDS = {2: ((256, 150), (1024, 500)), 3: ((64, 250), (160, 700)), 4: ((24, 300), (44, 900))}
"""For each dimension, a first and a second try: the cells along each variable, and the standing waves."""
MAX_TERMS = 200
_GROWTHS = 4
_SMALL_SIZE = 32


def box_witnesses(
    operator: Hamiltonian,
    reaches: Sequence[Reach],
    grids: Sequence[tuple[int, int]],
    value: float,
    count: int,
) -> Iterator[Witness[Hamiltonian]]:
    """Yield a witness for `count` levels from each grid.

    The box starts as `reaches`, and grows to hold other places where V is below `value`.
    """
    if len(operator.all_terms) > MAX_TERMS:
        return
    # A box that lies off the origin is moved there, where the expanded powers do not cancel each other.
    powers = {j for term in operator.all_terms for j, factor in term.factors if power_of(factor)}
    offsets = tuple(
        (low + high) / 2 if j in powers and low * high > 0 else 0.0 for j, (low, high) in enumerate(reaches)
    )
    moved = [(low - offset, high - offset) for (low, high), offset in zip(reaches, offsets, strict=True)]
    for box in _boxes(shifted(operator, offsets) if any(offsets) else operator, moved, grids, value, count):
        yield Shifted(offsets, box) if any(offsets) else box


def _boxes(
    operator: Hamiltonian,
    reaches: Sequence[Reach],
    grids: Sequence[tuple[int, int]],
    value: float,
    count: int,
) -> Iterator[Box]:
    pieces = None
    with suppress(*FAILURES):
        if (found := coercive_pieces(operator)) is not None:
            separable_part(remainder(operator, found))
            pieces = found
    first, *finer = (Grid(cells, max(waves, 2 * count)) for cells, waves in grids)
    ends = reaches
    for _ in range(_GROWTHS):
        cuts = tuple(_cuts(part, *pair) for part, pair in zip(operator.parts, ends, strict=True))
        if len(levels := first.bounds(operator, cuts)) < count:
            return
        outside = Outside(pieces, float(value), max(float(levels[count - 1]), float(value)))
        least, well = outside.least(operator, cuts)
        if not (len(well) and np.isfinite(well).all()):
            for grid in (first, *(finer if least > value else ())) if least > -math.inf else ():
                yield Box(cuts, grid, outside)
            return
        ends = [
            (min(start, at - (high - low) / 2), max(end, at + (high - low) / 2))
            for (start, end), (low, high), at in zip(ends, reaches, well.tolist(), strict=True)
        ]


def state_reaches(states: States) -> list[Reach]:
    """Return for each variable the range outside which the states are small."""
    function = orthonormal_tree(states)
    pairs = zip(function.bases, _amplitudes(function), strict=True)
    return [reach(basis, columns, function.dimension) for basis, columns in pairs]


def leading_bases(states: States, digits: int) -> list[Basis]:
    """Return the bases, with the large ones cut to the functions that hold the states to so many digits."""
    if states.dimension > max(GRIDS) or all(basis.size <= _SMALL_SIZE for basis in states.bases):
        return list(states.bases)
    bases = []
    for basis, columns in zip(states.bases, _amplitudes(orthonormal_tree(states)), strict=True):
        tails = np.square(columns).sum(axis=1)[::-1].cumsum()
        needed = max(int((tails > tails[-1] * 10.0**-digits).sum()), _SMALL_SIZE)
        bases.append(basis.resized(min(needed, basis.size)))
    return bases


def _amplitudes(function: TreeFunction) -> list[Array]:
    """Return for each variable F such that F·Fᵀ is a multiple of its reduced density, in one walk of the tree."""
    tree, cores, found = function.tree, list(function.tensor.astype(FLOAT64).orthogonalised().arrays), {}
    for centre, leaf in pairwise([tree.root, *sorted(tree.leaf)]):
        move_centre(tree, cores, centre, leaf)
        found[leaf] = cores[leaf]
    return [found[leaf] for leaf in tree.leaf]


def reach(basis: Basis, columns: Array, dimension: int) -> Reach:
    """Return the range outside which some functions are small. A grid in more variables has less to spare."""
    columns = columns / np.linalg.norm(columns)
    mean, square = (np.vdot(columns, basis.matrix(X**n).rounded(FLOAT64) @ columns) for n in (1, 2))
    step = 2.0 ** (math.frexp(1.3 * math.sqrt(abs(square - mean**2)))[1] - 4)
    limits = hull(basis.domain.start)[1], hull(basis.domain.end)[0]
    points = np.clip(step * (round(mean / step) + np.arange(-128, 129)), *limits)
    density = np.square(basis.evaluate(points) @ columns).sum(1)
    seen = points[density >= density.max() * 10 ** (-14 / dimension)]
    return float(seen[0] - step), float(seen[-1] + step)


def _cuts(part: SturmLiouville, start: float, end: float) -> tuple[float | None, float | None]:
    """Return the cuts at `start` and `end`, or none where the domain's own end is near."""
    if "periodic" in part.ends:
        return None, None
    margin, first, last = (end - start) / 8, hull(part.domain.start)[1], hull(part.domain.end)[0]
    return float(start) if start - margin > first else None, float(end) if end + margin < last else None
