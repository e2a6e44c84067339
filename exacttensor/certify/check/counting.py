"""Both bounds for high levels in one variable, without the levels below them.

Step potentials below and above the operator count its levels up to a few points. That bounds the neighbours of the
states' levels, and Lehmann's theorem, applied to H and to −H, then encloses those between.
"""

from contextlib import suppress
from dataclasses import dataclass

from flint import arb

from exacttensor.arithmetic import Array, Balls
from exacttensor.bases.basis import Basis
from exacttensor.certify.check import pencil
from exacttensor.certify.check.step_potential import Mesh
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.check.trial_functions import TrialSpace, enclosed_forms
from exacttensor.certify.check.witness import FAILURES, LevelBounds, require


@dataclass(frozen=True, eq=False)
class Counting:
    """A mesh, and the points at which levels are counted: for lower bounds, and for upper bounds."""

    mesh: Mesh
    floors: tuple[float, ...]
    ceilings: tuple[float, ...]

    def enclose(
        self, operator: SturmLiouville, basis: Basis, vectors: Array, first: int, balls: Balls
    ) -> tuple[list[arb], list[arb]]:
        """Return exact points below and above the levels from `first` on, one for each column of `vectors`."""
        count = vectors.shape[1]
        lower, negated = [arb.neg_inf()] * (count + 1), [arb.neg_inf()] * (count + 1)
        for point in map(float, self.floors):
            if (below := self.mesh.at_most(operator, point)) is not None and below <= first + count:
                index = max(below - first, 0)
                lower[index] = max(lower[index], arb(point))
        for point in map(
            float, self.ceilings
        ):  # −H has the levels from the last down to the one before `first`
            if (below := self.mesh.at_least(operator, point)) is not None and below >= first:
                index = max(first + count - below, 0)
                negated[index] = max(negated[index], -arb(point))
        rising, falling = LevelBounds.of(lower, count + 1), LevelBounds.of(negated, count + 1)
        with suppress(*FAILURES):
            forms = enclosed_forms(operator, TrialSpace(basis), vectors, balls)
            mirrored = pencil.Forms(
                *(form[::-1, ::-1] for form in (forms.overlap, -forms.energy, forms.square))
            )
            rising, falling = (
                pencil.sharpened(rising, forms, balls),
                pencil.sharpened(falling, mirrored, balls),
            )
        require(falling.lower[0].is_finite(), "the levels cannot be counted")
        return list(rising.lower[:count]), [(-point).upper() for point in falling.lower[:count][::-1]]
