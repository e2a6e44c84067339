"""Writing to standard output and to files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from exacttensor.errors import InputError


def show(result: Any, as_json: bool) -> None:
    """Print a result as its text, or as the one JSON object that its `to_json` returns."""
    if as_json:
        print_json(result.to_json())
    else:
        print(result)


def print_json(data: dict[str, Any]) -> None:
    """Print strict JSON: a NaN or an infinity is a fault, not output."""
    print(json.dumps(data, indent=2, allow_nan=False))


def check_targets(targets: Sequence[Path | None], sources: Sequence[Path | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace one being read."""
    for target in filter(None, targets):
        if target.is_dir() or not target.resolve().parent.is_dir():
            raise InputError(f"cannot write {target}: it is a folder, or its folder does not exist")
        if any(target.resolve() == source.resolve() for source in filter(None, sources)):
            raise InputError(f"cannot write {target}: it is the input of this command")
