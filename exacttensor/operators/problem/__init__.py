"""A problem as users state it, in Python or in a file."""
