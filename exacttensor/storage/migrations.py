"""Rewriting the records of earlier format versions, so that every object reads today's record only.

A migration works on plain data, and imports no class of the package: those change, and old files do not.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]
Migration: TypeAlias = Callable[[Record], tuple[str, Record]]
"""Takes a record, and returns its kind and its record in the next version."""

VERSION = 2

_FROM_VERSION: Mapping[int, Mapping[str, Migration]] = {
    1: {},
}
"""For each earlier version, the kinds whose record changed after it."""


def migrate(kind: str, record: Record, version: int) -> tuple[str, Record]:
    """Return the kind and the record in today's version."""
    for step in range(version, VERSION):
        if kind in _FROM_VERSION[step]:
            kind, record = _FROM_VERSION[step][kind](record)
    return kind, record
