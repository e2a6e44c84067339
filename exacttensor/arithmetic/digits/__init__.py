"""Floating-point arithmetic at N digits."""
