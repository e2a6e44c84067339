"""`exacttensor evolve`: the motion of a state in real or imaginary time."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

from exacttensor.cli.options import Csv, Digits, Json, Latex, option, parsed, refuse
from exacttensor.cli.output import check_one_format, check_targets, show
from exacttensor.storage.figures import check_format, save_figure


def evolve(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The problem file.")],
    start: Annotated[str, option("FORMULA", "The state at time 0, or the .npz file of a saved function.")],
    until: Annotated[str | None, option("T", "The last time.")] = None,
    intervals: Annotated[int, option("N", "Report at N + 1 even times from 0 to the last.")] = 100,
    times: Annotated[list[str] | None, option("T…", "Report at these times instead.")] = None,
    imaginary: Annotated[bool, typer.Option("--imaginary", help="Solve ∂u/∂t = -Hu, as for heat.")] = False,
    observable: Annotated[
        list[str] | None, option("FORMULA", "An operator to measure, such as x[0]. May be repeated.")
    ] = None,
    momentum: Annotated[
        list[str] | None, option("P…", "Multiply the start by exp(i P·x): one value, or d.")
    ] = None,
    tol: Annotated[
        float | None, option("T", "Tolerance for the L² error of the state. [default: 1e-6]")
    ] = None,
    digits: Digits = None,
    rank: Annotated[int | None, option("R", "Limit the ranks.")] = None,
    tree: Annotated[
        str | None, option("NAME", "Tensor format: linear, balanced, tucker, or lists such as [[0,2],[1,3]].")
    ] = None,
    states: Annotated[bool, typer.Option("--states", help="Save the state at every time.")] = False,
    save: Annotated[
        Path | None, option("FILE", "Save the run as it goes. If the file holds it already, resume.")
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the measurements, the error and the spectrum.")] = None,
    csv: Csv = None,
    latex: Latex = False,
    as_json: Json = False,
) -> None:
    """Follow a state under i ∂u/∂t = Hu, or ∂u/∂t = -Hu, to a tolerance."""
    refuse(((until is None) == (not times), "give either --until or --times"))
    check_one_format(as_json, latex)
    source = Path(start) if start.endswith(".npz") else None
    check_targets([save, plot, csv], sources=[file, source])
    if plot:
        check_format(plot)
    from exacttensor.checks import whole
    from exacttensor.evolution.evolve import MAX_TIMES
    from exacttensor.evolution.evolve import evolve as run
    from exacttensor.evolution.motion import INTERRUPTED
    from exacttensor.formulas.numbers import exact_number
    from exacttensor.loading import load

    count = whole(intervals, "--intervals", 1, MAX_TIMES - 1)
    motion = run(
        file,
        load(source) if source else start,
        times or [exact_number(until) * Fraction(k, count) for k in range(count + 1)],
        tol=tol,
        imaginary=imaginary,
        observables=observable or (),
        momentum=momentum[0] if momentum and len(momentum) == 1 else momentum or None,
        states=states,
        digits=digits,
        rank=rank,
        tree=parsed(tree, "--tree takes a name or nested lists") if tree and "[" in tree else tree,
        checkpoint=save,
    )
    show(motion, as_json, latex, csv)
    if plot:
        import matplotlib.pyplot as plt

        panels: list[Any] = [motion.plot, motion.plot_errors]
        panels += [motion.plot_spectrum] if not (imaginary or times) and len(motion.times) > 2 else []
        figure, row = plt.subplots(1, len(panels), figsize=(5 * len(panels), 3.8), layout="constrained")
        for draw, axes in zip(panels, row, strict=True):
            draw(axes=axes)
        save_figure(figure, plot)
    if not motion.converged:
        raise typer.Exit(130 if motion.stop == INTERRUPTED else 1)
