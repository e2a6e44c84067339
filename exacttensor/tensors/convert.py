"""Rounding a tree of cores into another arithmetic, so that the tensor keeps that arithmetic's digits.

An exact gauge can be very badly conditioned: rounding the cores of an exact Hilbert tensor one by one
can lose ten digits. Such cores are orthogonalised first, at a precision that can bear them.
"""

from collections.abc import Sequence

import numpy as np

from exacttensor.arithmetic import RATIONALS, Arithmetic, Array, Floating
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.arithmetic.wide_range import has_range
from exacttensor.tensors.cores.gauge import orthogonalise
from exacttensor.tensors.cores.truncation import reduce_exactly
from exacttensor.tensors.norms import overlaps
from exacttensor.tensors.tree import DimensionTree

_GUARD_DIGITS = 20


def converted(
    tree: DimensionTree, cores: Sequence[Array], source: Arithmetic, target: Arithmetic
) -> tuple[list[Array], int]:
    """Return cores in `target` and a power of two. The gauge is kept unless rounding in it spoils the tensor."""
    if target.is_complex and not source.is_complex:
        cores, exponent = converted(tree, cores, source, target.real)
        return list(map(target.array, cores)), exponent
    rounded, exponent = _rounded(cores, source, target)
    if source == RATIONALS and isinstance(target, Floating):
        if _faithful(tree, cores, rounded, exponent, target, target):
            return rounded, exponent
        cores = reduce_exactly(tree, cores, RATIONALS)
        digits = target.significant_digits + _GUARD_DIGITS
        while not _faithful(
            tree, cores, *_rounded(cores, source, FastDigits(digits)), FastDigits(digits), target
        ):
            digits *= 2
        source = FastDigits(digits + _GUARD_DIGITS)
        cores = _rounded(cores, RATIONALS, source)[0]
    elif not (isinstance(source, Floating) and _narrows(source, target) and _flushed(cores, rounded, source)):
        return rounded, exponent
    return _rounded(orthogonalise(tree, cores, source)[0], source, target)


def _narrows(source: Arithmetic, target: Arithmetic) -> bool:
    return has_range(target) and not has_range(source)


def _rounded(cores: Sequence[Array], source: Arithmetic, target: Arithmetic) -> tuple[list[Array], int]:
    result, exponent = [], 0
    for core in cores:
        if _narrows(source, target):
            mantissas, shift = source.split(core)
            if abs(shift) >= 64:
                core, exponent = mantissas, exponent + int(shift)
        result.append(target.array(core))
    return result, exponent


def _flushed(cores: Sequence[Array], rounded: Sequence[Array], source: Arithmetic) -> bool:
    """Say whether an entry fell below the range of float64."""
    return any(source.sign(old[np.abs(new) < 1e-290]).any() for old, new in zip(cores, rounded, strict=True))


def _faithful(
    tree: DimensionTree,
    exact: Sequence[Array],
    rounded: Sequence[Array],
    exponent: int,
    arithmetic: Floating,
    target: Floating,
) -> bool:
    """Say whether cores rounded to `arithmetic` give the exact tensor to the precision of `target`."""
    work = FastDigits(2 * arithmetic.significant_digits + _GUARD_DIGITS)
    before, after = ([work.array(core) for core in cores] for cores in (exact, rounded))
    with work.context():
        after[-1] = work.ldexp(after[-1], exponent)
        if all((one == other).all() for one, other in zip(before, after, strict=True)):
            return True
        pairs = (before, before), (before, after), (after, after)
        square, mixed, other = (overlaps(tree, *pair, work)[0].trace() for pair in pairs)
        allowed = work.scalar(target.epsilon) * (8 * len(tree))
        return bool(work.sign(allowed * allowed * square - abs(square - 2 * mixed + other)) >= 0)
