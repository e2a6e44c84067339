"""Dense matrices, enclosed only between the few functions that a leaf of a tree spans.

That spares the products of size³ that orthonormalise each matrix, and the conversion of its entries to limbs.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from exacttensor.arithmetic import Arithmetic, Array, Balls
from exacttensor.bases.basis import Basis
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
    spaces, cores = list[Basis | Span](bases), list(cores)
    users = Counter(bases)
    for j, (channels, basis) in enumerate(zip(operator.leaves, bases, strict=True)):
        if users[basis] <= 2 and any(local.matrix(basis).is_deferred for local in channels):
            leaf = operator.tree.leaf[j]
            with balls.context():
                vectors, exponent = balls.split(balls.array(cores[leaf]))
                cores[leaf] = balls.ldexp(balls.eye(vectors.shape[1]), exponent)
            spaces[j] = Span(basis, vectors, balls)
    return spaces, cores
