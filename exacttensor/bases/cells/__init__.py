"""Bases that are, on each of their cells, finite series in a reference system."""
