"""The precision study: why a loss falls below the minimum, and how many digits keep it above."""
