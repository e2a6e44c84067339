"""Rewriting the records of earlier format versions, so that every object reads today's record only.

A migration works on plain data, and imports no class of the package: those change, and old files do not.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, TypeAlias

import numpy as np

Record: TypeAlias = dict[str, Any]
Migration: TypeAlias = Callable[[Record], tuple[str, Record]]
"""Takes a record, and returns its kind and its record in the next version."""

VERSION = 2


def _network_result(old: Record) -> tuple[str, Record]:
    """Return a network's result as one of the kind that all methods share, which stores its verdict."""
    parameters, level, known = old["function"]["parameters"], old["reference"], old["reference_error"]
    value, tolerance = old["quotient"], old["tolerance"]
    errors = {"iteration": abs(value - level) + known, "rounding": abs(value - old["trail"][-1])}
    relative = sum(errors.values()) / max(abs(value), old["energy_scale"])
    reason = f"the estimated relative error is {relative:.1e}" if relative > tolerance else ""
    if old["reference_doubt"]:
        reason = f"the sweeps that the error is measured against did not converge: {old['reference_doubt']}"
    width, rank = parameters[-3].shape[1], parameters[-1].shape[1]
    return "eigen-result", {
        "problem": old["problem"],
        "function": {"kind": "network-function", "record": old["function"]},
        "certificate": None,
        "losses": np.array([value], float),
        "budget": {
            name: {"error": errors.get(name, 0.0), "proved": False, "counted": True}
            for name in ("basis", "rank", "iteration", "rounding")
        },
        "history": np.array([(loss, abs(loss - level) + known, width, rank) for loss in old["trail"]], float),
        "seconds": old["seconds"],
        "facts": {
            "method": "tnn",
            "converged": not reason,
            "reason": reason,
            "missed": bool(reason) and (old["tolerance_binds"] or old["interrupted"]),
            **{name: old[name] for name in ("tolerance", "energy_scale", "interrupted")},
        },
    }


def _regressor_with_risks(record: Record) -> tuple[str, Record]:
    """Version 1 knew only least squares, for which no risks are kept."""
    return "tree-regressor", record | {"fitted": record["fitted"] | {"risks": None}}


def _density_with_scales(record: Record) -> tuple[str, Record]:
    """Version 1 called the local scales of a mixture's coordinates `paces`."""
    record = deepcopy(record)
    for mixture in record["fitted"]["model"].get("mixtures", ()):
        for column in mixture["columns"]:
            if isinstance(column, dict):
                column["scales"] = column.pop("paces")
    return "tree-density", record


def _curves_with_scales(record: Record) -> tuple[str, Record]:
    density = _density_with_scales(record["fitted"]["density"])[1]
    return "karhunen-loeve", record | {"fitted": record["fitted"] | {"density": density}}


_FROM_VERSION: Mapping[int, Mapping[str, Migration]] = {
    1: {
        "tree-density": _density_with_scales,
        "karhunen-loeve": _curves_with_scales,
        "tree-regressor": _regressor_with_risks,
        "tnn-result": _network_result,
    },
}
"""For each earlier version, the kinds whose record changed after it."""


def migrate(kind: str, record: Record, version: int) -> tuple[str, Record]:
    """Return the kind and the record in today's version."""
    for step in range(version, VERSION):
        if kind in _FROM_VERSION[step]:
            kind, record = _FROM_VERSION[step][kind](record)
    return kind, record
