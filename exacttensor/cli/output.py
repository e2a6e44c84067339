"""Writing to standard output."""

import json
from typing import Any


def show(result: Any, as_json: bool) -> None:
    """Print a result as its text, or as the one JSON object that its `to_json` returns."""
    if as_json:
        print_json(result.to_json())
    else:
        print(result)


def print_json(data: dict[str, Any]) -> None:
    """Print strict JSON: a NaN or an infinity is a fault, not output."""
    print(json.dumps(data, indent=2, allow_nan=False))
