"""Bases of one variable: symbolic forms, stable evaluation and exact matrices."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
