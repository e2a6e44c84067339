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
from exacttensor.errors import DivergenceError, ExactTensorError, WorkerError

COMMANDS = {
    "solve": (
        "Find the lowest eigenvalues, with proved bounds.",
        'solve --dimension 2 --domain line --potential "x[0]^4 + x[1]^2 + x[0]*x[1]"',
        "solve problem.toml --states 3 --digits 30 --save result.npz",
    ),
    "solve-linear": (
        "Solve Hu = f, with a proved enclosure.",
        "solve-linear --dimension 16 --domain 0 1 --source 1 --at 0.5",
        'solve-linear problem.toml --source "exp(-x[0]^2)" --tol 1e-20 --save u.npz',
    ),
    "evolve": (
        "Follow a state in real or imaginary time.",
        'evolve problem.toml --start "exp(-(x[0] - 1)^2 - x[1]^2)" --until 10 --observable "x[0]"',
    ),
    "verify": ("Prove a saved result's bounds again.", "verify result.npz"),
    "integrals": (
        "Show the exact integrals of a basis.",
        "integrals stiffness --basis dirichlet-legendre --size 4 --domain 0 1",
        'integrals matrix --basis legendre --size 3 --weight "exp(x)" --digits 30',
    ),
    "integrate": (
        "Integrate a formula in many variables.",
        'integrate "1/(1 + sum(x))" --domain 0 1 --dimension 20',
        'integrate "exp(-x*y - y)/sqrt(x)" --domain 0 1 half-line --digits 30',
    ),
    "fit": ("Learn one column of a CSV file from the others.", "fit runs.csv --target y --save model.npz"),
    "predict": ("Apply a saved model to the rows of a CSV file.", "predict model.npz runs.csv --keep id"),
    "sobol": (
        "Say how much of a model's variance each input explains.",
        "sobol model.npz",
        'sobol model.npz --law data --law "a=normal(0, 0.2)"',
    ),
    "density": (
        "Learn the joint distribution of a CSV file's columns.",
        "density runs.csv --save density.npz",
    ),
    "sample": ("Draw new rows from a saved density.", "sample density.npz --samples 10 --given a=0.5"),
    "study": (
        "See how rounding takes a computed eigenvalue too low.",
        "study --sizes 22 26 --assembly exact monomial",
    ),
    "reproduce": ("Recompute published tables.", "reproduce table1 --dimension 10"),
}
"""Each is the function of that name in the module of that name, with its line in the list and its examples."""

app = typer.Typer(
    help="Tensor algebra with exact integrals, any precision and proved eigenvalue bounds.",
    epilog="exacttensor COMMAND --help lists its flags, with an example.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, (_summary, *_examples) in COMMANDS.items():
    _epilog = "\n  exacttensor ".join(["\b\nFor example:", *_examples])  # \b keeps the lines as they are
    # A formula may begin with a minus sign.
    _settings = {"ignore_unknown_options": _name == "integrate"}
    _function = _name.replace("-", "_")
    app.command(_name, short_help=_summary, epilog=_epilog, context_settings=_settings)(
        getattr(import_module(f"exacttensor.cli.{_function}"), _function)
    )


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
        return 1 if isinstance(error, DivergenceError | WorkerError) else 2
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
    gc.freeze()  # this also restarts the counts, or an older generation may fall due among the imports
    gc.set_threshold(500_000)  # imports make mostly objects that stay, which the default rescans many times
    code = run(sys.argv[1:])
    gc.freeze()  # nor is it worth scanning them at exit
    with suppress(OSError, AttributeError):  # what could not be written is not tried again at exit
        sys.stdout.close()
    sys.exit(code)
