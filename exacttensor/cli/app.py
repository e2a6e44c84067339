"""The `exacttensor` command: its subcommands, and how errors become exit codes."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from exacttensor.cli.lists import spread
from exacttensor.cli.output import say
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


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"exacttensor {version('exacttensor')}")
        raise typer.Exit


@app.callback()
def _group(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Keep the subcommands under one name."""


def _invoke(arguments: list[str]) -> int:
    """Run the command as `app(...)` would, but without its answers to Ctrl-C and to a closed pipe."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("exacttensor", arguments) as context:
            return command.invoke(context) or 0
    except typer.Exit as stop:
        return stop.exit_code
    finally:
        print(end="", flush=True)  # a full disk or a closed pipe may show only now


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code.

    It is 0 for success, 1 for a missed goal, 2 for bad input, 130 after Ctrl-C and 141 for a closed pipe.
    """
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            return _invoke(spread(arguments) or ["--help"])
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except ExactTensorError as error:
        say("error", error)
        return 1 if isinstance(error, DivergenceError) else 2
    except OSError as error:
        say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        say("error", "out of memory; ask for a smaller size, rank or dimension")
    except typer.TyperException as error:
        say("error", error.format_message())
    return 2


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe or a file an encoding without λ
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.set_int_max_str_digits(200_000)  # exact numbers are printed in full
    gc.set_threshold(100_000)  # imports make mostly objects that stay, which the default rescans many times
    code = run(sys.argv[1:])
    gc.freeze()  # nor is it worth scanning them at exit
    with suppress(OSError, AttributeError):  # what could not be written is not tried again at exit
        sys.stdout.close()
    sys.exit(code)
