"""A molecule's force field, as the keys of a problem.

In dimensionless normal coordinates, H = Σᵢ ωᵢ (−∂ᵢ² + xᵢ²)/2 + Σ c xᵢ xⱼ xₖ ⋯, in the unit of the frequencies.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from exacttensor.checks import as_list, one_of, suggestion
from exacttensor.errors import LimitError, ProblemError
from exacttensor.operators.parameters import Number
from exacttensor.operators.problem.force_table import ForceConstant, read_number, read_rows

Constants: TypeAlias = (
    str | PathLike[str] | Mapping[tuple[int, ...], Number] | Iterable[Sequence[Number]] | np.ndarray
)
"""The path of a table, {indices: value}, or rows that are (i, j, …, value) or (indices, value)."""

MAX_ORDER = 20
_REQUIRED = {
    "table": "the file of constants, or a list of rows",
    "first_index": "0 or 1, the number of the first mode",
    "convention": '"derivatives" if a value is ∂ⁿV/∂xᵢ∂xⱼ⋯, which the series divides by n! and sums over all '
    'orders of the indices, or "coefficients" if it multiplies xᵢxⱼ⋯ as it stands',
}
_KEYS = (*_REQUIRED, "frequencies")


def with_force_field(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return a problem's keys with `force_field` written out, so that they no longer depend on its table."""
    keys = dict(settings)
    given = keys.pop("force_field")
    if not isinstance(given, Mapping):
        raise ProblemError(f"force_field is a section [force_field] with the keys {', '.join(_REQUIRED)}")
    for key in given.keys() - set(_KEYS):
        hint = suggestion(key, _KEYS) or f"; it takes {', '.join(_KEYS)}, and other keys go above it"
        raise ProblemError(f"unknown key {key[:60]!r} under [force_field]{hint}")
    for key, meaning in _REQUIRED.items():
        if given.get(key) is None:
            raise ProblemError(f"a force field must state {key}: {meaning}")
    table = given["table"]
    own = _problem_keys(
        read_rows(folder / table) if isinstance(table, str | PathLike) else _listed_rows(table),
        given["first_index"],
        one_of(given["convention"], "convention", ("derivatives", "coefficients")),
        given.get("frequencies"),
    )
    for key in ("dimension", "domain", "kinetic", "operator"):
        if key in keys and keys[key] != own.get(key):
            raise ProblemError(
                f"{key} does not fit the force field of {own['dimension']} modes; leave it out"
            )
    if "potential" in keys:
        own["potential"] += f" + ({keys.pop('potential')}\n)"
    return own | keys


def _listed_rows(table: Any) -> list[ForceConstant]:
    """Return the rows of an array, a data frame, a mapping or a list. NaN and None pad a short row."""
    table = table.to_numpy() if hasattr(table, "to_numpy") else table
    if not np.iterable(table):
        raise ProblemError(f"a force field's table is a path or rows, not {table!r}")
    rows = []
    for number, row in enumerate(table.items() if isinstance(table, Mapping) else table):
        place, cells = f"row {number}", as_list(row) or []
        if len(cells) == 2:
            cells = [*(as_list(cells[0]) or cells[:1]), cells[1]]
        indices = [one for one in cells[:-1] if one is not None and one == one]
        if not indices or not all(isinstance(one, Real) and one % 1 == 0 for one in indices):
            raise ProblemError(f"{place}: expected whole indices and then a value, not {row!r}")
        rows.append(ForceConstant(place, tuple(map(int, indices)), read_number(str(cells[-1]), place)))
    return rows


def _problem_keys(rows: list[ForceConstant], first: Any, convention: str, frequencies: Any) -> dict[str, Any]:
    if isinstance(first, bool) or first not in (0, 1):
        raise ProblemError(f"first_index is {_REQUIRED['first_index']}, not {first!r}")
    first, listed = int(first), [] if frequencies is None else as_list(frequencies)
    if listed is None:
        raise ProblemError(f"frequencies is a list with a number for each mode, not {frequencies!r}")
    stated = [
        ForceConstant(f"frequencies[{j}]", (first + j,), read_number(str(value), f"frequencies[{j}]"))
        for j, value in enumerate(listed)
    ]
    found = _distinct([*stated, *rows])
    modes = {key[0]: row.value for key, row in found.items() if len(key) == 1}
    if not modes:
        raise ProblemError("the force field has no frequency; give rows such as '1 1 3065.0', or frequencies")
    _check_range(found.values(), modes, first, len(listed) or len(modes))
    terms = [f"{value}/2*x[{mode - first}]^2" for mode, value in sorted(modes.items())]
    for key, row in sorted(found.items()):
        if len(key) > 1 and row.value:
            powers = Counter(key)
            divisor = math.prod(map(math.factorial, powers.values())) if convention == "derivatives" else 1
            factors = (f"x[{mode - first}]" + f"^{power}" * (power > 1) for mode, power in powers.items())
            terms.append("*".join([f"{row.value}" + f"/{divisor}" * (divisor > 1), *factors]))
    return {
        "dimension": len(modes),
        "domain": "line",
        "kinetic": [f"{value}/2" for _, value in sorted(modes.items())],
        "potential": " + ".join(terms).replace("+ -", "- "),
        "metastable": True,
    }


def _distinct(rows: Iterable[ForceConstant]) -> dict[tuple[int, ...], ForceConstant]:
    """Return each row under its sorted indices, and a frequency under its one mode."""
    found: dict[tuple[int, ...], ForceConstant] = {}
    for row in rows:
        key = tuple(sorted(row.indices))
        if len(key) > MAX_ORDER:
            raise LimitError(f"{row.place}: a constant has at most {MAX_ORDER} indices")
        if len(key) <= 2:
            if key[0] != key[-1]:
                raise ProblemError(
                    f"{row.place}: normal modes have no constant of two different indices; is a number missing?"
                )
            if row.value <= 0:
                raise ProblemError(
                    f"{row.place}: the frequency of mode {key[0]} is {row.value}, not positive"
                )
            key = key[:1]
        if key in found:
            what = f"frequency of mode {key[0]}" if len(key) == 1 else f"constant {' '.join(map(str, key))}"
            earlier = found[key].place.rpartition(", ")[2]
            raise ProblemError(
                f"{row.place}: the {what} is repeated from {earlier}; give it once, in any order"
            )
        found[key] = row
    return found


def _check_range(rows: Iterable[ForceConstant], modes: Mapping[int, Any], first: int, count: int) -> None:
    allowed = range(first, first + count)
    for row in rows:
        for index in row.indices:
            if index not in allowed:
                hint = "".join([f", and mode {one} has none" for one in allowed if one not in modes][:1])
                raise ProblemError(
                    f"{row.place}: the index {index} is out of range; with first_index = {first}, the {count} "
                    f"frequencies are for the modes {first} to {allowed[-1]}{hint}"
                )
