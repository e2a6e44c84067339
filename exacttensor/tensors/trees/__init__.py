"""Changing the tree of a tensor."""
