"""Choosing a basis for each variable from the potential along it."""
