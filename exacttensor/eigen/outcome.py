"""What a method hands back to `solve`."""

from dataclasses import dataclass

from exacttensor.adapt import loop
from exacttensor.arithmetic import Scalar
from exacttensor.eigen.settings import MAX_RANK, States

STOPS = {
    **loop.STOPS,
    "size": "larger bases do not converge; the potential may be singular or barely confining",
    "rank": f"a rank reached its limit of {MAX_RANK}",
    "range": "the potential spans too many orders of magnitude; raise `digits`, or cut the domain at its walls",
    "unconfined": (
        "a state does not decay within the largest basis, so it is either not bound, or bound too weakly to be "
        "resolved; ask for fewer `states`, or give a box"
    ),
    "barrier": (
        "the states reach the barrier, so the potential itself does not define their levels more sharply; loosen "
        "the tolerance, or ask for fewer `states`"
    ),
    "fit": "the fit of the potential stopped improving; it may be noisy, not smooth, or of too high a rank",
    "box": (
        "a state has not decayed at the edge of the region where the potential was fitted; it may not be bound, or "
        "reach beyond a barrier or beyond the potential's data"
    ),
    "table": "the table's points are too sparse for this tolerance",
    "crowded": (
        "more levels of different symmetry lie near the last one asked for than the search compares, so one may "
        "be skipped; ask for `states` that end at a gap"
    ),
}


@dataclass(frozen=True)
class Outcome:
    """A state with K outputs, its raw Rayleigh quotients, and estimated absolute errors.

    `stop` is a key of `STOPS` if something ended the work before its aim, and otherwise "". `barrier_error`
    is how far metastable levels depend on where the bases end, and `false_levels` lie past the barrier.
    """

    function: States
    losses: tuple[Scalar, ...]
    basis_error: float
    rank_error: float
    iteration_error: float
    history: tuple[loop.Step, ...] = ()
    stop: str = ""
    fit_error: float = 0.0
    fit: str = ""  # how a potential that is no formula was fitted
    barrier_error: float = 0.0
    false_levels: tuple[float, ...] = ()
