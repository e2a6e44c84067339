"""Estimators that learn tensor models from samples."""
