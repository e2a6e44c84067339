"""Minimising the Rayleigh quotient along its gradient."""
