"""The Gaussian mixtures that are blended with the tree."""
