"""Eigenvalue solvers: the Rayleigh quotient, its gradient, and sweeps."""
