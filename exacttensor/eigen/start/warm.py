"""The bases and the start of a solve. An earlier result is one candidate among the usual ones."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from exacttensor.adapt.basis.choose import choose_basis, first_size, stride
from exacttensor.adapt.basis.projection import holds, overlaps
from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.hermite import Hermite
from exacttensor.eigen.settings import SolveSettings, States
from exacttensor.eigen.start.product_states import lowest_excitations
from exacttensor.functions.tree import TreeFunction


class Start(NamedTuple):
    """Orthonormal bases, and the earlier states in them, if any. If `suffices`, no others need be tried."""

    bases: list[Basis]
    states: States | None
    suffices: bool


def choose_start(settings: SolveSettings, wells: Sequence[Well], depth: float, largest: int) -> Start:
    """Return the bases that suit the wells. Those of an earlier solve of this problem stay, if they hold them."""
    earlier = settings.start

    @cache
    def choose(well: Well, levels: int, size: int | None, old: Basis | None) -> Basis:
        if (
            old
            and settings.continues
            and stride(old, well)
            and holds(old, well, well.packets or ((well.mean, well.width),))
        ):
            return old.resized(size or old.size)
        if size:
            return choose_basis(well, size, depth)
        usual = _first_basis(well, levels, depth, largest)
        has_grown = isinstance(old, Hermite) and isinstance(usual, Hermite) and old.size > usual.size
        return choose_basis(well, old.size, depth) if old and has_grown else usual

    nothing = [None] * len(wells)
    olds = _orthonormal(earlier.bases, wells) if earlier else nothing
    bases = list(map(choose, wells, _levels(wells, settings.states), settings.sizes or nothing, olds))
    if earlier is None:
        return Start(bases, None, False)
    is_kept = settings.continues and all(
        old and new == old.resized(new.size) for new, old in zip(bases, olds, strict=True)
    )
    # A sweep never leaves its minimum or its symmetry. Only a search that has compared them goes on to N digits.
    has_compared = exceeds_float64(earlier) or (settings.start_is_whole and not wells[0].packets)
    suffices = is_kept and has_compared and settings.known_states >= settings.states
    return Start(bases, projected(earlier, bases, wells, depth), suffices)


def _first_basis(well: Well, levels: int, depth: float, largest: int) -> Basis:
    """Return a small basis, doubled once or twice if it then holds a state in each minimum.

    A minimum that the first states miss may never be found.
    """
    size = first_size(well, levels, depth)
    bases = (choose_basis(well, min(factor * size, largest), depth) for factor in (1, 2, 4))
    smallest = next(bases)
    return next((basis for basis in chain([smallest], bases) if holds(basis, well, well.packets)), smallest)


def _orthonormal(bases: Sequence[Basis], wells: Sequence[Well]) -> list[Basis]:
    return [basis.orthonormal_under(well.profile.weight) for basis, well in zip(bases, wells, strict=True)]


def _levels(wells: Sequence[Well], states: int) -> list[int]:
    """Return how many levels of each variable the first bases must hold: all that the low products excite."""
    levels, count = [min(states, 4)] * len(wells), 3 * states // 2
    if states > 4:
        gaps = [(well.energy * np.arange(count)).tolist() for well in wells]
        for variable, level in chain(*lowest_excitations(gaps, count)):
            levels[variable] = max(levels[variable], level + 1)
    return levels


def projected(states: States, bases: Sequence[Basis], wells: Sequence[Well], depth: float) -> States | None:
    """Return the projection of some states on other bases, or None if it leaves next to nothing of them."""
    states = states.with_bases(_orthonormal(states.bases, wells))
    if states.bases == tuple(bases):
        return states
    matrix = cache(lambda new, old, well: states.arithmetic.array(overlaps(new, old, well, depth)))
    changes = dict(enumerate(map(matrix, bases, states.bases, wells)))
    result: States = type(states)(states.tensor.apply(changes), bases)  # type: ignore[arg-type]
    shares = (result.astype(FLOAT64).scaled_norm() / states.astype(FLOAT64).scaled_norm()).value()
    return result if np.min(shares) > 0.01 else None


def exceeds_float64(states: States | None) -> bool:
    """Say whether a tree state holds digits that float64 would lose."""
    if not isinstance(states, TreeFunction):
        return False
    arithmetic, root = states.arithmetic, states.tensor.cores[-1]
    with arithmetic.context():
        return bool((arithmetic.array(arithmetic.to_float(root)) != arithmetic.array(root)).any())
