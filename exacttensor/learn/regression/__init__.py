"""Least squares in tree and CP formats."""
