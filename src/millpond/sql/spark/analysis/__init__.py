"""Resolves the names in a query, one walk over its tree."""
