"""Naming vibrational states by the products of harmonic oscillators that they mostly consist of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from exacttensor.arithmetic import FLOAT64
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.hermite import Hermite
from exacttensor.errors import ProblemError
from exacttensor.formulas.symbols import X
from exacttensor.functions.tree import TreeFunction
from exacttensor.operators.problem.problem import Problem
from exacttensor.tensors.messages import Overlap
from exacttensor.tensors.tree_tensor import TreeTensor

LEAST_WEIGHT = 0.02
"""Every product that holds this share of a state is found."""
MAX_QUANTA = 63
_SHOWN_WEIGHT = 0.2
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Component(NamedTuple):
    """The quanta in each mode of a harmonic product, and its overlap with a state, whose square is its share."""

    quanta: tuple[int, ...]
    coefficient: float

    @property
    def name(self) -> str:
        """The product as chemists write it, such as ν₃ + 2ν₈. Modes count from 1."""
        excited = [(str(mode).translate(_SUBSCRIPTS), n) for mode, n in enumerate(self.quanta, 1) if n]
        return " + ".join(f"{n if n > 1 else ''}ν{mode}" for mode, n in excited) or "ground"


@dataclass(frozen=True, repr=False)
class Assignment:
    """The harmonic products that each hold at least 2% of a state, the largest first and with a positive sign."""

    components: tuple[Component, ...]

    @property
    def quanta(self) -> tuple[int, ...] | None:
        """The quanta of the largest product; None if the state is spread too thinly."""
        return self.components[0].quanta if self.components else None

    @property
    def name(self) -> str:
        """The name of the largest product."""
        return self.components[0].name if self.components else "mixed"

    def __repr__(self) -> str:
        shown = [
            one for k, one in enumerate(self.components) if k == 0 or one.coefficient**2 >= _SHOWN_WEIGHT
        ]
        return ", ".join(f"{abs(one.coefficient):.2f} {one.name}" for one in shown) or "mixed"


def oscillator_lengths(problem: Problem) -> list[float] | None:
    """Return each length (k/c)^¼ if H is Σ −k ∂² + c x² on the line plus terms of higher degree; or else None."""
    if not problem.is_schrodinger or any(
        domain.start.is_finite or domain.end.is_finite for domain in problem.domains
    ):
        return None
    curvatures = {}
    for coefficient, factors in problem.terms:
        powers = [factor.as_base_exp() for _, factor in factors]
        if not all(base == X and power.is_Integer and power > 0 for base, power in powers):
            return None
        if len(powers) == 1 and powers[0][1] == 2:
            curvatures[factors[0][0]] = float(coefficient)
        elif sum((power for _, power in powers), sympy.S.Zero) in (1, 2):
            return None
    if len(curvatures) < problem.dimension or min(curvatures.values()) <= 0:
        return None
    return [(float(kinetic) / curvatures[j]) ** 0.25 for j, kinetic in enumerate(problem.kinetics)]


def assign(problem: Problem, states: TreeFunction) -> tuple[Assignment, ...]:
    """Return the assignment of each output of a function whose outputs are orthonormal."""
    if (lengths := oscillator_lengths(problem)) is None:
        raise ProblemError(
            "assignments need normal coordinates: on the line, a polynomial potential with a positive x² term in "
            "each variable, and no other term of degree 1 or 2"
        )
    changes = dict(enumerate(map(_harmonic_overlaps, states.bases, lengths)))
    quanta, coefficients = large_entries(states.tensor.astype(FLOAT64).apply(changes), LEAST_WEIGHT)
    assignments = []
    for column in coefficients.T:
        order = np.argsort(-np.abs(column), kind="stable")[: np.count_nonzero(column**2 >= LEAST_WEIGHT)]
        signed = column[order] * np.sign(column[order[:1]])
        assignments.append(
            Assignment(tuple(map(Component, map(tuple, quanta[order].tolist()), signed.tolist())))
        )
    return tuple(assignments)


def _harmonic_overlaps(basis: Basis, length: float) -> np.ndarray:
    """Return the overlaps of an oscillator's states with a basis, by the trapezoidal rule."""
    t, step = np.linspace(-14, 14, 1401, retstep=True)
    oscillator = Hermite(min(2 * basis.size, MAX_QUANTA + 1)).orthonormal().evaluate(t)
    return oscillator.T @ basis.evaluate(length * t) * step * length**0.5


def large_entries(tensor: TreeTensor, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, d) indices, and (m, outputs) entries, whose squares sum to `least` or more over the outputs.

    From the leaves up, a subtree keeps the indices that have so much in all the entries that extend them. With K
    outputs of norm 1 there are at most K/least of those, so none of the large entries is missed.
    """
    tensor = tensor.orthogonalised()
    tree, cores = tensor.tree, [*tensor.arrays[:-1], np.ldexp(tensor.arrays[-1], tensor.exponent)]
    identities = [np.eye(core.shape[-1]) for core in cores]
    above = Overlap(tree).downward(cores, identities, [0] * len(cores), identities[-1])
    found: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for node, (core, children) in enumerate(zip(cores, tree.children, strict=True)):
        parts = [found.pop(child) for child in children]
        if not parts:
            parts = [
                (
                    np.outer(range(len(core)), np.eye(tree.dimension, dtype=int)[tree.variable[node]]),
                    np.eye(len(core)),
                )
            ]
        found[node] = _joined(core, parts, above[node], least)
    return found[tree.root]


def _joined(
    core: np.ndarray, parts: Sequence[tuple[np.ndarray, np.ndarray]], above: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the combinations of the children's indices that keep enough weight, and their channels' values."""
    indices, blocks = np.zeros((1, parts[0][0].shape[1]), int), core[None]
    for own, values in parts:
        kept_indices, kept_blocks = [indices[:0]], [blocks[:0, 0]]
        for index, block in zip(indices, blocks, strict=True):
            extended = np.tensordot(values, block, 1)
            heavy = (extended @ above * extended).sum(axis=tuple(range(1, extended.ndim))) >= least
            kept_indices.append(index + own[heavy])
            kept_blocks.append(extended[heavy])
        indices, blocks = np.concatenate(kept_indices), np.concatenate(kept_blocks)
    return indices, blocks
