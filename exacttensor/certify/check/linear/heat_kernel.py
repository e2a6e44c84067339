"""An upper bound of H⁻¹ by a short sum of products of operators in one variable.

Let H ≥ x₀ + Σⱼ Aⱼ with x₀ > 0 and each Aⱼ > 0. For any functions ψ in the domain of Aⱼ, Cauchy's inequality in
the form of Aⱼ gives Aⱼ ≥ Bⱼ = Σ |Aⱼψₐ⟩ (⟨ψ, Aⱼψ⟩⁻¹)ₐᵦ ⟨Aⱼψᵦ|, which has finite rank (Bazley and Fox). Inversion
reverses order, and 1/x ≤ Σₖ cₖ exp(−tₖ x) for x ≥ x₀. So H⁻¹ ≤ Σₖ cₖ exp(−tₖ x₀) ⊗ⱼ exp(−tₖ Bⱼ).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy
from flint import arb, arb_mat

from exacttensor.arithmetic import Array, Balls
from exacttensor.arithmetic.object_arrays import from_matrix
from exacttensor.bases.basis import Basis
from exacttensor.bases.gram_factor import inverse_cholesky
from exacttensor.certify.check.domains import (
    meets_essential_conditions,
    meets_slope_conditions,
    suits_infinity,
)
from exacttensor.certify.check.hamiltonian import Hamiltonian
from exacttensor.certify.check.pieces import Piece
from exacttensor.certify.check.splitting import Separable, remainder, separable_part
from exacttensor.certify.check.squared_operator import Image, image, image_products
from exacttensor.certify.check.sturm_liouville import FREE, SturmLiouville
from exacttensor.certify.check.witness import require
from exacttensor.operators.continuity import is_continuous
from exacttensor.operators.local import LocalOperator
from exacttensor.operators.problem.ends import Ends, value_at, with_robin_terms
from exacttensor.operators.problem.problem import Problem

MAX_TERMS = 20_000


def require_operator_domain(operators: Iterable[LocalOperator], basis: Basis, ends: Ends) -> None:
    """Raise unless integrating by parts turns each weak form on the basis into the pairing with its image."""
    kinds = ends[0].kind, ends[1].kind
    require(basis.smoothness >= 1, "the functions are not C¹")
    require(meets_essential_conditions(basis, kinds), "the functions miss a Dirichlet or periodic condition")
    for local in operators:
        coefficients = (coefficient for order, coefficient in local.orders.items() if order)
        require(all(is_continuous(one, basis.domain) for one in coefficients), "a coefficient may jump")
        if local.kinetic == 0:
            continue
        require(suits_infinity(basis, [local.kinetic]), "the functions do not vanish at infinity")
        # A condition on the slope cancels the flux only if the leading coefficient is finite there.
        sides = (side for side, kind in enumerate(kinds) if kind in (*FREE, "periodic"))
        limits = {value_at(local.kinetic, basis.domain, side) for side in sides}
        require(None not in limits, "the leading coefficient is not finite at a free end")
        require("periodic" not in kinds or len(limits) == 1, "a coefficient is not periodic")
        require(local == with_robin_terms(local, ends, basis.domain), "the form has another Robin condition")
    require(meets_slope_conditions(basis, ends), "the functions miss a condition on the slope")


@dataclass(frozen=True, eq=False)
class Modes:
    """B = Σᵢ rates[i] |zᵢ⟩⟨zᵢ| for the orthonormal zᵢ = Σₐ change[i, a] · (image φₐ), under 1/weight."""

    basis: Basis
    image: Image
    weight: sympy.Expr
    change: Array
    rates: Array
    balls: Balls

    def components(self, images: Image, basis: Basis) -> Array:
        """Return the overlaps of each zᵢ with the images of the functions of a basis."""
        overlaps = image_products(self.image, self.basis, images, basis, 1 / self.weight).rounded(self.balls)
        return self.balls.matmul(self.change, overlaps)

    def damped(self, gram: Array, components: Array, time: arb) -> Array:
        """Return ⟨g, exp(−time · B) g⟩ for functions g with a Gram matrix and `components`."""
        losses = np.array([(-time * rate).expm1() for rate in self.rates])
        return gram + self.balls.matmul(components.T * losses, components)


@dataclass(frozen=True, eq=False)
class Frame:
    """The functions ψ for one variable: the columns of `vectors` in `basis`. Near eigenvectors of B do best."""

    basis: Basis
    vectors: Array

    def modes(self, part: SturmLiouville, ends: Ends, shift: sympy.Expr, balls: Balls) -> Modes:
        """Return a diagonal B below the part less `shift`, which must leave it positive."""
        require(self.basis.domain == part.domain, "a frame lives on another domain")
        require_operator_domain([part.operator], self.basis, ends)
        shifted = shifted_operator(part, shift)
        images, vectors = image(shifted), balls.array(self.vectors)
        squares = image_products(images, self.basis, images, self.basis, 1 / part.weight).rounded(balls)
        change = balls.matmul(inverse_cholesky(balls.in_frame(squares, vectors)), vectors.T)
        energies = balls.in_frame(shifted.matrix(self.basis).rounded(balls), change.T)
        # 2|xy| ≤ s x² + y²/s puts the matrix below a diagonal one, for any scales s.
        scales = np.array([value.mid().sqrt().mid() for value in energies.diagonal()])
        require(all(scale > 0 for scale in scales), "a frame is degenerate")
        sums = from_matrix(arb_mat(np.abs(energies).tolist()) * arb_mat((1 / scales)[:, None].tolist()))[:, 0]
        rates = np.array([(1 / value).lower() for value in sums * scales])
        require(all(rate > 0 for rate in rates), "a frame is degenerate")
        return Modes(self.basis, images, part.weight, change, rates, balls)


def shifted_operator(part: SturmLiouville, shift: sympy.Expr) -> LocalOperator:
    """Return the operator of a part less `shift` times its weight."""
    return replace(part.operator, potential=sympy.expand_mul(part.potential - shift * part.weight))


@dataclass(frozen=True, eq=False)
class HeatKernel:
    """Pieces whose removal leaves a separable operator below H; its lowest levels; a frame for each variable.

    Variable j gives up `shifts[j]`, which is proved to lie below its lowest level, to x₀. The times are
    exp(k · step)/x₀ for k from `first` to `last`. The residual is damped for the first `count` of them, or all.
    """

    pieces: tuple[Piece, ...]
    levels: Separable
    shifts: tuple[sympy.Expr, ...]
    frames: tuple[Frame, ...]
    step: float
    first: int
    last: int
    count: int | None = None

    def expansion(
        self, problem: Problem, operator: Hamiltonian, balls: Balls
    ) -> tuple[list[Modes], list[tuple[arb, arb]]]:
        """Return each variable's B, and pairs (t, c) with H⁻¹ ≤ Σ c ⊗ⱼ exp(−t Bⱼ). The first time is 0."""
        separable = separable_part(remainder(operator, self.pieces))
        keys: Sequence[tuple] = list(
            zip(separable.parts, problem.ends, self.levels.witnesses, self.shifts, self.frames, strict=True)
        )
        modes = {}
        for key in set(keys):
            part, ends, witness, shift, frame = key
            require(shift.is_Rational, "a shift is not rational")
            require(witness.levels(part, 1, balls).lower[0] > balls.scalar(shift), "a shift is too large")
            modes[key] = frame.modes(part, ends, shift, balls)
        least = balls.scalar(separable.constant + sympy.Add(*self.shifts))
        require(least > 0, "the separable operator is not proved positive")
        return [modes[key] for key in keys], [(t / least, c / least) for t, c in self.terms()]

    def terms(self) -> list[tuple[arb, arb]]:
        """Return pairs (t, c) with 1/(1 + y) ≤ Σ c exp(−t y) for y ≥ 0.

        By Poisson's summation, Σₖ h tₖ exp(−tₖ x) over all tₖ = exp(kh) is 1/x times Σₘ Γ(1 − 2πim/h) x^(2πim/h),
        and |Γ(1 + iy)|² = πy/sinh πy. The terms beyond the two ends are raised to those of the times 0 and t_last.
        """
        require(0 < self.step <= 4 and 0 <= self.last < self.first + MAX_TERMS, "the times are out of range")
        step = arb(self.step)
        angle = 2 * arb.pi() ** 2 / step
        # From one m to the next, |Γ| falls at least by the ratio √2 exp(−angle/2).
        ripple = 2 * (angle / angle.sinh()).sqrt() / (1 - arb(2).sqrt() * (-angle / 2).exp())
        require(ripple < 1 and self.first <= self.last, "the times are out of range")
        times = [(k * step).exp() for k in range(self.first, self.last + 1)]
        weights = [step * t * (-t).exp() for t in times]
        following = times[-1] * step.exp()
        ratio = (
            step - following * step.expm1()
        ).exp()  # of later terms to their predecessors; below 1 as t > 1
        weights[-1] += step * following * (-following).exp() / (1 - ratio)
        pairs = [(arb(0), step * times[0] / step.expm1()), *zip(times, weights, strict=True)]
        return [(t, c / (1 - ripple)) for t, c in pairs]
