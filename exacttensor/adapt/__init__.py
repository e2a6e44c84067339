"""Choosing and growing bases and ranks to a tolerance."""
