"""`exacttensor study`: where, and why, a loss falls below the minimum."""

from pathlib import Path
from typing import Annotated

import typer

from exacttensor.cli.options import Csv, Json, Latex, Seed, option
from exacttensor.cli.output import check_one_format, check_targets, show
from exacttensor.errors import InputError


def study(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE.toml", help="The problem. [default: Hu and Jin's oscillator, on [-5, 5]^10]"
        ),
    ] = None,
    sizes: Annotated[list[str] | None, option("B…", "Basis sizes. [default: 10 14 18 22 26 30]")] = None,
    digits: Annotated[
        list[str] | None, option("N…", "Precisions: digits, or float64. [default: float64]")
    ] = None,
    assembly: Annotated[
        list[str] | None,
        option(
            "NAME…", "How the matrices are formed: exact, gauss, monomial or monomial-all. [default: exact]"
        ),
    ] = None,
    dimensions: Annotated[
        list[str] | None, option("D…", "Numbers of variables. [default: the file's, or 10]")
    ] = None,
    steps: Annotated[
        int | None,
        option("N", "Take N steps of Adam, as Hu and Jin do. [default: go straight to the minimum]"),
    ] = None,
    rank: Annotated[int | None, option("R", "CP rank. [default: 1, or 4 if coupled]")] = None,
    seed: Seed = 0,
    accuracy: Annotated[str, option("A", "Relative accuracy for which the digits are estimated.")] = "1e-10",
    whole_space: Annotated[
        bool | None,
        typer.Option(
            help="Compare with the eigenvalue on the whole space, not on the box. [default: only without a file]"
        ),
    ] = None,
    workers: Annotated[int | None, option("N", "Local processes. [default: one for each core]")] = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Run on this Dask cluster.")] = None,
    checkpoint: Annotated[Path | None, option("FOLDER", "Keep finished rows here, and reuse them.")] = None,
    csv: Csv = None,
    plot: Annotated[
        Path | None, option("FILE", "Draw the errors, a loss history and the breakdown maps.")
    ] = None,
    latex: Latex = False,
    as_json: Json = False,
) -> None:
    """Minimise a Rayleigh quotient, the loss, at each basis size, precision and assembly of the matrices.

    A loss below the proved minimum of its basis is flagged, with the cause. Each row is saved as it ends, so
    running a killed command again resumes it.
    """
    check_one_format(as_json, latex)
    check_targets([csv], [file], pictures=[plot])
    from exacttensor.experiments.precision import study as sweeps
    from exacttensor.storage.figures import save_figure

    result = sweeps.study(
        file,
        _values(sizes, "--sizes") if sizes else sweeps.SIZES,
        _values(digits, "--digits", "float64") if digits else None,
        _words(assembly) if assembly else "exact",
        _values(dimensions, "--dimensions") if dimensions else None,
        rank=rank,
        steps=steps,
        seed=seed,
        accuracy=accuracy,
        whole_space=whole_space,
        workers=workers,
        scheduler=scheduler,
        checkpoint=checkpoint,
    )
    try:
        if plot:
            save_figure(result.plot(), plot)
    finally:  # a closed pipe must not cost the files, nor a full disk the table
        show(result, as_json, latex, csv)
    if all(row["status"] == "failed" for row in result.rows):
        raise typer.Exit(1)


def _words(given: list[str]) -> list[str]:
    return " ".join(given).replace(",", " ").split()


def _values(given: list[str], flag: str, *names: str) -> list[int | str]:
    try:
        return [word if word in names else int(word) for word in _words(given)]
    except ValueError:
        raise InputError(
            f"{flag} takes {' or '.join(['whole numbers', *names])}, not {' '.join(given)[:60]}"
        ) from None
