"""Enclosures of expressions and of matrix products, on which proofs rest."""
