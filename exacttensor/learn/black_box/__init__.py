"""Approximating a function that can only be called."""
