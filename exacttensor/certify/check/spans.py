"""Dense matrices, enclosed only between the few functions that a leaf of a tree spans.

That spares the products of size³ that orthonormalise each matrix, and the conversion of its entries to limbs.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flint import arb_mat

from exacttensor.arithmetic import Arithmetic, Array, Balls, precision
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.bases.basis import Basis, ChangedBasis
from exacttensor.bases.exact.guard_bits import GUARD_BITS
from exacttensor.bases.exact.matrix import ExactMatrix
from exacttensor.operators.tree_operator import TreeOperator


@dataclass(frozen=True, eq=False)
class Span:
    """The functions Σᵢ vectors[i, a] · basis[i], for `vectors` in `balls`."""

    basis: Basis
    vectors: Array
    balls: Balls


def form_in(matrix: Callable[[Basis], ExactMatrix], space: Basis | Span, arithmetic: Arithmetic) -> Array:
    """Return a form between the functions of a space, given its matrix in any basis."""
    if isinstance(space, Span):
        return arithmetic.array(matrix(space.basis).in_frame(space.vectors, space.balls))
    return matrix(space).rounded_in(arithmetic)


def on_spans(
    operator: TreeOperator, bases: Sequence[Basis], cores: Sequence[Array], balls: Balls
) -> tuple[list[Basis | Span], list[Array]]:
    """Return a space for each variable, and the cores of the same states in those.

    A variable gets the span of its leaf if it has dense matrices that hardly any other shares.
    """
    spaces, cores, users = list[Basis | Span](bases), list(cores), Counter(bases)
    for j, (leaf, basis) in enumerate(zip(operator.tree.leaf, bases, strict=True)):
        if users[basis] > 2:
            continue
        changes = [basis.change] if isinstance(basis, ChangedBasis) else []
        if any(one.is_deferred for one in (*changes, *(c.matrix(basis.raw) for c in operator.leaves[j]))):
            with precision(balls.bits + 2 * GUARD_BITS):
                vectors, exponent = balls.split(balls.array(cores[leaf]))
                cores[leaf] = balls.ldexp(balls.eye(vectors.shape[1]), exponent)
                for change in changes:
                    vectors = from_matrix(change.enclosure().transpose() * arb_mat(vectors.tolist()))
            spaces[j] = Span(basis.raw, vectors, balls)
    return spaces, cores
