"""Text, sympy expressions and sums of products."""
