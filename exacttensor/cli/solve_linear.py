"""`exacttensor solve-linear`: Hu = f, with a proved enclosure of ⟨f, u⟩."""

from pathlib import Path
from typing import Annotated

from exacttensor.cli import problem_flags as flags
from exacttensor.cli.options import Csv, Digits, Json, Latex, Seed, option
from exacttensor.cli.output import check_one_format, check_targets, show
from exacttensor.errors import InputError
from exacttensor.storage.figures import save_figure


def solve_linear(
    file: flags.File = None,
    source: Annotated[str, option("FORMULA", "The f of Hu = f, in x[0] … x[d-1].")] = "1",
    boundary_values: Annotated[
        str | None, option("FORMULA", "A function g on the domain: u - g meets the conditions. [default: 0]")
    ] = None,
    tol: Annotated[
        float | None, option("T", "Relative error of ⟨f, u⟩. [default: 1e-8, or near --digits]")
    ] = None,
    digits: Digits = None,
    rank: Annotated[int | None, option("R", "Limit the ranks.")] = None,
    steps: Annotated[int | None, option("N", "Stop after this many refinements.")] = None,
    seed: Seed = 0,
    tree: flags.Tree = None,
    at: Annotated[
        list[str] | None, option("X,Y…", "Show u at this point; one number stands for all. May be repeated.")
    ] = None,
    save: Annotated[Path | None, option("FILE", "Save the solution, also after Ctrl-C.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw u along its first two variables.")] = None,
    potential: flags.Potential = None,
    operator: flags.OperatorFormula = None,
    dimension: flags.Dimension = None,
    domain: flags.Domain = None,
    boundary: flags.Boundary = None,
    kinetic: flags.Kinetic = None,
    csv: Csv = None,
    latex: Latex = False,
    as_json: Json = False,
) -> int:
    """Solve Hu = f for a positive operator, to a tolerance and with a proved enclosure of ⟨f, u⟩.

    The operator is stated as for solve: by flags, or by a TOML file whose keys the flags override.
    Exits with 1 if the tolerance is missed.
    """
    check_one_format(as_json, latex)
    check_targets([save, csv], [file], pictures=[plot])
    from exacttensor.linear.solution import SolutionAtPoints
    from exacttensor.linear.solve import solve_linear as run

    keys = flags.problem_keys(
        domain, boundary, kinetic, potential=potential, operator=operator, dimension=dimension
    )
    problem = flags.read_problem(file, keys)
    points = [_point(text, problem.dimension) for text in at or ()]
    solution = run(
        problem,
        source,
        tol,
        digits,
        boundary_values=boundary_values,
        rank=rank,
        steps=steps,
        seed=seed,
        tree=flags.read_tree(tree),
    )
    if save:
        solution.save(save)
    show(SolutionAtPoints(solution, points) if points else solution, as_json, latex, csv)
    if plot:
        import matplotlib.pyplot as plt

        figure, axes = plt.subplots(layout="constrained")
        solution.plot(axes=axes)
        save_figure(figure, plot)
    return 0 if solution.converged else 1


def _point(text: str, dimension: int) -> list[object]:
    from exacttensor.formulas.numbers import exact_number

    coordinates = [exact_number(word) for word in text.split(",")]
    if len(coordinates) not in (1, dimension):
        raise InputError(f"--at takes one number or {dimension}, with commas between them, not {text!r}")
    return coordinates * (dimension // len(coordinates))
