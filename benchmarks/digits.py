"""Matrix primitives at 50 digits beside mpmath's own matrices, conversions to and from flint included.
"Graded" is the 40 × 40 Hilbert matrix, whose singular values fall through all 50 digits.

In small or thin products, flint's own loop takes 60% of our time and conversion the rest. A small QR also runs
a Cholesky loop on Python objects. Graded eigenvectors are refined one cluster at a time.

Trains are timed on repeated calls, which find their cores already in limbs; converting them costs about 0.4 µs an
entry, once. A product of ten limbs is 55 products in float64, which sets the ratio at large ranks. At rank 32,
the temporaries are megabytes that the allocator gives back, and their page faults are a third of the time.
"""

import mpmath
import numpy as np

import exacttensor as et
from benchmarks.harness import at_most, duration, interleaved, speedup
from benchmarks.tensors import random_train
from exacttensor.arithmetic import FLOAT64, floating
from exacttensor.bases import Chebyshev

FIFTY = floating(50).working


def beside_mpmath(name, matrix, operations):
    context = mpmath.mp.clone()
    context.dps = 50
    theirs = context.matrix(FIFTY.export(matrix).tolist())
    works = {
        "product": (lambda: FIFTY.matmul(matrix.T, matrix), lambda: theirs.T * theirs),
        "QR": (lambda: FIFTY.qr(matrix), lambda: context.qr(theirs, mode="skinny")),
        "SVD": (lambda: FIFTY.svd(matrix), lambda: context.svd_r(theirs)),
        "eigenvectors": (lambda: FIFTY.eigh(matrix), lambda: context.eigsy(theirs)),
    }
    for operation in operations:
        ours, peer = interleaved(*works[operation], rounds=2)
        yield speedup(f"{operation}, {name}", ours, "mpmath", peer, 20)


def on_trains(arithmetic, dimension, size, rank):
    first, second = (
        et.TreeTensor.from_train([arithmetic.array(core) / 3 for core in train], arithmetic)
        for train in (random_train(dimension, size, rank, seed) for seed in (1, 2))
    )
    generator, function = np.random.default_rng(0), et.TreeFunction(first, Chebyshev(size, (-1, 1)))
    indices, points = (
        generator.integers(0, size, (1000, dimension)),
        generator.uniform(-1, 1, (200, dimension)),
    )
    return {
        "Inner product": lambda: first.inner(second),
        "Rounding to half the rank": lambda: first.truncate(0, rank // 2),
        "1,000 entries": lambda: first.entries(indices),
        "Values at 200 points": lambda: function(points),
    }


def beside_float64(*sizes):
    fine, coarse = (on_trains(arithmetic, *sizes) for arithmetic in (floating(50), FLOAT64))
    for name in fine:
        (ours,), (floats,) = interleaved(fine[name], rounds=3), interleaved(coarse[name], rounds=21)
        case = "{}; d = {}, size {}, rank {}: time over float64's".format(name, *sizes)
        yield at_most(case, ours / floats, 80, "×", duration(ours), f"float64: {duration(floats)}")


def rows():
    yield from beside_float64(20, 9, 11)
    yield from beside_float64(12, 16, 32)
    yield from beside_float64(30, 2, 12)
    generator = np.random.default_rng(0)
    with FIFTY.context():
        for shape in ((20, 20), (64, 64), (256, 16)):
            matrix = FIFTY.settle(FIFTY.array(generator.standard_normal(shape)) / 3)
            yield from beside_mpmath(f"{shape[0]} × {shape[1]}", matrix, ("product", "QR", "SVD"))
        hilbert = FIFTY.settle(1 / FIFTY.array(1 + np.add.outer(range(40), range(40))))
        yield from beside_mpmath("graded", hilbert, ("product", "QR", "SVD", "eigenvectors"))
