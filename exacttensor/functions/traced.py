"""The stand-ins for unknown functions in a loss, as the layers below `optimize` know them."""

from typing import Any


class Traced:
    """Functions and operators leave every operation with one of these to it."""

    def inner(self, other: Any, weights: Any = None) -> Any:
        """Return the record of ∫ self · other."""
        raise NotImplementedError

    def form(self, operator: Any, left: Any, right: Any, weak: bool = False) -> Any:
        """Return the record of ⟨left, operator · right⟩."""
        raise NotImplementedError
