"""Dimension trees, CP tensors and tree tensors."""
