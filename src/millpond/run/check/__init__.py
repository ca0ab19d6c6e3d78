"""Finds the mistakes in a pipeline before any row is read."""
