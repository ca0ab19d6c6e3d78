"""Data objects that are web services."""
