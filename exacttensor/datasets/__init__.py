"""Readers for CSV and IDX files."""

from exacttensor.lazy import exports

__getattr__, __dir__, __all__ = exports(__name__, {"read_table": "table"})
