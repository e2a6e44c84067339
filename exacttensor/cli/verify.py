"""`exacttensor verify`."""

from pathlib import Path
from typing import Annotated

import typer

from exacttensor.cli.options import Json
from exacttensor.cli.output import show


def verify(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A file that solve --save wrote.")],
    as_json: Json = False,
) -> int:
    """Recompute a saved result's bounds from its problem, states and witness, without the cache.

    Exits with 1 if the recomputation does not imply every stored bound.
    """
    from exacttensor import verifying

    verification = verifying.verify(result)
    show(verification, as_json)
    return 0 if verification else 1
