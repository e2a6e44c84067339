"""Linear equations Hu = f for positive operators."""
