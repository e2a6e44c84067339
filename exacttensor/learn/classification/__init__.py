"""The multi-output CP model with a softmax loss."""
