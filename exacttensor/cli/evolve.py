"""`exacttensor evolve`: the motion of a state in real or imaginary time."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

from exacttensor.cli import problem_flags as flags
from exacttensor.cli.options import Csv, Digits, Json, Latex, option, refuse
from exacttensor.cli.output import check_one_format, check_targets, show
from exacttensor.storage.figures import save_figure


def evolve(
    file: flags.File = None,
    *,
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
    tree: flags.Tree = None,
    states: Annotated[bool, typer.Option("--states", help="Save the state at every time.")] = False,
    save: Annotated[
        Path | None, option("FILE", "Save the run as it goes. If the file holds it already, resume.")
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the measurements, the error and the spectrum.")] = None,
    potential: flags.Potential = None,
    operator: flags.OperatorFormula = None,
    dimension: flags.Dimension = None,
    domain: flags.Domain = None,
    boundary: flags.Boundary = None,
    kinetic: flags.Kinetic = None,
    csv: Csv = None,
    latex: Latex = False,
    as_json: Json = False,
) -> None:
    """Follow a state under i ∂u/∂t = Hu, or ∂u/∂t = -Hu, to a tolerance.

    The operator is stated as for solve: by flags, or by a TOML file whose keys the flags override.
    """
    refuse(((until is None) == (not times), "give either --until or --times"))
    check_one_format(as_json, latex)
    source = Path(start) if start.endswith(".npz") else None
    check_targets([save, csv], [file, source], pictures=[plot])
    from exacttensor.checks import whole
    from exacttensor.evolution.evolve import MAX_TIMES
    from exacttensor.evolution.evolve import evolve as run
    from exacttensor.evolution.run import INTERRUPTED
    from exacttensor.formulas.numbers import exact_number
    from exacttensor.loading import load

    count = whole(intervals, "--intervals", 1, MAX_TIMES - 1)
    keys = flags.problem_keys(
        domain, boundary, kinetic, potential=potential, operator=operator, dimension=dimension
    )
    motion = run(
        flags.read_problem(file, keys),
        load(source) if source else start,
        times or [exact_number(until) * Fraction(k, count) for k in range(count + 1)],
        tol=tol,
        imaginary=imaginary,
        observables=observable or (),
        momentum=momentum[0] if momentum and len(momentum) == 1 else momentum or None,
        states=states,
        digits=digits,
        rank=rank,
        tree=flags.read_tree(tree),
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
