"""Sines or cosines for many levels in a box: each high state is nearly one of them."""

import math

from exacttensor.adapt.basis.survey import SurveyedWell, Well
from exacttensor.bases.basis import Basis
from exacttensor.bases.families.fourier import Cosine, Fourier, Sine

MANY_LEVELS = 50
"""From which a smooth potential's error in these bases, which falls only as size⁻⁷, starts near the rounding."""

_FAMILIES = {"dirichlet": Sine, "neumann": Cosine, "periodic": Fourier}


def wave_basis(well: Well, size: int) -> Basis | None:
    """Return the waves of a box, if its many levels rise above a smooth potential; polynomials need π/2 as many."""
    profile = well.profile
    if not (isinstance(well, SurveyedWell) and well.levels >= MANY_LEVELS and profile.domain.bounded):
        return None
    shortest = (profile.ends[1] - profile.ends[0]) / well.levels
    is_smooth = not (profile.kinks or profile.conditions) and all(
        one.width > shortest for one in profile.features
    )
    is_smooth &= profile.boundary != "periodic" or profile.is_periodic
    family = _FAMILIES.get(str(profile.boundary))
    if not (family and is_smooth and well.potential.max() < well.level):
        return None
    return family(size, profile.domain).orthonormal()


def wave_stride(well: Well) -> int:
    """Return how far apart the functions of such a basis may be that the potential's fastest wave couples."""
    start, end = well.profile.ends
    return max(2, math.ceil(well.profile.wavenumber(start, end) * (end - start) / math.pi) + 1)
