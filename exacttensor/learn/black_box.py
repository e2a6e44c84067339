"""Learning a function that can be called anywhere, which cross approximation does."""

from exacttensor.functions.black_box.approximate import approximate

__all__ = ["approximate"]
