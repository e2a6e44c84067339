"""`exacttensor integrate`: the integral of a formula in many variables."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from exacttensor.cli.options import Digits, Json, Seed, given, option
from exacttensor.cli.output import check_targets, show
from exacttensor.cli.problem_flags import read_domains
from exacttensor.errors import ToleranceWarning


def integrate(
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help="In x[0] … x[d-1], or in x, y and z.")],
    domain: Annotated[
        list[str],
        option("S T…", "Two ends, or line, or half-line: once for all variables, or for each in turn."),
    ],
    dimension: Annotated[
        int | None, option("D", "Number of variables, d. [default: that of the domains]")
    ] = None,
    tol: Annotated[
        float | None, option("T", "Relative tolerance. [default: six digits short of the precision]")
    ] = None,
    atol: Annotated[float | None, option("T", "An absolute error that is small enough.")] = None,
    digits: Digits = None,
    max_rank: Annotated[int | None, option("R", "The largest rank. [default: 100]")] = None,
    max_calls: Annotated[
        int | None, option("N", "The most values of the formula. [default: 10000000]")
    ] = None,
    checkpoint: Annotated[Path | None, option("FILE", "Keep the values here, and reuse them.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Integrate a formula over a product of intervals, by cross approximation, and estimate the error.

    The formula may be singular at the ends of the intervals, which may be infinite.
    """
    check_targets([checkpoint], [])
    from exacttensor.functions.black_box.integrate import integrate as run
    from exacttensor.progress import progress_bar

    domains = read_domains(domain)
    settings = given(tol=tol, atol=atol, digits=digits, max_rank=max_rank, max_calls=max_calls)
    if dimension is not None and len(domains) == 1:
        domains = domains[0]
    with progress_bar("Integrating"), warnings.catch_warnings(action="ignore", category=ToleranceWarning):
        result = run(formula, domains, dimension, checkpoint=checkpoint, seed=seed, **settings)
    show(result, as_json)
    if not result.converged:
        raise typer.Exit(1)
