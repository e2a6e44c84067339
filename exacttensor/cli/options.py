"""The flags that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from exacttensor.errors import InputError

Digits = Annotated[
    int | None,
    typer.Option("--digits", metavar="N", help="Working precision in decimal digits. [default: float64]"),
]
Json = Annotated[bool, typer.Option("--json", help="Write one JSON object and nothing else.")]
Latex = Annotated[bool, typer.Option("--latex", help="Write each table as a LaTeX tabular.")]
Csv = Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write the rows to this CSV file.")]
Seed = Annotated[int, typer.Option("--seed", metavar="S", min=0, max=2**32 - 1, help="Random seed.")]


def option(metavar: str, text: str) -> Any:
    """Return a flag named after its parameter, with the placeholder and the text that --help shows."""
    return typer.Option(metavar=metavar, help=text)


def given(**settings: Any) -> dict[str, Any]:
    """Return the settings that a flag has set."""
    return {name: value for name, value in settings.items() if value is not None}


def refuse(*conflicts: tuple[bool, str]) -> None:
    """Raise with the message of the first conflict between flags that holds."""
    for holds, message in conflicts:
        if holds:
            raise InputError(message)


def parsed(text: str, complaint: str) -> Any:
    """Return a flag's value that is written as JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{complaint}, not {text[:60]}") from None


# The flags that state a problem.
Potential = Annotated[
    str | None, option("FORMULA", "In x[0] … x[d-1], such as sum(x[i]^2 for i in range(d)). [default: 0]")
]
OperatorFormula = Annotated[
    str | None, option("FORMULA", "In place of --kinetic, with D[i] for ∂/∂x[i]: -D[0]*(1 - x^2)*D[0].")
]
Dimension = Annotated[int | None, option("D", "Number of variables, d.")]
Domain = Annotated[
    list[str] | None, option("S T", "Of every variable: two ends, or line, half-line or levels(n).")
]
Boundary = Annotated[
    list[str] | None,
    option("NAME…", "dirichlet, neumann, periodic or robin(c): one, or d. [default: dirichlet]"),
]
Kinetic = Annotated[
    list[str] | None, option("K…", "A positive number, d of them, or a formula in i. [default: 1]")
]
