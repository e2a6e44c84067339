"""A well whose basis has been chosen already."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from exacttensor.adapt.basis.survey import Well
from exacttensor.bases.basis import Basis


@dataclass(frozen=True, eq=False)
class PresetWell(Well):
    """A well that brings the `family` of its basis, at a size to start from."""

    family: Basis


def merged(wells: Sequence[Well]) -> Well:
    """Return the first of a variable's wells in several minima, with the others and a packet in each."""
    packets = tuple((well.mean, well.width) for well in wells)
    return replace(wells[0], others=tuple(wells[1:]), packets=packets) if wells[1:] else wells[0]
