"""Cross approximation: a tree tensor from a few of its entries."""
