"""Compacts a Delta table, and deletes what it no longer needs."""
