"""Algorithms on a list of cores."""
