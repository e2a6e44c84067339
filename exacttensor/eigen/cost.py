"""What a solve must cost at least, from its options alone, so that one out of reach is refused at once.

Work is counted in float64 multiplications of a large matrix product. The constants are rounded measurements.
"""

from collections.abc import Iterator
from typing import NamedTuple

from exacttensor.eigen.settings import SolveSettings
from exacttensor.errors import LimitError
from exacttensor.operators.problem.problem import Problem

MAX_WORK = 1e13
MAX_BYTES = 8e9

FLOAT_DIGITS = 25
"""That sweeps reach without leaving float64."""

DESCENT_DIGITS = 1000
"""Past which a descent and its proof take minutes even in two coupled variables."""

_DESCENTS = "adam", "lbfgs", "gd"


class Cost(NamedTuple):
    """One share of the cost, and how to lower it."""

    work: float
    bytes: float
    remedy: str


def check_cost(problem: Problem, settings: SolveSettings) -> None:
    """Refuse a solve whose set-up, first step and proof are past the limit of work or of memory."""
    digits = settings.arithmetic.digits or 0
    is_product = problem.is_separable and settings.states == 1 == (settings.rank or 1)
    if settings.method in _DESCENTS and digits > DESCENT_DIGITS and not is_product:
        raise LimitError(
            f"a descent works in at most {DESCENT_DIGITS:,} digits, not {digits:,}, unless it is for one state "
            "of a separable problem at rank 1; lower digits"
        )
    parts = list(_parts(problem, settings))
    for costs, limit, unit in (
        ([part.work for part in parts], MAX_WORK, "multiplications"),
        ([part.bytes for part in parts], MAX_BYTES, "bytes of memory"),
    ):
        if sum(costs) > limit:
            remedy = parts[costs.index(max(costs))].remedy
            raise LimitError(
                f"this solve would take about {sum(costs):.1e} {unit}, past the limit of {limit:.0e}; {remedy}"
            )


def _parts(problem: Problem, settings: SolveSettings) -> Iterator[Cost]:
    d, states, digits = problem.dimension, settings.states, settings.arithmetic.digits or 0
    is_coupled = not problem.is_separable
    longer = max(digits / 50, 1) ** 1.5  # what a product of long numbers costs, beside one of 50 digits
    wider = max(digits / 300, 1)
    fewer = ", or digits" * (digits > FLOAT_DIGITS)
    work, memory = (6e7, 1e5) if is_coupled else (3e6, 5e3)
    yield Cost(d * work * longer, d * memory * wider, f"lower the dimension{fewer}")

    if settings.sizes and settings.method != "tnn":
        distinct = set(zip(map(problem.formula_part.one_dimensional, range(d)), settings.sizes, strict=True))
        different = [size for _, size in distinct]
        solved = settings.sizes if is_coupled else different
        in_digits = is_coupled and digits > FLOAT_DIGITS and settings.method == "sweep"
        yield Cost(
            sum(4 * size**3 * (100 * longer if in_digits else 1) for size in solved),
            sum(size**2 * (800 * wider if in_digits else 50) for size in solved)
            + sum(500 * size**2 for size in different),
            f"lower size{fewer}, or leave size out so that the bases grow as needed",
        )

    rank = max(states**0.5, min(states, d / 2))  # of the lowest product states
    yield Cost(
        (5e3 * states**3 + d * rank**3 * (1e3 * states if is_coupled else 100)) * longer,
        d * rank**2 * (100 * states if is_coupled else 50) * wider,
        f"ask for fewer states{fewer}",
    )

    if settings.rank and settings.method in _DESCENTS:
        rank = min(settings.rank, 10 ** min(d // 2, 3)) if settings.on_tree else settings.rank
        work = 2e3 * rank**3 if settings.on_tree else 1.7e5 * rank**2
        yield Cost(d * work * longer, 1400 * d * rank**2 * wider, f"lower rank{fewer}")
