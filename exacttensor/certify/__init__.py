"""Proved bounds for a given state or Galerkin space. Knows no solver."""

from exacttensor.lazy import exports

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "Certificate": "certificate",
        "certify": "prove",
        "galerkin_minimum": "galerkin",
        "lowest_eigenvalue": "galerkin",
        "unbounded_reason": "boundedness",
    },
)
