"""Readers for CSV and IDX files."""
