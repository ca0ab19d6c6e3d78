"""Removes rows for good: from a data object, from all that is made from it, and from their past."""
