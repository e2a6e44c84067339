"""The exponential of a Hermitian operator applied to a vector, by Lanczos's method or by diagonalising it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exacttensor.arithmetic import Array, Floating, Scalar
from exacttensor.arithmetic.wide_range import has_range

MOST_VECTORS = 48
"""In one Krylov space in float64, and samples of one path. A longer time is covered by several spaces in turn."""

LARGEST_DENSE = 2500
"""The largest operator that is ever diagonalised; a tenth of that at N digits."""

_DECAY_SAMPLES = 2.0 ** np.arange(-7, 1)


class Path(NamedTuple):
    """The vector at several times, as rows of which the last is the result, over exp(`growth`).

    In imaginary time each row has the norm 1. `growth` is 0 in real time. `error` is relative, and estimated.
    """

    rows: Array
    growth: Scalar
    error: float


class _Modes(NamedTuple):
    """A vector as Σ amplitudes[…, k] · (mixing @ vectors)[k], where the operator has the `levels`."""

    levels: Array
    amplitudes: Array
    mixing: Array | None
    vectors: Array
    error: float = 0.0


class Exponential:
    """exp(−iτA) or, if `imaginary`, exp(−τA), for the operator A that `apply` applies to rows of this `size`.

    Once Lanczos's method has cost about what diagonalising A does, A is diagonalised; any τ is then as cheap.
    If it is `dense` from the start, it also acts on each row of a matrix.
    Use it inside the context of the arithmetic.
    """

    def __init__(
        self,
        apply: Callable[[Array], Array],
        size: int,
        arithmetic: Floating,
        imaginary: bool,
        dense: bool = False,
    ) -> None:
        self.apply, self.size, self.arithmetic, self.imaginary = apply, size, arithmetic, imaginary
        self._rate = arithmetic.scalar(-1 if imaginary else -1j)
        self._is_machine = has_range(arithmetic)
        self._eigenpairs: tuple[Array, Array] | None = None
        weight = size if self._is_machine else 10 * size
        self._allowance = (
            0 if dense else math.inf if weight > LARGEST_DENSE else size * (1 + weight / 100) / 4 - 8
        )

    def __call__(self, vector: Array, duration: Scalar, tolerance: float, sampled: bool = False) -> Path:
        """Return the path of a vector to about the relative `tolerance`; if `sampled`, with earlier times too."""
        real = self.arithmetic.real
        rows, growth, error, done, wanted = [], 0, 0.0, 0.0, [1.0]
        while done < 1:
            modes, reach = self._modes(vector, abs(float(duration)) * (1 - done), tolerance)
            wanted = self._samples(modes, float(duration)) if sampled and not done else wanted
            end = 1 - (1 - done) * (1 - reach)
            shares = [share for share in wanted if done < share < end]
            found, gained = self._at(modes, (real.array([*shares, end]) - real.scalar(done)) * duration)
            rows.append(found if end in wanted else found[:-1])
            vector, growth, error, done = found[-1], growth + gained, error + modes.error, end
        return Path(np.concatenate(rows) if rows[1:] else rows[0], growth, error)

    def _samples(self, modes: _Modes, duration: float) -> list[float]:
        """Return shares of the duration between which the vector moves by little more than its own length."""
        if self.imaginary:
            return _DECAY_SAMPLES.tolist()
        levels = self.arithmetic.real.to_float(modes.levels)
        weights = (abs(self.arithmetic.to_float(modes.amplitudes)) ** 2).reshape(-1, len(levels)).sum(axis=0)
        weights /= weights.sum()
        spread = math.sqrt(weights @ (levels - weights @ levels) ** 2)
        count = min(math.ceil(spread * duration), MOST_VECTORS) or 1
        return [(k + 1) / count for k in range(count)]

    def _at(self, modes: _Modes, times: Array) -> tuple[Array, Scalar]:
        """Return the vector at some times, and the logarithm of what the last has been divided by."""
        arithmetic, real, growth = self.arithmetic, self.arithmetic.real, 0
        lowest = modes.levels[0] if self.imaginary else 0
        phases = arithmetic.exp(np.multiply.outer(times * self._rate, modes.levels - lowest))
        coefficients = arithmetic.settle(phases[:, None] * modes.amplitudes).reshape(len(times), -1)
        if self.imaginary:
            coefficients, exponents = arithmetic.split(coefficients, axis=1)
            norms = real.sqrt(real.array([self._dot(row, row) for row in coefficients]))
            coefficients = arithmetic.settle(coefficients / norms[:, None])
            growth = real.log(norms[-1]) + int(exponents[-1]) * real.log(real.scalar(2)) - lowest * times[-1]
        coefficients = coefficients.reshape(-1, len(modes.levels))
        if modes.mixing is not None:
            coefficients = arithmetic.matmul(coefficients, modes.mixing)
        rows = arithmetic.matmul(coefficients, modes.vectors)
        return rows.reshape(len(times), *modes.amplitudes.shape[:-1], -1), growth

    def _modes(self, vector: Array, duration: float, tolerance: float) -> tuple[_Modes, float]:
        """Return modes that hold a vector's motion, and the share of the duration for which they do."""
        arithmetic = self.arithmetic
        if self._eigenpairs is None and self._allowance > 0:
            modes, reach = self._lanczos(vector, duration, tolerance)
            self._allowance -= len(modes.levels)
            if reach == 1 or len(modes.levels) / reach < self._allowance:
                return modes, reach
        if self._eigenpairs is None:
            matrix = self.apply(arithmetic.eye(self.size)).T
            if not arithmetic.real.sign(arithmetic.imaginary_part(matrix)).any():
                levels, columns = arithmetic.real.eigh(arithmetic.real_part(matrix))
            else:
                levels, columns = arithmetic.eigh(matrix)
            self._eigenpairs = levels, np.ascontiguousarray(columns.T, arithmetic.dtype)
        levels, vectors = self._eigenpairs
        amplitudes = arithmetic.conjugate(arithmetic.matmul(arithmetic.conjugate(vector), vectors.T))
        return _Modes(levels, amplitudes, None, vectors), 1.0

    def _lanczos(self, vector: Array, duration: float, tolerance: float) -> tuple[_Modes, float]:
        """Return Ritz modes and their reach. Lost orthogonality does not harm a function of an operator.

        After m steps the error is at most β₁ ⋯ βₘ τᵐ / m! (Jawecki, Auzinger and Koch, BIT 60, 2020, theorem 1).
        The last coefficient of the result gives a sharper estimate, which costs an eigendecomposition.
        """
        arithmetic, real, dot = self.arithmetic, self.arithmetic.real, self._dot
        most = MOST_VECTORS * (4 if self.imaginary else 1 if self._is_machine else 2)
        length = real.sqrt(dot(vector, vector))
        vectors = [arithmetic.settle(vector * (1 / length))]
        diagonal: list[Scalar] = []
        beside: list[Scalar] = []
        excess, trial = -math.log(tolerance), MOST_VECTORS // 4 if self._is_machine else MOST_VECTORS
        while True:
            image = self.apply(vectors[-1][None])[0]
            if beside:
                image -= beside[-1] * vectors[-2]
            diagonal.append(dot(vectors[-1], image))
            image -= diagonal[-1] * vectors[-1]
            beside.append(real.sqrt(dot(image, image)))
            count, last = len(diagonal), float(beside[-1])
            excess += math.log(max(last * duration / count, 1e-300))  # of that bound over the tolerance
            if excess < 0 or count in (trial, most):
                matrix = real.zeros((count, count))
                matrix.flat[:: count + 1] = diagonal
                matrix.flat[1 :: count + 1] = matrix.flat[count :: count + 1] = beside[:-1]
                levels, columns = real.eigh(matrix)
                reach = 1.0
                while (
                    excess + (count - 1) * math.log(reach) >= 0
                    and (reach == 1 or count == most)
                    and self._error(levels, columns, last, duration * reach) > tolerance * reach
                ):
                    reach *= 0.75
                if reach == 1 or count == most:
                    error = tolerance * reach * math.exp(min(excess, 0))
                    return _Modes(levels, columns[0] * length, columns.T, np.array(vectors), error), reach
                trial += 1 + trial // 3
            vectors.append(arithmetic.settle(image * (1 / beside[-1])))

    def _error(self, levels: Array, columns: Array, last: float, duration: float) -> float:
        """Estimate the error from what has reached the last Lanczos vector, at the end and a little earlier."""
        arithmetic, real = self.arithmetic, self.arithmetic.real
        times = real.array([0.8 * duration, duration])
        phases = arithmetic.exp(np.multiply.outer(times * self._rate, levels - levels[0])) * columns[0]
        reached = np.abs(arithmetic.to_float(arithmetic.matmul(phases, columns[-1])))
        sizes = np.abs(arithmetic.to_float(phases)).max(axis=1) if self.imaginary else 1
        noise = len(levels) * float(real.epsilon)
        return float(np.max(reached / sizes - noise)) * min(last * duration, len(levels))

    def _dot(self, left: Array, right: Array) -> Scalar:
        """Return the real part of ⟨left, right⟩."""
        if self._is_machine:
            return np.vdot(left, right).real
        return self.arithmetic.real_part(self.arithmetic.matmul(self.arithmetic.conjugate(left), right))
