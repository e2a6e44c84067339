"""Choosing the points at which levels are counted, on both sides of some high levels."""

from collections.abc import Sequence

from exacttensor.certify.check.counting import Counting
from exacttensor.certify.check.sturm_liouville import SturmLiouville
from exacttensor.certify.search.meshes import Refinement

_DISTANCES = (1 / 64, 1 / 8, 1 / 2, 2, 8)  # from the outermost value, in units of the spacing of the levels
_CELLS = ((64, 1), (512, 4), (4096, 16))  # and so many more for each level below


def find_counting(operator: SturmLiouville, values: Sequence[float], first: int) -> Counting:
    """Return the witness for the levels from `first` on, which seem to be `values`.

    A gap is sought beyond each outermost value. Where a cluster goes on past it, a point inside has to do.
    """
    stop = first + len(values)
    rough = Refinement(operator, values[-1], abs(values[-1]) / stop or 1.0)
    rough.refine(_CELLS[0][0] + stop)
    spacings = rough.spacing(values[0]), rough.spacing(values[-1])
    refinement = Refinement(operator, values[-1] + spacings[1] / 2, spacings[1])

    def floor(offsets: Sequence[float], most: int) -> tuple[float, ...]:
        points, count = (values[-1] + offset * spacings[1] for offset in offsets), refinement.mesh.at_most
        return next(((p,) for p in points if (n := count(operator, p)) is not None and n <= most), ())

    def ceiling(offsets: Sequence[float], least: int) -> tuple[float, ...]:
        points, count = (values[0] - offset * spacings[0] for offset in offsets), refinement.mesh.at_least
        return next(((p,) for p in points if (n := count(operator, p)) is not None and n >= least), ())

    outwards, inwards = [far for far in reversed(_DISTANCES) if far < 1], [-far for far in _DISTANCES]
    for cells, factor in _CELLS:
        refinement.refine(cells + factor * stop)
        floors, ceilings = floor(outwards, stop), ceiling(outwards, first)
        if floors and ceilings:
            break
    return Counting(
        refinement.mesh, floors or floor(inwards, stop - 1), ceilings or ceiling(inwards, first + 1)
    )
