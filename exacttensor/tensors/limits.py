"""The largest arrays that tensor operations will form."""

import math

from exacttensor.arithmetic import Arithmetic
from exacttensor.arithmetic.wide_range import has_range
from exacttensor.errors import LimitError

MAX_FLOAT_ENTRIES = 2**29
"""4 GiB of float64."""
MAX_OBJECT_ENTRIES = 2**25
"""About as much memory, in N-digit or rational numbers."""


def check_entries(count: int, arithmetic: Arithmetic, what: str) -> None:
    """Raise `LimitError` if `what`, of `count` entries, is too large to form."""
    limit = MAX_FLOAT_ENTRIES if has_range(arithmetic) else MAX_OBJECT_ENTRIES
    if count > limit:
        raise LimitError(
            f"{what} would have about 10^{math.log10(count):.1f} entries; the limit in {arithmetic} is {limit:,}"
        )
