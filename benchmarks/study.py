"""The precision study: its rounding bound, its estimate of the digits needed, and its use of two workers.

The bound is set beside the errors of float64 runs with exact assembly, on the paper's oscillator. The digits are
checked on other potentials, domains and sizes: "the least that suffice" is the least from which every higher
precision, up to the estimate, meets the accuracy. The workers run one sweep of Adam cells, as a user's command
does, with a cold cache each time; that row needs two idle cores.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import exacttensor as et
from benchmarks.harness import Row, at_least, at_most, duration, summary, timed
from exacttensor.experiments.precision.published import table2_verdict

HELD_OUT = [
    (et.Problem(3, (-3, 3), potential="sum(x[i]^4 for i in range(d))"), 17, 1e-8),
    (et.Problem(1, (-4, 4), kinetic="1/2", potential="x[0]^4 - 6*x[0]^2"), 33, 1e-14),
    (et.Problem(40, (0, 2), potential="sum(7*x[i] + x[i]^3/3 for i in range(d))"), 13, 1e-5),
    (et.Problem(2, (-1, 2), "neumann", potential="sum(x[i]^6 + 1 for i in range(d))"), 27, 1e-25),
    (et.Problem(200, "line", potential="sum(x[i]^2 + x[i]^4 for i in range(d))"), 19, 1e-11),
]
LONG_SWEEP = "study --sizes 12 14 16 18 20 22 --digits 12 20 30 --assembly exact monomial --steps 1500 --json"


def rows() -> Iterator[Row]:
    yield from _breakdown()
    yield from summary("The rounding bound holds, and is within 1,000× of the worst error", _bound())
    yield from summary("The estimated digits suffice, with at most 3 to spare", _digits())
    yield from _workers()


def _error(row: dict) -> Fraction:
    return Fraction(row["loss"]) - Fraction(row["galerkin_minimum"])


def _breakdown() -> Iterator[Row]:
    found = et.study(sizes=range(23, 31), assemblies="monomial", workers=1).rows
    first = next(row for row in found if row["below_true"])
    yield Row(
        "first size past 22 at which float64 monomial assembly is below the true eigenvalue",
        f"cause: {first['cause']}",
        figure=str(first["size"]),
        target="≤ 30",
        met=first["cause"] == "assembly",
    )
    (verdict,) = table2_verdict().rows
    yield Row(
        "Table 2, d = 512: relative distance from the minimum of its space",
        f"monomials: median size {verdict['shift']:.2e}; {verdict['reaching']:.0%} of orders of summation reach it",
        f"published: {verdict['deficit']:+.2e}",
        "accounted for" if verdict["accounts"] else "not accounted for",
    )


def _bound() -> Iterator[Row]:
    found = et.study(
        sizes=[5, 10, 22, 30, 45, 60, 100, 200], dimensions=[1, 10, 64, 200, 512], workers=1
    ).rows
    errors = [abs(_error(row)) for row in found]
    bounds = [Fraction(row["rounding_bound"]) for row in found]
    case = f"exact assembly in float64, {len(found)} cells up to b = 200 and d = 512"
    yield at_most(f"{case}: largest error / its bound", float(max(map(Fraction, errors, bounds))), 1)
    yield at_most("the same: largest bound / largest error", float(max(bounds) / max(errors)), 1000, "×")
    under = sum(Fraction(row["upper_bound"]) < Fraction(row["galerkin_minimum"]) for row in found)
    yield at_most("the same: proved upper bounds below the minimum", under, 0)


def surplus(problem: et.Problem, size: int, accuracy: float, assembly: str) -> int:
    """Return the estimated digits minus the least that suffice; −1 if the estimate does not suffice."""
    estimate = et.digits_needed(problem, size, accuracy, assembly)
    for digits in range(estimate, 0, -1):
        (row,) = et.study(problem, size, digits, assembly).rows
        if row["status"] != "ok" or abs(_error(row)) > accuracy * abs(Fraction(row["galerkin_minimum"])):
            return estimate - digits - 1
    return estimate - 1


def _digits() -> Iterator[Row]:
    spare = [surplus(*case, assembly) for case in HELD_OUT for assembly in ("exact", "gauss", "monomial")]
    yield at_least(
        f"estimated digits minus the least that suffice, {len(spare)} cases: smallest", min(spare), 0
    )
    yield at_most("the same: largest", max(spare), 3)


def _workers() -> Iterator[Row]:
    def sweep(workers: int) -> bytes:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", "exacttensor", *LONG_SWEEP.split(), "--workers", str(workers)]
            environment = os.environ | {"EXACTTENSOR_CACHE": cache}
            return subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout

    (one, first), (two, second) = timed(lambda: sweep(1)), timed(lambda: sweep(2))
    case = "A sweep of 36 Adam cells on two workers, with identical rows"
    row = at_least(case, one / two, 1.7, "×", duration(two), f"one: {duration(one)}")
    yield replace(row, met=row.met and first == second)
