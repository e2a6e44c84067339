"""Enclosures of ⟨u, u⟩ and ⟨u, Au⟩ for a CP function.

Each pair of terms is a product of scalars, so balls lose only about log₁₀ d digits.
"""

from collections.abc import Sequence

import numpy as np

from exacttensor.arithmetic import FLOAT64, Arithmetic, Array
from exacttensor.arithmetic.rigorous.limbs import Limbs
from exacttensor.operators.cp.contraction import CPContraction
from exacttensor.operators.discrete import DiscreteOperator

_BATCH = 128  # variables at a time, so that the limbs stay in the cache


def cp_forms(operator: DiscreteOperator, factors: Sequence[Array], count: int) -> Array:
    """Return balls of shape (2, 1, 1), from an operator in balls and factors of float64 or balls.

    Variables with the same matrices and the same factor are contracted once.
    """
    balls, rank = operator.arithmetic, factors[0].shape[1]
    # The bytes of an object array are addresses, which are equal only for the same numbers.
    keys = [
        (id(matrices), factor.tobytes()) for matrices, factor in zip(operator.matrices, factors, strict=True)
    ]
    variable_of = {key: variable for variable, key in enumerate(keys)}
    groups: dict[int, list[int]] = {}
    for key, variable in variable_of.items():
        groups.setdefault(key[0], []).append(variable)
    place = {keys[variable]: n for n, variable in enumerate(j for group in groups.values() for j in group)}
    contraction = CPContraction(operator, rank, [place[key] for key in keys], compiled=False)
    with balls.context():
        for group in groups.values():
            matrices, exponents = Limbs.normalised(operator.matrices[group[0]], count)
            for start in range(0, len(group), _BATCH):
                batch = group[start : start + _BATCH]
                overlaps = _overlaps(matrices, exponents, np.stack([factors[j].T for j in batch]), balls)
                first = contraction.starts[place[keys[batch[0]]]]
                contraction.overlaps[first : first + len(overlaps)] = overlaps
        return np.array([form.mantissa for form in contraction.forms()]).reshape(2, 1, 1)


def _overlaps(matrices: Limbs, exponents: Array, stack: Array, balls: Arithmetic) -> Array:
    """Return a row for each variable and channel, with a column for each pair of terms."""
    variables, rank, size = stack.shape
    scales = (FLOAT64 if stack.dtype == np.float64 else balls).split(stack, -1)[1]
    terms = Limbs.of(stack, len(matrices.limbs), -scales[..., None])
    side_by_side = matrices.rearranged(lambda limbs: limbs.swapaxes(1, 2)).reshape(size, -1)
    images = (terms.reshape(-1, size) @ side_by_side).reshape(variables, -1, size)
    products = (images @ terms.transposed()).reshape(variables, rank, len(exponents), rank)
    rows, columns = np.triu_indices(rank)
    pairs = products.rearranged(lambda limbs: limbs.swapaxes(2, 3)[..., rows, columns])
    shifts = (scales[:, rows] + scales[:, columns])[:, None] + exponents[:, None]
    return pairs.balls(shifts).reshape(-1, len(rows))
