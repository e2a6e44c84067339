"""`exacttensor reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from exacttensor.cli.options import Csv, Digits, Json, Latex, Seed, option
from exacttensor.cli.output import check_one_format, check_targets, show


def reproduce(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="The experiments. [default: table1 table2]", show_default=False),
    ] = None,
    digits: Digits = None,
    data: Annotated[
        Path | None, option("PATH", "MNIST's folder for table3; a CSV file of curves for process.")
    ] = None,
    dimension: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Run only this dimension.")
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Run only this number of samples.")
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", min=1, help="Seeds to run for each row.")] = None,
    size: Annotated[
        int | None, option("B", "Basis functions for each variable. [default: the paper's]")
    ] = None,
    rank: Annotated[int | None, option("R", "CP rank. [default: the paper's]")] = None,
    steps: Annotated[int | None, option("N", "Steps of Adam. [default: the paper's]")] = None,
    learning_rate: Annotated[str | None, option("RATE", "Adam's step length. [default: the paper's]")] = None,
    start: Annotated[
        str | None, option("C", "The starting constant c of the paper's eq. 9. [default: the paper's]")
    ] = None,
    assembly: Annotated[
        str | None,
        option(
            "NAME", "How the matrices are formed: exact, gauss, monomial or monomial-all. [default: exact]"
        ),
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Save the experiment's picture to this file.")] = None,
    seed: Seed = 0,
    csv: Csv = None,
    latex: Latex = False,
    json: Json = False,
) -> None:
    """Recompute published tables, beside the published figures.

    \b
    table1       Hu and Jin: the Laplacian's lowest eigenvalue
    table2       Hu and Jin: the harmonic oscillator's
    table3       Hu and Jin: classifying MNIST, downloaded unless --data has it
    tnn          Hu and Jin: polynomials against neural networks
    composition  Nouy: learning a composition of functions
    density      Nouy: learning a truncated normal density
    markov       Nouy: learning the law of a Markov chain
    process      Nouy: learning a random process from its curves

    The flags from --size to --assembly change the run of table1 and table2, which then shows no published value.
    """
    check_one_format(json, latex)
    check_targets([plot, csv], sources=[data])
    from exacttensor.experiments import catalogue
    from exacttensor.experiments.report import Settings

    training = size, rank, steps, learning_rate, start, assembly
    settings = Settings(digits, data, dimension, samples, trials, plot, seed, True, *training)
    show(catalogue.reproduce(names or catalogue.TABLES, settings), json, latex, csv)
