"""Tensors with a basis or a small network for each variable."""
