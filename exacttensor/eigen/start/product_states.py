"""The lowest sums of one level for each variable, and their product states as one tree tensor."""

import heapq
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from exacttensor.arithmetic import Array, Floating
from exacttensor.tensors.tree import DimensionTree

Excitation: TypeAlias = tuple[tuple[int, int], ...]
"""The variables that are not in their lowest level, each with its level, in ascending order."""


def lowest_excitations(gaps: Sequence[Sequence[Any]], count: int) -> list[Excitation]:
    """Return the `count` product states of least Σ gaps[variable][level], or all if there are fewer.

    Each `gaps[variable]` ascends from 0. Only the `count` variables with the least first gap can take part.
    """
    excitable = [variable for variable, levels in enumerate(gaps) if len(levels) > 1]
    best: list[tuple[Any, Excitation]] = [(0, ())]
    for variable in sorted(heapq.nsmallest(count - 1, excitable, key=lambda variable: gaps[variable][1])):
        raised = [
            (energy + gap, (*excitation, (variable, level)))
            for level, gap in enumerate(gaps[variable][1:count], start=1)
            for energy, excitation in best[: count // (level + 1)]
        ]
        best = sorted(best + raised, key=lambda state: state[0])[:count]
    return [excitation for _, excitation in best]


def product_cores(
    tree: DimensionTree, vectors: Sequence[Array], excitations: Sequence[Excitation], arithmetic: Floating
) -> list[Array]:
    """Return cores, orthogonal towards the root, whose output k is the product state `excitations[k]`.

    `vectors[variable]` holds one orthonormal column for each level. No rank exceeds the number of states.
    """
    levels = np.zeros((tree.dimension, len(excitations)), int)
    for state, excitation in enumerate(excitations):
        for excited, level in excitation:
            levels[excited, state] = level
    one = arithmetic.scalar(1)
    cores: list[Array] = []
    labels: list[list[int]] = []
    for node, variable in enumerate(tree.variable):
        children = tree.children[node]
        below = [labels[child] for child in children] if variable is None else [levels[variable].tolist()]
        keys = list(zip(*below, strict=True))
        columns = {key: column for column, key in enumerate(dict.fromkeys(keys))}
        labels.append([columns[key] for key in keys])
        if variable is not None:
            cores.append(vectors[variable][:, [level for (level,) in columns]])
            continue
        core = arithmetic.zeros((*(cores[child].shape[-1] for child in children), len(columns)))
        for key, column in columns.items():
            core[(*key, column)] = one
        cores.append(core)
    return cores
