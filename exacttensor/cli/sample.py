"""`exacttensor sample`."""

from typing import Annotated, Any

import typer

from exacttensor.cli import tables
from exacttensor.cli.options import Json, Seed, option
from exacttensor.cli.output import check_targets, print_json
from exacttensor.errors import InputError


def sample(
    model: tables.Model,
    samples: Annotated[int, typer.Option("--samples", "-n", metavar="N", min=1, help="How many rows.")] = 100,
    given: Annotated[
        list[str] | None, option("NAME=VALUE", "Hold a variable at a value. Repeatable.")
    ] = None,
    output: tables.Output = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Draw new rows, or new curves, from a density."""
    check_targets([output], sources=[model])
    estimator = tables.load_model(model, ("tree-density", "karhunen-loeve"), "a model from density")
    names = estimator.variable_names()
    fixed = _conditions(estimator, names, given or [])
    if fixed:
        estimator = estimator.conditional(fixed)
    frame = estimator.sample(samples, seed, as_frame=True)
    for position in sorted(fixed):
        frame.insert(position, None, fixed[position], allow_duplicates=True)
    columns = {name: frame.iloc[:, position].to_numpy() for position, name in enumerate(names)}
    tables.write_rows(columns, output, quiet=json)
    if json:
        print_json({"columns": names, "samples": frame.to_numpy(dtype=object).tolist()})


def _conditions(estimator: Any, names: list[str], texts: list[str]) -> dict[int, Any]:
    """Return {position: number or label} from texts NAME=VALUE, in which either side may hold a sign =."""
    from exacttensor.datasets.cells import parse_number

    if texts and not hasattr(estimator, "conditional"):
        raise InputError("--given applies to the variables of a density, not to the points of a curve")
    values: dict[int, Any] = {}
    for text in texts:
        name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
        if name is None:
            raise InputError(
                f"--given takes NAME=VALUE with one of the names {', '.join(names)}, not {text!r}"
            )
        position, value = names.index(name), text[len(name) + 1 :].strip()
        if position in values:
            raise InputError(f"--given names {name!r} twice")
        number = None if "," in value else parse_number(value, ".")
        values[position] = value if estimator.labels_[position] or number is None else number
    return values
