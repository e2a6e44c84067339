"""`exacttensor solve`: the lowest levels of a problem, with proved bounds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from exacttensor.cli.options import (
    Boundary,
    Csv,
    Digits,
    Dimension,
    Domain,
    Json,
    Kinetic,
    Latex,
    OperatorFormula,
    Potential,
    Seed,
    given,
    option,
    parsed,
)
from exacttensor.cli.output import check_one_format, check_targets, show
from exacttensor.errors import InputError
from exacttensor.storage.figures import check_format, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from exacttensor.operators.problem.problem import Problem


def solve(
    file: Annotated[Path | None, typer.Argument(metavar="FILE.toml", help="The problem file.")] = None,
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
    tree: Annotated[
        str | None, option("NAME", "Tensor format: linear, balanced, tucker, or lists such as [[0,2],[1,3]].")
    ] = None,
    learning_rate: Annotated[
        str | None, option("RATE", "Step length of adam or gd. [default: chosen]")
    ] = None,
    start: Annotated[
        Path | None, option("FILE", "Start from a saved result; with no problem given, continue its own.")
    ] = None,
    save: Annotated[Path | None, option("FILE", "Save the result, also after Ctrl-C.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the convergence and the eigenfunctions.")] = None,
    potential: Potential = None,
    operator: OperatorFormula = None,
    weight: Annotated[str | None, option("FORMULA", "The w of Hu = λwu. [default: 1]")] = None,
    observe: Annotated[
        list[str] | None,
        option("FORMULA", "Show this operator's matrix between the states. May be repeated."),
    ] = None,
    dimension: Dimension = None,
    domain: Domain = None,
    boundary: Boundary = None,
    kinetic: Kinetic = None,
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
    check_targets([save, plot, spectrum, csv], sources=[file])
    for picture in filter(None, [plot, spectrum]):
        check_format(picture)
    from exacttensor.eigen.observables import Observed, read_observable
    from exacttensor.eigen.solve import earlier_result
    from exacttensor.eigen.solve import solve as run

    earlier = start and earlier_result(start)
    keys = given(potential=potential, operator=operator, weight=weight, dimension=dimension, dipole=dipole)
    for key, values in given(domain=domain, boundary=boundary, kinetic=kinetic).items():
        keys[key] = values[0] if len(values) == 1 else values
    if earlier and not file:  # continue just what was saved
        digits = earlier.digits if digits is None else digits
        first = earlier.first if first is None else first
        metastable = (earlier.metastable or None) if metastable is None else metastable
        states = len(earlier.losses) if states is None else states
    problem = earlier.problem.replace(**keys) if earlier and not file else read_problem(file, keys)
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
        tree=parsed(tree, "--tree takes a name or nested lists") if tree and "[" in tree else tree,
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


def read_problem(file: Path | None, keys: dict[str, Any]) -> "Problem":
    """Return the problem of a file, or of flags alone. Flags override the keys of a file."""
    from exacttensor.operators.problem.problem import Problem
    from exacttensor.progress import progress_bar

    if file is None and (missing := [f"--{key}" for key in ("dimension", "domain") if key not in keys]):
        raise InputError(f"give a problem file, or {' and '.join(missing)}")
    with progress_bar("Reading the problem"):
        return Problem(**keys) if file is None else Problem.from_file(file, **keys)
