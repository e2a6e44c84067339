"""Inner products and norms of trees of cores."""

from collections.abc import Sequence
from typing import Any

from flint import fmpq

from exacttensor.arithmetic import RATIONALS, SYMBOLIC, Arithmetic, Array, Balls, Floating
from exacttensor.arithmetic.scaled import Scaled
from exacttensor.arithmetic.wide_range import WIDE, Scaling, in_range
from exacttensor.errors import NotExactError
from exacttensor.tensors.cores.gauge import orthogonalise
from exacttensor.tensors.cores.modes import is_identity
from exacttensor.tensors.messages import Overlap
from exacttensor.tensors.tree import DimensionTree


def overlaps(
    tree: DimensionTree, left: Sequence[Array], right: Sequence[Array], arithmetic: Arithmetic
) -> tuple[Array, Any]:
    """Return the inner products of each output of `left`, conjugated, with each of `right`, in O(d r⁴) operations.

    They come as mantissas, and one exponent or an array of them.
    """

    def contract(scaling: Scaling) -> tuple[Array, Any]:
        message_of = Overlap(
            tree, arithmetic, right if scaling is not WIDE else list(map(WIDE.lift, right))
        ).message
        pending: list[Any] = [None] * len(left)
        exponent = 0
        for node, children in enumerate(tree.children):
            mine = left[node]
            if children or node == tree.root or not (is_identity(mine) and is_identity(right[node])):
                below = [pending[child] for child in children]
                message = message_of(node, mine.ndim - 1, scaling.bounded(mine), below)
                pending[node], shift = scaling.rescaled(message, mine, right[node], *below)
                exponent += shift
        mantissas, exponents = scaling.parts(pending[-1])
        return mantissas, exponents + exponent

    return in_range(contract, arithmetic, contracted=(*left, *right))


def norm(tree: DimensionTree, cores: Sequence[Array], arithmetic: Arithmetic) -> Scaled:
    """Return the Frobenius norm. Floating arithmetics orthogonalise: a Gram matrix halves the digits."""
    with arithmetic.context():
        if isinstance(arithmetic, Floating):
            centred, exponent = orthogonalise(tree, cores, arithmetic, root_only=True)
            square = arithmetic.real_part((arithmetic.conjugate(centred[-1]) * centred[-1]).sum())
            return Scaled(arithmetic.real.sqrt(square), exponent, arithmetic.real)
        square = overlaps(tree, cores, cores, arithmetic)[0].trace()
    return norm_from_square(Scaled(square, 0, arithmetic))


def norm_from_square(square: Scaled) -> Scaled:
    """Return the root of an inner product. Terms that cancel cost half the digits, and can leave it below 0."""
    arithmetic = square.arithmetic.real
    square = Scaled(square.arithmetic.real_part(square.working), square.exponent, arithmetic)
    if arithmetic == SYMBOLIC:
        return square.sqrt()
    if arithmetic == RATIONALS:
        value: Any = square.unscaled()
        root = fmpq(value.p.isqrt(), value.q.isqrt())
        if root * root != value:
            raise NotExactError("the norm is irrational; its square, inner with the tensor itself, is exact")
        return Scaled(root, 0, RATIONALS)
    if isinstance(arithmetic, Balls):
        with arithmetic.context():
            value = square.unscaled()
            return Scaled(value.nonnegative_part().sqrt(), 0, arithmetic)
    return (
        Scaled(arithmetic.scalar(0), 0, arithmetic) if arithmetic.sign(square.working) < 0 else square.sqrt()
    )
