"""Problem files: TOML, with its numbers read as exact decimals."""

import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from exacttensor.checks import suggestion
from exacttensor.errors import LimitError, ProblemError
from exacttensor.formulas.limits import MAX_LENGTH

KEYS = (
    "dimension",
    "domain",
    "boundary",
    "kinetic",
    "operator",
    "potential",
    "weight",
    "metastable",
    "dipole",
    "constants",
)
REQUIRED = ("dimension", "domain")


def read_settings(path: Path) -> dict[str, Any]:
    """Return the arguments of `Problem` that a file states."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_LENGTH + 1)
    except OSError as error:
        raise ProblemError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ProblemError("is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_LENGTH:
        raise LimitError(f"a problem file has at most {MAX_LENGTH:,} characters")
    try:
        settings = tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise ProblemError(f"is not valid TOML: {error}{_offending_line(text, str(error))}") from None
    except (ValueError, InvalidOperation):
        raise LimitError("a number is too long") from None
    except RecursionError:
        raise LimitError("lists nest too deep") from None
    return settings


def _offending_line(text: str, message: str) -> str:
    """Return the line that a TOML error points at, with invisible characters spelled out."""
    match = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(match[1]) - 1 if match else -1]
    unquoted = "=" in line and line.isascii() and not set(line) & {'"', "'"}
    return (f": {line[:60]!r}" if line else "") + ("; formulas and words need quotes" if unquoted else "")


def check_keys(settings: Mapping[str, Any]) -> None:
    """Refuse unknown, misplaced and missing keys."""
    for key in settings:
        if key == "force_field":
            raise ProblemError("force_field is read by from_file and from_force_field only")
        if key not in KEYS:
            hint = (
                suggestion(key, [*KEYS, "force_field"])
                or f"; the keys are {', '.join(KEYS[:-1])}, force_field, and named numbers go under [constants]"
            )
            raise ProblemError(f"unknown key {key[:60]!r}{hint}")
    constants = settings.get("constants")
    for key in constants if isinstance(constants, dict) else ():
        # TOML puts every line after a table's header in that table, so this key would be silently lost.
        if key.lower() in KEYS and not _is_used(key, settings):
            raise ProblemError(f"{key!r} stands under [constants]; move it above that line")
    for key in REQUIRED:
        if key not in settings:
            raise ProblemError(f"the key {key!r} is missing")


def _is_used(name: str, settings: Mapping[str, Any]) -> bool:
    """Return whether a constant called `weight` or `operator` is named in a formula, and so is no stray key."""
    texts = (
        [value for key, value in settings.items() if key != "constants"],
        list(settings["constants"].values()),
    )
    return name.lower() in ("operator", "weight", "dipole", "metastable") and bool(
        re.search(rf"\b{name}\b", str(texts))
    )
