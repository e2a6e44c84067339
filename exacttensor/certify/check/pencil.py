"""Enclosures from small symmetric pencils: Rayleigh–Ritz values, and Lehmann's lower bounds."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.pencils import approximate_eigh
from exacttensor.certify.check.witness import LevelBounds
from exacttensor.errors import SingularError

WINDOW = 24
"""The most trial functions in one of Lehmann's pencils."""


@dataclass(frozen=True, eq=False)
class Forms:
    """Balls around ⟨uᵢ, uⱼ⟩, ⟨uᵢ, Huⱼ⟩ and ⟨Huᵢ, Huⱼ⟩, all times one positive number.

    Only the checker makes these, for functions that it has found to lie in the domain of H.
    """

    overlap: Array
    energy: Array
    square: Array

    def window(self, start: int, stop: int) -> "Forms":
        """Return the forms of some consecutive functions."""
        return Forms(*(form[start:stop, start:stop] for form in (self.overlap, self.energy, self.square)))

    def quotients(self) -> list[arb]:
        """Return each function's own Rayleigh quotient, which bounds nothing."""
        return list(self.energy.diagonal() / self.overlap.diagonal())

    def lowest_values(self, balls: Balls) -> list[arb]:
        """Enclose the Ritz values of the first functions."""
        first = self.window(0, WINDOW)
        return eigenvalues(first.energy, first.overlap, balls)

    def restricted(self, vectors: Array, balls: Balls) -> "Forms":
        """Return the forms of the combinations Σᵢ vectors[i, k]·uᵢ."""
        return Forms(*(balls.in_frame(form, vectors) for form in (self.overlap, self.energy, self.square)))


def eigenvalues(matrix: Array, metric: Array, balls: Balls, rough: bool = False) -> list[arb]:
    """Enclose the ascending eigenvalues of a symmetric pencil, and prove its metric positive definite.

    In approximate eigenvectors the pencil is (D + E, I + F). If ‖F‖ < 1, Weyl's inequality and the min-max
    principle put the k-th eigenvalue in (Dₖ ± ‖E‖) / (1 ± ‖F‖), for D sorted. Clusters do no harm.
    With `rough`, the eigenvectors are found in float64, and an isolated eigenvalue is then narrowed.
    """
    with balls.context():
        if not all(entry.is_finite() for entry in (*matrix.flat, *metric.flat)):
            raise SingularError("the enclosure of a pencil is not finite")
        if len(matrix) == 1 and metric[0, 0] > 0:
            return [matrix[0, 0] / metric[0, 0]]
        values, matrix, metric = _diagonalised(matrix, metric, balls, rough)
        identity = balls.eye(len(matrix))
        spread, defect = _norm(matrix - identity * values), _norm(metric - identity)
        if not defect < 0.5:
            raise SingularError("the trial functions cannot be proved linearly independent")
        found = [(value + arb(0, spread)) / (1 + arb(0, defect)) for value in sorted(values)]
        return _narrowed(found, matrix, metric, defect) if rough else found


def _diagonalised(matrix: Array, metric: Array, balls: Balls, rough: bool) -> tuple[Array, Array, Array]:
    """Return approximate eigenvalues, and the pencil in approximate eigenvectors: in float64, perhaps its own."""
    if rough and all(entry > 0 for entry in metric.diagonal()):
        scales = np.array([(1 / entry.sqrt()).mid() for entry in metric.diagonal()])
        scaled = [form * scales * scales[:, None] for form in (matrix, metric)]
        floats = np.abs(np.array(scaled).astype(float))
        if all(np.triu(form, 1).max(initial=0) < 1e-13 * form.max() for form in floats):
            return np.array([entry.mid() for entry in scaled[0].diagonal()]), scaled[0], scaled[1]
    values, vectors = map(balls.array, approximate_eigh(matrix, metric, None if rough else balls.digits))
    return values, balls.in_frame(matrix, vectors), balls.in_frame(metric, vectors)


def _narrowed(values: list[arb], matrix: Array, metric: Array, defect: arb) -> list[arb]:
    """Apply Kato's inequalities to each unit vector whose quotient θ lies between the neighbouring enclosures.

    With α and β those neighbours and σ the residual, the eigenvalue lies from θ − σ²/(β − θ) to θ + σ²/(θ − α).
    """
    narrowed = list(values)
    for k, quotient in enumerate(matrix.diagonal() / metric.diagonal()):
        gaps = [abs(values[n] - quotient).lower() for n in (k - 1, k + 1) if 0 <= n < len(values)]
        if (k == 0 or values[k - 1] < quotient) and all(quotient < v for v in values[k + 1 : k + 2]):
            residual = matrix[k] - metric[k] * quotient
            variance = sum(entry * entry for entry in residual) / ((1 - defect) * metric[k, k])
            narrowed[k] = min(
                values[k], quotient + arb(0, variance / min(gaps, default=1)), key=lambda ball: ball.rad()
            )
    return narrowed


def sharpened(below: LevelBounds, forms: Forms, balls: Balls) -> LevelBounds:
    """Return `below`, improved by Lehmann's theorem wherever it proves a gap above a trial function.

    There is one function for each level but the last. Many are taken a window at a time, from the top, and the
    lowest bound of one window is the gap of the next.
    """
    if not isinstance(below, LevelBounds) or not isinstance(forms, Forms):
        raise TypeError("Lehmann's theorem takes only proved levels and enclosed forms")
    lower, values = list(below.lower), forms.quotients()
    stops = {n for n, value in enumerate(values, 1) if lower[n] > value}
    for stop in range(len(values), 0, -1):
        if stop in stops and lower[stop] > values[stop - 1]:
            starts = range(stop - WINDOW, stop - WINDOW // 2) if stop > WINDOW else [0]
            start = max(starts, key=lambda n: float(values[n] - values[n - 1]))
            gap = coarsened(lower[stop], values[stop - 1])
            for n, bound in enumerate(lehmann(forms.window(start, stop), gap, balls)):
                lower[stop - 1 - n] = max(lower[stop - 1 - n], bound.lower())
            stops.add(start)
    return LevelBounds.of(lower, len(lower))


def lehmann(forms: Forms, shift: arb, balls: Balls) -> list[arb]:
    """Return balls around points r₁ ≥ r₂ ≥ … below ρ = `shift`.

    Lehmann's theorem: if τ₁ ≤ τ₂ ≤ … are the negative eigenvalues of the pencil (⟨uᵢ, (H − ρ)uⱼ⟩,
    ⟨(H − ρ)uᵢ, (H − ρ)uⱼ⟩) and rⱼ = ρ + 1/τⱼ, the spectral subspace of [rⱼ, ρ) has dimension at least j. So if
    level N is at least ρ, level N − j is at least rⱼ. One function gives the inequality of Temple and Kato.
    """
    shifted = forms.energy - forms.overlap * shift
    try:
        inverses = eigenvalues(shifted, forms.square - (forms.energy + shifted) * shift, balls)
    except SingularError:
        return []
    return [shift + 1 / tau for tau in takewhile(lambda tau: tau < 0, inverses)]


def coarsened(bound: arb, value: arb) -> arb:
    """Round down by a thousandth of the distance from `value` or less, so that other machines find the same."""
    if not bound.is_finite():
        return bound
    mantissa, exponent = (bound - value).abs_lower().man_exp()
    step = arb((1, exponent + mantissa.bit_length() - 11))
    return ((bound / step).lower().floor() * step).lower() if mantissa else bound


def _norm(matrix: Array) -> arb:
    """Bound the 2-norm of any symmetric matrix in the balls by the largest row sum."""
    return max(total.upper() for total in np.abs(matrix).sum(axis=1))
