"""Matrices of integrals as formulas, text and LaTeX."""
