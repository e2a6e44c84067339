"""Fitting a potential that is no sum of products, where the states live and to their tolerance."""
