"""The published tables and the precision study."""
