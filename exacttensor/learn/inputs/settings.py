"""Reading the settings that the tree estimators share: domains and choices of columns."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from exacttensor.bases.interval import Domain, Interval, each_domain
from exacttensor.errors import LimitError
from exacttensor.learn.inputs.columns import in_order

Variable: TypeAlias = str | int
"""A column's name or position."""
Domains: TypeAlias = (
    Domain
    | Sequence[Domain | None]
    | Mapping[str, Domain | None]
    | Mapping[int, Domain | None]
    | np.ndarray
    | None
)
"""One interval for all columns, or a list or {name or position: interval} in which None is "from the data"."""
ColumnChoice: TypeAlias = Variable | Sequence[Variable | bool] | None
"""Names or positions of columns, or a flag for each."""

MAX_END = 1e307
"""So that the length of a domain is a float."""


def given_domains(domain: Domains, names: Sequence[Variable]) -> list[Interval | None]:
    """Return an interval for each variable, or None for "from the data", given one, a list or a dict."""
    return each_domain(in_order(domain, names), len(names), _interval)


def _interval(domain: Domain | None) -> Interval | None:
    if domain is None:
        return None
    interval = Interval.of(domain)
    if any(end.is_finite and abs(float(end)) > MAX_END for end in (interval.start, interval.end)):
        raise LimitError(f"a finite end of a domain is at most {MAX_END:g} in size")
    return interval
