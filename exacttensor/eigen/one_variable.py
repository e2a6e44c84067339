"""Some levels of an operator in one variable, in ever larger bases."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from exacttensor.adapt.basis.choose import LARGEST_SIZE, choose_basis, first_size, is_dense, stride
from exacttensor.adapt.basis.survey import Well, quanta_of
from exacttensor.adapt.basis.waves import wave_basis, wave_stride
from exacttensor.adapt.basis_error import Tail, estimate_tails
from exacttensor.adapt.policy import Policy
from exacttensor.arithmetic import FLOAT64, Array, Floating
from exacttensor.arithmetic.graded import graded_eigh
from exacttensor.bases.arguments import MAX_SIZE
from exacttensor.bases.basis import Basis
from exacttensor.eigen.settings import SolveSettings
from exacttensor.eigen.spectrum.barrier import is_past_barrier
from exacttensor.errors import InputError
from exacttensor.operators.local import LocalOperator

FLOAT_TAIL = 1e-22
"""A relative basis error that float64 still tells from its own noise."""

FLOAT_SPAN = 1e15
"""The size of a matrix's entries, relative to its low levels, at which float64 loses sight of them."""

MARGIN = 1e-2
"""A 1-D solve is cheap, so it aims this much lower."""

SMALL_SIZE = 150
"""The functions, beyond one for each level, up to which further digits are cheap."""

DENSE_COST, BANDED_COST = 2000, 50
"""Multiplications, times size³, that a solve counts as if its matrix is of dense balls, or of exact bands."""


class LevelsInBasis(NamedTuple):
    """Some levels of a 1-D operator in one basis, with one column and one tail for each."""

    basis: Basis
    values: Array
    vectors: Array
    tails: list[Tail]
    remainder: float
    span: float  # the size of the terms that cancel in the lowest level, in units of the well's energy
    false: Array  # the levels that lie past a barrier


def spectrum(
    local: LocalOperator,
    well: Well,
    basis: Basis,
    wanted: slice,
    enough: float,
    arithmetic: Floating,
    quantum: float,
) -> LevelsInBasis:
    """Return the wanted levels: by LAPACK in float64, then refined until `enough` energy remains.

    With a `quantum`, the basis is that of an oscillator, and only the levels of its well count.
    """
    matrix = local.matrix(basis).rounded_in(arithmetic)
    rough = arithmetic.to_float(matrix)
    levels, frame = graded_eigh(rough)
    ground = np.abs(frame[:, 0])
    span = ground @ np.abs(rough) @ ground / well.energy
    if arithmetic is not FLOAT64 and span > FLOAT_SPAN:
        levels, frame = map(arithmetic.to_float, arithmetic.eigh(matrix))
    own, gauge = np.ones(len(levels), bool), (levels, frame)
    if quantum:
        gauge = quantum * np.arange(len(levels)), np.eye(len(levels))
        excitation = gauge[0] @ frame**2
        own = ~is_past_barrier(excitation, levels - levels[excitation.argmin()], np.array([quantum]))
    places = np.flatnonzero(own)[wanted]
    if not len(places):
        raise InputError(
            f"a basis of {basis.size} functions does not hold level {wanted.start}; raise the size"
        )
    # Levels that float64 can hardly tell from those at the ends are refined along with them.
    blur = 1e-3 * well.energy
    block = np.flatnonzero(own & (levels >= levels[places[0]] - blur) & (levels <= levels[places[-1]] + blur))
    with arithmetic.context():
        values, vectors, remainder = _refined(matrix, levels, frame, block, enough, blur, arithmetic)
    chosen = np.isin(block, places)
    tails = estimate_tails(
        arithmetic.to_float(vectors[chosen])[..., None], *gauge, well.energy, _stride(basis, well)
    )
    return LevelsInBasis(basis, values[chosen], vectors[chosen].T, tails, remainder, span, levels[~own])


_shared_basis = lru_cache(maxsize=256)(choose_basis)


def _stride(basis: Basis, well: Well) -> int:
    return wave_stride(well) if wave_basis(well, 1) else stride(basis, well)


def _refined(
    matrix: Array,
    levels: Array,
    frame: Array,
    block: Array,
    enough: float,
    gap: float,
    arithmetic: Floating,
) -> tuple[Array, Array, float]:
    """Return a block of eigenvalues, their vectors as rows, and an estimate of the energy that is left.

    Each step is Newton's, with the float64 eigenpairs outside the block as the inverse; it gains some 14 digits.
    """
    rest, others = np.delete(frame, block, axis=1), np.delete(levels, block)
    vectors, best = arithmetic.array(frame[:, block].T), None
    for _ in range(3 + (arithmetic.digits or 0) // 4):
        vectors = arithmetic.qr(vectors.T)[0].T
        images = arithmetic.matmul(vectors, matrix)
        values, rotation = arithmetic.eigh(arithmetic.matmul(images, vectors.T))
        vectors = arithmetic.matmul(rotation.T, vectors)
        residuals = (
            arithmetic.to_float(arithmetic.matmul(rotation.T, images) - values[:, None] * vectors) @ rest
        )
        gaps = others - arithmetic.to_float(values)[:, None]
        steps = residuals / np.copysign(np.maximum(np.abs(gaps), gap), gaps)
        remainder = float(np.abs(residuals * steps).sum(axis=1).max())
        if best and remainder > best[2] / 2:
            break
        best = values, vectors, remainder
        if remainder <= enough:
            break
        vectors = vectors - arithmetic.array(steps @ rest.T)
    assert best is not None
    return best


class OneVariable:
    """One 1-D operator, solved in ever larger bases: in float64 for as long as that can tell the error.

    `following` is the size to solve in next, or 0 once `stop` says why a larger basis would not help.
    """

    def __init__(
        self,
        local: LocalOperator,
        well: Well,
        count: int,
        fixed: int | None,
        policy: Policy,
        settings: SolveSettings,
    ) -> None:
        self.local, self.well, self.fixed, self.policy = local, well, fixed, policy
        self.arithmetic, self.first = settings.arithmetic, settings.first
        self.quantum = float(quanta_of([well])[0]) * settings.metastable
        self.size, self.stop = 0, ""
        self.widen(count)

    def widen(self, count: int) -> None:
        """Ask for more levels."""
        self.count, self.error, top = count, math.inf, self.first + count
        self.largest = min(max(LARGEST_SIZE, 2 * top), MAX_SIZE)
        if wave_basis(self.well, 1):  # the last two runs, which tell the error, lie clear of the states
            least = 4 * top // 3 + 5 * wave_stride(self.well)
        else:
            least = max(9 * top // 8, first_size(self.well, top, self.policy.depth))
        self.following = self.fixed or min(max(self.size, least), self.largest)

    def cost(self, size: int) -> float:
        """Return the work of a solve at some size. At N digits it was asked for, and does not count."""
        basis = self.found.basis
        each = DENSE_COST if is_dense(basis, self.well) and not wave_basis(self.well, 1) else BANDED_COST
        return each * size**3 * (self.arithmetic is FLOAT64)

    def solve(self, size: int, relative: float) -> float:
        """Solve at one size, and return the work. The next size aims at `relative` times the well's energy."""
        well, top, self.size = self.well, self.first + self.count, size
        unit = max(well.energy, abs(getattr(well, "level", 0)) * bool(self.first))
        target = max(relative * unit, 1e-300)
        if is_large := size > SMALL_SIZE + top:
            target = max(target, self.policy.tolerance * MARGIN * unit)
        basis = wave_basis(well, size) or _shared_basis(well.design, size, self.policy.depth)
        watched, wanted = int(max(1, min(top, well.confined) - self.first)), slice(self.first, top)
        on_mesh = getattr(basis.raw, "lead", ())  # which starts near its aim
        first = FLOAT64 if self.error > FLOAT_TAIL * unit and not on_mesh else self.arithmetic
        for arithmetic in dict.fromkeys((first, self.arithmetic)):
            floor = FLOAT_TAIL * unit if arithmetic is FLOAT64 else 0
            found = spectrum(
                self.local, well, basis, wanted, max(target, floor) / 10, arithmetic, self.quantum
            )
            tail = max(found.tails[:watched])
            is_slow = is_large and self.error / 100 < tail.error < self.policy.needed * unit / 10
            gain = 10 if tail.error < 1e-3 * unit else 2  # the least for which a large basis grows again
            hopeless = size >= self.largest or (size > 200 + 2 * top and tail.error > self.error / gain)
            blurred = found.span > FLOAT_SPAN * 2.0 ** min(arithmetic.bits - 53, 900)
            # Rounding spoils the state by its square, and no larger basis wins that back.
            spoilt = unit * (min(found.span * 2.0**-arithmetic.bits, 1) / 10) ** 2
            blurred |= arithmetic is self.arithmetic and spoilt > max(tail.error, target)
            # Past the barrier, a state's tail is an outgoing wave, which no basis ends.
            has_leaked = len(found.false) > 0 and tail.error > self.error / 2
            done = self.fixed is not None or hopeless or not well.confined or is_slow or blurred or has_leaked
            done |= tail.error <= target * (10 if is_large else 1)
            if not done and tail.error > floor:
                break
        self.stop = "range" if blurred else "barrier" if has_leaked else "size" if hopeless else ""
        self.following = 0 if done else min(tail.size_for(target, size, _stride(basis, well)), self.largest)
        if (blurred or has_leaked) and self.error < tail.error:
            return self.cost(size)
        if hopeless and tail.error > self.error / 2:  # slower than any series that a tail is continued as
            found = found._replace(tails=[Tail(5 * one.error, one.decay) for one in found.tails])
        if arithmetic is not self.arithmetic:
            values, vectors = map(self.arithmetic.array, (found.values, found.vectors))
            found = found._replace(values=values, vectors=vectors)
        self.found, self.error = found, tail.error
        return self.cost(size)
