"""Enclosures of ⟨u, u⟩ and ⟨u, Au⟩ for a CP function.

Each pair of terms is a product of scalars, so balls lose only about log₁₀ d digits.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from flint import arb

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array, Balls
from exacttensor.arithmetic.rigorous.expressions import enclose
from exacttensor.arithmetic.rigorous.limbs import Limbs
from exacttensor.bases.basis import Basis
from exacttensor.bases.exact.guard_bits import magnitude
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.operators.cp.contraction import CPContraction
from exacttensor.operators.discrete import DiscreteOperator, with_matrices
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.tree_operator import TreeOperator

_BATCH = 128  # variables at a time, so that the limbs stay in the cache


def cp_forms(
    operator: DiscreteOperator, factors: Sequence[Array], count: int, mixings: Sequence[Array] = ()
) -> Array:
    """Return balls of shape (2, 1, 1), from an operator in balls and factors of float64 or balls.

    `mixings` are those of `discretise_shared`. Variables with the same matrices and factor are contracted once.
    """
    balls, rank = operator.arithmetic, factors[0].shape[1]
    # The bytes of an object array are addresses, which are equal only for the same numbers.
    keys = [
        (id(operator.matrices[j]), id(mixings[j]) if mixings else 0, f.tobytes())
        for j, f in enumerate(factors)
    ]
    variable_of = {key: variable for variable, key in enumerate(keys)}
    groups: dict[int, list[int]] = {}
    for key, variable in variable_of.items():
        groups.setdefault(key[0], []).append(variable)
    place = {keys[variable]: n for n, variable in enumerate(j for group in groups.values() for j in group)}
    contraction = CPContraction(operator, rank, [place[key] for key in keys], compiled=False)
    with balls.context():
        for group in groups.values():
            stack = np.stack([factors[j].T for j in group])
            mixing = np.stack([mixings[j] for j in group]) if mixings else None
            forms = np.concatenate(pair_forms(operator.matrices[group[0]], stack, balls, count, mixing))
            first = contraction.starts[place[keys[group[0]]]]
            contraction.overlaps[first : first + len(forms)] = forms
        return np.array([form.mantissa for form in contraction.forms()]).reshape(2, 1, 1)


def discretise_shared(
    operator: TreeOperator, bases: Sequence[Basis], balls: Balls
) -> tuple[DiscreteOperator, list[Array]]:
    """Return the operator with the matrices that variables share in the place of their channels, and the mixings.

    Channel c of variable j is Σₖ mixings[j][c, k] · matrices[j][k].
    """
    stacks: dict[tuple[tuple[int, ...], ...], tuple[Array, list[ExactMatrix]]] = {}

    @cache
    def mixed(channels: tuple[LocalOperator, ...], basis: Basis) -> tuple[Array, Array]:
        sums = [local.matrix(basis).summands for local in channels]
        shares = [(c, constant, matrix) for c, one in enumerate(sums) for constant, matrix in one]
        key = tuple(tuple(id(matrix) for _, matrix in one) for one in sums)
        if key not in stacks:  # which keeps the matrices, and so their identities
            matrices = [matrix for *_, matrix in shares]
            stacks[key] = np.stack([matrix.rounded_in(balls) for matrix in matrices]), matrices
        mixing = np.full((len(sums), len(shares)), arb(0))
        for k, (c, constant, _) in enumerate(shares):
            mixing[c, k] = enclose(constant)
        return stacks[key][0], mixing

    with balls.context():
        matrices, mixings = zip(*map(mixed, operator.leaves, bases), strict=True)
    return with_matrices(operator, matrices, balls), list(mixings)


def pair_forms(
    matrices: Array, stack: Array, balls: Arithmetic, count: int, mixing: Array | None = None
) -> Array:
    """Enclose vᵢᵀ M vⱼ for each of K matrices and the pairs i ≤ j of each (r, size) block of vectors in a stack.

    The result has shape (blocks, K, pairs). With a `mixing` of shape (blocks, C, K), it holds C combinations.
    """
    limbs, exponents = Limbs.normalised(matrices, count)
    side_by_side = limbs.rearranged(lambda limbs: limbs.swapaxes(1, 2)).reshape(stack.shape[2], -1)
    (rows, columns), found = np.triu_indices(stack.shape[1]), []
    for start in range(0, len(stack), _BATCH):
        batch = stack[start : start + _BATCH]
        blocks, rank, size = batch.shape
        scales = (FLOAT64 if batch.dtype == np.float64 else balls).split(batch, -1)[1]
        terms = Limbs.of(batch, count, -scales[..., None])
        images = (terms.reshape(-1, size) @ side_by_side).reshape(blocks, -1, size)
        products = (images @ terms.transposed()).reshape(blocks, rank, len(exponents), rank)
        pairs, shifts = products.rearranged(lambda limbs: limbs.swapaxes(2, 3)[..., rows, columns]), exponents
        if mixing is not None:
            constants = mixing[start : start + _BATCH]
            sizes = np.vectorize(magnitude, otypes=[np.int64])(constants) + exponents
            shifts = sizes.max(axis=-1).clip(min=-(2**30))
            pairs = Limbs.of(constants, count, exponents - shifts[..., None]) @ pairs
        found.append(pairs.balls((scales[:, rows] + scales[:, columns])[:, None] + shifts[..., None]))
    return np.concatenate(found)
