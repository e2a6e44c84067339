"""The variables of a density, and the basis of each."""
