"""`exacttensor reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from exacttensor.cli.options import Digits, Json, Seed
from exacttensor.cli.output import check_targets, show


def reproduce(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="Any of table1, table2, table3, tnn, composition, density, markov, process. "
            "[default: table1 table2]",
            show_default=False,
        ),
    ] = None,
    digits: Digits = None,
    data: Annotated[
        Path | None, typer.Option(help="MNIST's folder for table3; a CSV file of curves for process.")
    ] = None,
    dimension: Annotated[int | None, typer.Option(min=1, help="Run only this dimension.")] = None,
    samples: Annotated[int | None, typer.Option(min=2, help="Run only this number of samples.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Seeds to run for each row.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save the experiment's picture to this file.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Recompute published tables, beside the published figures."""
    check_targets([plot], sources=[data])
    from exacttensor.experiments import catalogue
    from exacttensor.experiments.report import Settings

    settings = Settings(digits, data, dimension, samples, trials, plot, seed, progress=True)
    show(catalogue.reproduce(names or ["table1", "table2"], settings), json)
