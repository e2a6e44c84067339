"""Integrating and approximating a function that can only be called."""
