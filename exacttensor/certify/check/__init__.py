"""Turning a problem, states and a witness into bounds. Every proof rests on this code."""
