"""Enclosures from small symmetric pencils: Rayleigh–Ritz values, and Lehmann's lower bounds."""

from dataclasses import dataclass

import numpy as np
from flint import arb

from exacttensor.arithmetic import Array, Balls, floating
from exacttensor.arithmetic.digits.flint import FastDigits
from exacttensor.errors import SingularError


@dataclass(frozen=True, eq=False)
class Forms:
    """Balls around ⟨uᵢ, uⱼ⟩, ⟨uᵢ, Huⱼ⟩ and ⟨Huᵢ, Huⱼ⟩, all times one positive number."""

    overlap: Array
    energy: Array
    square: Array

    def leading(self, count: int) -> "Forms":
        """Return the forms of the first functions."""
        return Forms(*(form[:count, :count] for form in (self.overlap, self.energy, self.square)))

    def restricted(self, vectors: Array, balls: Balls) -> "Forms":
        """Return the forms of the combinations Σᵢ vectors[i, k]·uᵢ."""
        return Forms(*(balls.in_frame(form, vectors) for form in (self.overlap, self.energy, self.square)))


def eigenpairs(matrix: Array, metric: Array, digits: int | None) -> tuple[Array, Array]:
    """Return approximate eigenvalues and metric-orthonormal eigenvectors of a pencil of balls."""
    work = floating() if digits is None else FastDigits(digits)
    matrix, metric = (m.astype(float) if digits is None else work.array(m) for m in (matrix, metric))
    with work.context():
        if (work.sign(metric - work.eye(len(metric))) == 0).all():
            return work.eigh(matrix)
        triangle, pivots = work.ldl(metric)
        if (work.sign(pivots) <= 0).any():
            raise SingularError("the trial functions cannot be proved linearly independent")
        frame = work.solve(triangle.T, work.eye(len(metric)) / work.sqrt(pivots))
        values, vectors = work.eigh(work.in_frame(matrix, frame))
        return values, work.matmul(frame, vectors)


def eigenvalues(matrix: Array, metric: Array, balls: Balls, rough: bool = False) -> list[arb]:
    """Enclose the ascending eigenvalues of a symmetric pencil, and prove its metric positive definite.

    In approximate eigenvectors the pencil is (D + E, I + F). If ‖F‖ < 1, Weyl's inequality and the min-max
    principle put the k-th eigenvalue in (Dₖ ± ‖E‖) / (1 ± ‖F‖), for D sorted. Clusters do no harm.
    With `rough`, the eigenvectors are found in float64.
    """
    with balls.context():
        if not all(entry.is_finite() for entry in (*matrix.flat, *metric.flat)):
            raise SingularError("the enclosure of a pencil is not finite")
        if len(matrix) == 1 and metric[0, 0] > 0:
            return [matrix[0, 0] / metric[0, 0]]
        values, vectors = map(balls.array, eigenpairs(matrix, metric, None if rough else balls.digits))
        identity = balls.eye(len(matrix))
        spread = _norm(balls.in_frame(matrix, vectors) - identity * values)
        defect = _norm(balls.in_frame(metric, vectors) - identity)
        if not defect < 0.5:
            raise SingularError("the trial functions cannot be proved linearly independent")
        return [(value + arb(0, spread)) / (1 + arb(0, defect)) for value in sorted(values)]


def lehmann_bounds(forms: Forms, floor: arb, balls: Balls) -> list[arb | None]:
    """Return lower bounds for the N lowest levels from N trial functions; None where there is none.

    Hypotheses: the functions lie in the domain of the self-adjoint H, and level N (counted from 0) of the
    min-max principle is at least ρ = `floor`. Lehmann's theorem: if τ₁ ≤ τ₂ ≤ … are the eigenvalues of the
    pencil (⟨uᵢ, (H − ρ)uⱼ⟩, ⟨(H − ρ)uᵢ, (H − ρ)uⱼ⟩) and τⱼ < 0, then [ρ + 1/τⱼ, ρ) holds at least j
    eigenvalues, so level N − j is at least ρ + 1/τⱼ. For N = 1 this is the Temple–Kato inequality.
    """
    with balls.context():
        floor = floor.lower()
        shifted = forms.energy - forms.overlap * floor
        try:
            inverses = eigenvalues(shifted, forms.square - (forms.energy + shifted) * floor, balls)
        except SingularError:
            return [None] * len(shifted)
        return [(floor + 1 / tau.upper()).lower() if tau < 0 else None for tau in reversed(inverses)]


def residuals(forms: Forms, balls: Balls, noise: float) -> list[float]:
    """Estimate ‖Hu − θu‖ / ‖u‖ for each function u and its quotient θ; never below √noise · ‖Hu‖ / ‖u‖."""
    with balls.context():
        norms = forms.overlap.diagonal()
        squares, quotients = forms.square.diagonal() / norms, forms.energy.diagonal() / norms
        pairs = zip(squares - quotients * quotients, squares * noise, strict=True)
        return [float(max(abs(variance.mid()), abs(least.mid())).sqrt()) for variance, least in pairs]


def _norm(matrix: Array) -> arb:
    """Bound the 2-norm of any symmetric matrix in the balls by the largest row sum."""
    return max(total.upper() for total in np.abs(matrix).sum(axis=1))
