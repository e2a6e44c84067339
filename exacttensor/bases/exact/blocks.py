"""Exact matrices assembled from others: blocks, stacks and Kronecker products."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, product

import numpy as np
from flint import arb, arb_mat, fmpq

from exacttensor.bases.exact.matrix import ExactMatrix, repeatable
from exacttensor.bases.exact.terms import MatrixTerm, Squares
from exacttensor.checks import whole

MAX_KRONECKER = 1 << 24

Block = tuple[ExactMatrix, Sequence[int], Sequence[int]]


@repeatable
def scattered(blocks: Sequence[Block], shape: tuple[int, int]) -> ExactMatrix:
    """Return the sum of blocks, each placed on the given rows and columns."""
    if len(blocks) == 1 and blocks[0][0].shape == shape:
        return blocks[0][0]

    def derive() -> list[MatrixTerm] | None:
        if any(block.terms is None for block, _, _ in blocks):
            return None
        return [
            term.placed(rows, columns, shape) for block, rows, columns in blocks for term in block.terms or ()
        ]

    def enclose() -> arb_mat:
        table = np.full(shape, arb(0))
        for block, rows, columns in blocks:
            table[np.ix_(rows, columns)] += block.enclosure().tolist()
        return arb_mat(table.tolist())

    return ExactMatrix(shape, derive, enclose if any(block.is_deferred for block, _, _ in blocks) else None)


def stacked(blocks: Sequence[ExactMatrix]) -> ExactMatrix:
    """Return the blocks one above the other."""
    edges, columns = list(accumulate((block.shape[0] for block in blocks), initial=0)), blocks[0].shape[1]
    placed = [
        (block, range(*span), range(columns)) for block, span in zip(blocks, pairwise(edges), strict=True)
    ]
    return scattered(placed, (edges[-1], columns))


@repeatable
def kronecker(left: ExactMatrix, right: ExactMatrix) -> ExactMatrix:
    """Return the Kronecker product, in the order of `numpy.kron`."""
    shape = left.shape[0] * right.shape[0], left.shape[1] * right.shape[1]

    def squares(first: Squares, second: Squares, axis: int) -> Squares:
        ones = [fmpq(1)] * left.shape[axis], [fmpq(1)] * right.shape[axis]
        return [a * b for a, b in product(first or ones[0], second or ones[1])] if first or second else None

    def term(a: MatrixTerm, b: MatrixTerm) -> MatrixTerm:
        rows = [
            {i * right.shape[1] + j: u * v for i, u in upper.items() for j, v in lower.items()}
            for upper, lower in product(a.rows, b.rows)
        ]
        return MatrixTerm(
            a.constant * b.constant, rows, squares(a.left, b.left, 0), squares(a.right, b.right, 1)
        )

    def derive() -> list[MatrixTerm] | None:
        if left.terms is None or right.terms is None:
            return None
        return [term(a, b) for a, b in product(left.terms, right.terms)]

    def enclose() -> arb_mat:
        whole(shape[0] * shape[1], "the number of products of two coefficients in balls", 1, MAX_KRONECKER)
        return arb_mat(np.kron(*(np.array(one.enclosure().tolist()) for one in (left, right))).tolist())

    return ExactMatrix(shape, derive, enclose if left.is_deferred or right.is_deferred else None)
