"""Adapting ranks, degrees and the tree to samples, for any loss."""
