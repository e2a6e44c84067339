"""The reduced density of a state: its square, integrated over all variables but a few."""

from collections.abc import Sequence
from math import prod

import numpy as np
import sympy

from exacttensor.arithmetic import Array
from exacttensor.bases.multiplication import multiplication
from exacttensor.functions.tree import TreeFunction
from exacttensor.tensors.cores.gauge import require_floating
from exacttensor.tensors.limits import check_entries
from exacttensor.tensors.tree_tensor import TreeTensor


def reduced_density(
    state: TreeFunction, variables: Sequence[int], weights: Sequence[sympy.Expr]
) -> TreeFunction:
    """Return ∫ |state|² · Π weights[k] dxₖ over the variables k that are not kept, divided by the whole integral.

    It is a function of `variables`, in that order, on bases that hold it exactly. With the cores orthogonal
    towards the node where the paths from those variables meet, only the nodes on the paths are visited.
    """
    bases = [basis.orthonormal_under(weight) for basis, weight in zip(state.bases, weights, strict=True)]
    tree, arithmetic = state.tree, require_floating(state.arithmetic, "a density")
    paths = [[tree.leaf[variable]] for variable in variables]
    while len({path[-1] for path in paths}) > 1:
        lowest = min(paths, key=lambda path: path[-1])  # parents come after their children
        lowest.append(tree.parent[lowest[-1]])
    centre = paths[0][-1]
    cores = list(state.with_bases(bases).tensor.orthogonalised(centre).arrays)
    targets, tables = zip(*(multiplication(bases[j], bases[j]) for j in variables), strict=True)
    check_entries(prod(target.size for target in targets), arithmetic, "the density")

    # A message is (coefficients of the kept variables below, bra's rank, ket's rank).
    messages: dict[int, Array] = {}
    kept: dict[int, list[int]] = {}
    with arithmetic.context():
        flat = cores[centre].ravel()
        cores[centre] = cores[centre] / arithmetic.sqrt(arithmetic.matmul(arithmetic.conjugate(flat), flat))
        for node in sorted({node for path in paths for node in path}):
            core, variable = cores[node], tree.variable[node]
            if variable is None:
                legs = [leg for leg, child in enumerate(tree.children[node]) if child in messages]
                arriving = [messages.pop(tree.children[node][leg]) for leg in legs]
                kept[node] = [place for leg in legs for place in kept[tree.children[node][leg]]]
            else:
                legs, kept[node] = [0], [list(variables).index(variable)]
                arriving = [tables[kept[node][0]].rounded_in(arithmetic).reshape(-1, len(core), len(core))]
            # At the centre, the last message is closed with what the others leave, which saves its axis.
            if node == centre:
                closing = arriving.pop()
            ket = core[None]
            for leg, message in zip(legs, arriving, strict=False):
                check_entries(ket.size * len(message), arithmetic, "the density")
                ket = np.moveaxis(
                    arithmetic.tensordot(message, ket, (2, leg + 1)), (2, 0, 1), (0, 1, leg + 2)
                )
                ket = ket.reshape(-1, *core.shape)
            others = [
                leg for leg in range(core.ndim) if leg != (core.ndim - 1 if node != centre else legs[-1])
            ]
            pairs = arithmetic.tensordot(
                ket, arithmetic.conjugate(core), ([leg + 1 for leg in others], others)
            )
            messages[node] = pairs.swapaxes(1, 2)
        values = arithmetic.real_part(arithmetic.tensordot(messages[centre], closing, ([1, 2], [1, 2])))
    values = values.reshape([targets[place].size for place in kept[centre]]).transpose(
        np.argsort(kept[centre])
    )
    return TreeFunction(TreeTensor.from_dense(values, tol=0, arithmetic=arithmetic.real), targets)
