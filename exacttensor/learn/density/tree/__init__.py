"""The tree tensor of a density, and its training."""
