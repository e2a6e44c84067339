"""The `exacttensor` command: its subcommands, and how errors become exit codes."""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import typer

from exacttensor.cli.lists import spread
from exacttensor.errors import DivergenceError, ExactTensorError

COMMANDS = [
    "integrals",
    "reproduce",
    "solve",
    "study",
    "verify",
    "fit",
    "density",
    "predict",
    "sample",
    "sobol",
]
"""Each is the function of that name in the module of that name."""

app = typer.Typer(
    help="Tensor algebra with exact integrals, any precision and proved eigenvalue bounds.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in COMMANDS:
    app.command(_name)(getattr(import_module(f"exacttensor.cli.{_name}"), _name))


@app.callback()
def _group() -> None:
    """Keep the subcommands under one name."""


def _say(label: str, message: object) -> None:
    print(f"exacttensor: {label}: {' '.join(str(message).split())}", file=sys.stderr)


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code: 0 success, 1 a missed goal, 2 bad input."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)  # type: ignore[misc]
            return app(spread(arguments) or ["--help"], "exacttensor", standalone_mode=False) or 0
    except ExactTensorError as error:
        _say("error", error)
        return 1 if isinstance(error, DivergenceError) else 2
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        _say("error", "out of memory; ask for a smaller size, rank or dimension")
    except typer.TyperException as error:
        _say("error", error.format_message())
    return 2


def main() -> None:
    sys.exit(run(sys.argv[1:]))
