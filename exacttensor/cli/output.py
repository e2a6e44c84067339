"""Writing to the terminal, and checking that files can be written."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from exacttensor.errors import InputError, NonFiniteError


def show(result: Any, as_json: bool, latex: bool = False, csv: Path | None = None) -> None:
    """Print a result as text, as LaTeX or as one JSON object, and write its rows to `csv`."""
    try:
        if csv:
            from exacttensor.storage.atomic import replacing

            with replacing(csv) as target:
                target.write(result.to_csv().encode())
    finally:  # a closed pipe must not cost the file, nor a full disk the table
        if as_json:
            print_json(result.to_json())
        else:
            print(result.to_latex() if latex else result)


def check_one_format(as_json: bool, latex: bool) -> None:
    if as_json and latex:
        raise InputError("give --json or --latex, not both")


def print_json(data: dict[str, Any]) -> None:
    """Print strict JSON: a NaN or an infinity is a fault, not output."""
    try:
        text = json.dumps(data, indent=2, allow_nan=False)
    except ValueError as error:
        raise NonFiniteError(f"the result cannot be written ({error}); is an input damaged?") from None
    print(text)


def say(label: str, message: object) -> None:
    """Write a note, a warning or an error to standard error, on one line."""
    with suppress(OSError):
        print(f"exacttensor: {label}: {' '.join(str(message).split())}", file=sys.stderr)


def check_targets(
    targets: Sequence[Path | None], sources: Sequence[Path | None], pictures: Sequence[Path | None] = ()
) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace one being read."""
    from exacttensor.storage.atomic import check_writable
    from exacttensor.storage.figures import check_format

    for picture in filter(None, pictures):
        check_format(picture)
    taken = set()
    for target in filter(None, [*targets, *pictures]):
        try:
            check_writable(target)
        except OSError as error:
            cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
            raise InputError(f"cannot write {target}: {cause}") from None
        if target.is_file() and any(
            source.exists() and target.samefile(source) for source in filter(None, sources)
        ):
            raise InputError(f"cannot write {target}: it is the input of this command")
        if target.resolve() in taken:
            raise InputError(f"cannot write {target}: it is named for two outputs")
        taken.add(target.resolve())
