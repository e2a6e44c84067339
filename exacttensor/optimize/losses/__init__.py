"""Losses that users write from integrals of unknown functions, with analytic gradients."""
