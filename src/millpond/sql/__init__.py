"""Spark SQL to a typed tree, and that tree to an engine's SQL."""
