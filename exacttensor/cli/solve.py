"""`exacttensor solve`: the lowest levels of a problem, with proved bounds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from exacttensor.cli import problem_flags as flags
from exacttensor.cli.options import Csv, Digits, Json, Latex, Seed, option, parsed
from exacttensor.cli.output import check_one_format, check_targets, show
from exacttensor.errors import InputError
from exacttensor.storage.figures import save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def solve(
    file: flags.File = None,
    method: Annotated[
        str, option("NAME", "sweep, adam, lbfgs, gd, or tnn (which proves nothing).")
    ] = "sweep",
    tol: Annotated[
        str | None, option("T", "Relative tolerance. [default: near the precision, if cheap]")
    ] = None,
    atol: Annotated[str | None, option("A", "Absolute tolerance for each level.")] = None,
    digits: Digits = None,
    states: Annotated[int | None, option("K", "Number of eigenvalues. [default: 1]")] = None,
    first: Annotated[int | None, option("K", "In one variable, begin at this level. [default: 0]")] = None,
    metastable: Annotated[
        bool | None, typer.Option(help="Find the levels of one well, whatever lies past its barrier.")
    ] = None,
    size: Annotated[list[str] | None, option("B…", "Fix the basis size: one value, or d.")] = None,
    rank: Annotated[int | None, option("R", "Fix the largest rank.")] = None,
    steps: Annotated[int | None, option("N", "Stop after this many sweeps, or descent steps.")] = None,
    seed: Seed = 0,
    tree: flags.Tree = None,
    learning_rate: Annotated[
        str | None, option("RATE", "Step length of adam or gd. [default: chosen]")
    ] = None,
    start: Annotated[
        Path | None, option("FILE", "Start from a saved result; with no problem given, continue its own.")
    ] = None,
    save: Annotated[Path | None, option("FILE", "Save the result, also after Ctrl-C.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the convergence and the eigenfunctions.")] = None,
    potential: flags.Potential = None,
    operator: flags.OperatorFormula = None,
    weight: Annotated[str | None, option("FORMULA", "The w of Hu = λwu. [default: 1]")] = None,
    observe: Annotated[
        list[str] | None,
        option("FORMULA", "Show this operator's matrix between the states. May be repeated."),
    ] = None,
    dimension: flags.Dimension = None,
    domain: flags.Domain = None,
    boundary: flags.Boundary = None,
    kinetic: flags.Kinetic = None,
    dipole: Annotated[
        list[str] | None, option("FORMULA", "A component of the dipole, for intensities. Up to three.")
    ] = None,
    spectrum: Annotated[Path | None, option("FILE", "Draw the intensities against E − E₀.")] = None,
    lower: Annotated[bool, typer.Option(help="Try to prove lower bounds.")] = True,
    csv: Csv = None,
    latex: Latex = False,
    as_json: Json = False,
) -> None:
    """Find the lowest eigenvalues of a problem, to a tolerance and with proved bounds.

    The operator is -kinetic·Δ + potential, or operator + potential. The flags of those names state it, with
    --dimension, --domain, --boundary and --weight; or else a TOML file with those keys, which the flags then
    override.
    """
    check_one_format(as_json, latex)
    check_targets([save, csv], [file], pictures=[plot, spectrum])
    from exacttensor.eigen.observables import Observed, read_observable
    from exacttensor.eigen.solve import earlier_result
    from exacttensor.eigen.solve import solve as run

    earlier = start and earlier_result(start)
    keys = flags.problem_keys(
        domain,
        boundary,
        kinetic,
        potential=potential,
        operator=operator,
        weight=weight,
        dimension=dimension,
        dipole=dipole,
    )
    if earlier and not file:  # continue just what was saved
        digits = earlier.digits if digits is None else digits
        first = earlier.first if first is None else first
        metastable = (earlier.metastable or None) if metastable is None else metastable
        states = len(earlier.losses) if states is None else states
    problem = earlier.problem.replace(**keys) if earlier and not file else flags.read_problem(file, keys)
    if spectrum and not (problem.dipole and (states or 1) > 1):
        raise InputError("--spectrum needs a dipole, by --dipole or in the file, and --states of 2 or more")
    for formula in observe or ():  # a slip in one must not cost the solve
        read_observable(problem, formula)
    result = run(
        problem,
        method,
        tol=tol,
        atol=atol,
        digits=digits,
        states=1 if states is None else states,
        first=first or 0,
        metastable=metastable,
        size=parsed(f"[{','.join(size)}]", "--size takes whole numbers") if size else None,
        rank=rank,
        steps=steps,
        seed=seed,
        tree=flags.read_tree(tree),
        start=earlier,
        learning_rate=learning_rate,
        lower=lower,
    )
    shown: Any = result
    try:
        if save:
            result.save(save)
        if observe:
            shown = Observed(result, list(map(result.observe, observe)))
    finally:
        show(shown, as_json, latex, csv)
    if plot:
        import matplotlib.pyplot as plt

        figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
        result.plot_convergence(left)
        result.plot_states(axes=right)
        save_figure(figure, plot)
    if spectrum:
        save_figure(cast("Figure", result.plot_spectrum().figure), spectrum)
    if result.missed:
        raise typer.Exit(1)
