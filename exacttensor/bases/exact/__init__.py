"""Exact matrices, their closed forms and their cache."""
