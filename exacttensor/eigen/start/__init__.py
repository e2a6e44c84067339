"""The states from which a search for the lowest levels begins."""
