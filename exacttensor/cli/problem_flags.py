"""The flags that state a problem, and the tree to solve it on."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exacttensor.cli.options import given, option, parsed
from exacttensor.errors import InputError

if TYPE_CHECKING:
    from exacttensor.operators.problem.problem import Problem

File = Annotated[Path | None, typer.Argument(metavar="FILE.toml", help="The problem file.")]
Potential = Annotated[
    str | None, option("FORMULA", "In x[0] … x[d-1], such as sum(x[i]^2 for i in range(d)). [default: 0]")
]
OperatorFormula = Annotated[
    str | None, option("FORMULA", "In place of --kinetic, with D[i] for ∂/∂x[i]: -D[0]*(1 - x^2)*D[0].")
]
Dimension = Annotated[int | None, option("D", "Number of variables, d.")]
Domain = Annotated[
    list[str] | None,
    option("S T…", "Two ends, or line, half-line or levels(n): once for all variables, or for each in turn."),
]
Boundary = Annotated[
    list[str] | None,
    option("NAME…", "dirichlet, neumann, periodic or robin(c): one, or d. [default: dirichlet]"),
]
Kinetic = Annotated[
    list[str] | None, option("K…", "A positive number, d of them, or a formula in i. [default: 1]")
]
Tree = Annotated[
    str | None, option("NAME", "Tensor format: linear, balanced, tucker, or lists such as [[0,2],[1,3]].")
]


def read_tree(text: str | None) -> Any:
    return parsed(text, "--tree takes a name or nested lists") if text and "[" in text else text


def read_domains(words: list[str]) -> list[Any]:
    """Return the domains that --domain lists: each a name, or a pair of ends."""
    domains: list[Any] = []
    waiting = words[::-1]
    while waiting:
        word = waiting.pop()
        # A lone word is taken as a name, so that a slip in it gets a suggestion.
        is_name = "line" in word.lower() or "levels" in word or len(words) == 1
        if not (is_name or waiting):
            raise InputError(f"--domain takes pairs of ends, line or half-line, but {word!r} has no partner")
        domains.append(word if is_name else (word, waiting.pop()))
    return domains


def problem_keys(
    domain: list[str] | None, boundary: list[str] | None, kinetic: list[str] | None, **others: Any
) -> dict[str, Any]:
    """Return the keys of a problem that flags have set. One value stands for all variables."""
    lists = given(domain=domain and read_domains(domain), boundary=boundary, kinetic=kinetic)
    return given(**others) | {key: values[0] if len(values) == 1 else values for key, values in lists.items()}


def read_problem(file: Path | None, keys: dict[str, Any]) -> "Problem":
    """Return the problem of a file, or of flags alone. Flags override the keys of a file."""
    from exacttensor.operators.problem.problem import Problem
    from exacttensor.progress import progress_bar

    if file is None and (missing := [f"--{key}" for key in ("dimension", "domain") if key not in keys]):
        raise InputError(f"give a problem file, or {' and '.join(missing)}")
    with progress_bar("Reading the problem"):
        return Problem(**keys) if file is None else Problem.from_file(file, **keys)
