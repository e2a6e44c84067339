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
