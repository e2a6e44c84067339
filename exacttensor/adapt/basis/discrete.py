"""Product states of the discrete variables, by Hartree's iteration, for a solve to start from."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from exacttensor.adapt.basis.potential_1d import Profile
from exacttensor.adapt.basis.survey import Well
from exacttensor.arithmetic import Array
from exacttensor.operators.problem.problem import Problem

MOST_SURFACES = 8
PASSES = 6


class DiscreteTerm(NamedTuple):
    """A number times a matrix on each of some discrete variables."""

    coefficient: float
    matrices: tuple[tuple[int, Array], ...]


@dataclass(frozen=True, eq=False)
class DiscreteWell(Well):
    """A discrete variable in the state `vector`. Its basis is complete, so it has no error and never grows."""

    vector: Array

    def stirred(self, frame: Array, rng: np.random.Generator) -> Array:
        """Return orthonormal columns turned a little at random.

        A product of spins is often an exact eigenstate, or has a conserved quantity that no sweep would change.
        """
        size = len(frame)
        return np.linalg.qr(frame + rng.standard_normal(frame.shape) / (4 * math.sqrt(size)))[0]


def trial_states(
    sizes: Mapping[int, int], alone: Sequence[DiscreteTerm], moving: Sequence[DiscreteTerm]
) -> list[dict[int, Array]]:
    """Return unit vectors for the discrete variables, once for each potential surface that is worth a look.

    `alone` are the terms in discrete variables only, and `moving` those that act on continuous ones too. A
    variable in the latter takes each eigenvector of their sum in turn, and then each level; the others relax.
    """
    rng, sums = np.random.default_rng(0), defaultdict[int, Array | int](int)
    for term in moving:
        for j, matrix in term.matrices:
            sums[j] += (matrix + matrix.T) * term.coefficient * rng.uniform(1, 2)
    own = _fields(alone)
    choices = {}
    for j, total in sums.items():
        vectors = np.vstack([np.eye(sizes[j]), np.linalg.eigh(total)[1].T])
        is_new = np.triu(abs(vectors @ vectors.T) > 0.95, 1).sum(axis=0) == 0
        field = _field(j, sizes[j], own[j], {})
        choices[j] = sorted(vectors[is_new], key=lambda vector, field=field: vector @ field @ vector)  # type: ignore[misc]
    count = min(max(map(len, choices.values()), default=1), MOST_SURFACES)
    return [
        _relaxed(sizes, own, {j: some[k % len(some)] for j, some in choices.items()}) for k in range(count)
    ]


def _fields(terms: Sequence[DiscreteTerm]) -> dict[int, list[DiscreteTerm]]:
    """Return the terms that act on each variable."""
    acting = defaultdict(list)
    for term in terms:
        for j, _ in term.matrices:
            acting[j].append(term)
    return acting


def _field(variable: int, size: int, terms: Sequence[DiscreteTerm], states: Mapping[int, Array]) -> Array:
    """Return a variable's mean-field matrix. Another without a state is averaged over its levels."""
    field = np.zeros((size, size))
    for coefficient, matrices in terms:
        means = (
            states[j] @ matrix @ states[j] if j in states else matrix.trace() / len(matrix)
            for j, matrix in matrices
            if j != variable
        )
        field += coefficient * math.prod(means) * dict(matrices)[variable]
    return (field + field.T) / 2


def _relaxed(
    sizes: Mapping[int, int], terms: Mapping[int, list[DiscreteTerm]], held: Mapping[int, Array]
) -> dict[int, Array]:
    """Place the variables in turn, in the field of those before them, so that a chain gets no domain wall."""
    rng, states = np.random.default_rng(0), dict(held)
    for turn in range(PASSES):
        for j, size in sizes.items():
            if j not in held:
                field = _field(j, size, terms[j], states)
                noise = rng.standard_normal((size, size)) * (abs(field).max() or 1) * 10.0 ** (-1 - turn)
                states[j] = np.linalg.eigh(field + noise + noise.T)[1][:, 0]
    return states


def discrete_wells(
    problem: Problem, states: Mapping[int, Array], terms: Sequence[DiscreteTerm], continuous: float
) -> dict[int, Well]:
    """Return the wells of given states. `continuous` is the kinetic energy of the continuous variables.

    As for an oscillator, a well's energy is a quarter of its first gap; but no less than that of its couplings.
    """
    acting, wells = _fields(terms), dict[int, Well]()
    for j, vector in states.items():
        levels = np.linalg.eigvalsh(_field(j, len(vector), acting[j], states))
        coupled = (term for term in acting[j] if len(term.matrices) > 1)
        sizes = [abs(c) * math.prod(abs(m).max() for _, m in matrices) for c, matrices in coupled]
        gaps = np.diff(levels)
        gap = max([*gaps[gaps > 1e-9 * abs(levels).max()][:1], *sizes], default=0)
        energy = min(gap / 4 or math.inf, continuous or math.inf)
        points = np.arange(len(vector), dtype=float)
        profile = Profile(4 * (energy if energy < math.inf else 1), (), problem.domains[j], "discrete")
        profile = replace(profile, weight=problem.weights[j])
        wells[j] = DiscreteWell(profile, points, vector**2, float(points @ vector**2), 1.0, vector)
    return wells
