"""Proved bounds for a given state or Galerkin space."""
