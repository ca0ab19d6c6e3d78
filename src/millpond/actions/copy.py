"""Copies rows from one data object to another."""

from millpond.actions.frames import OneToOneAction


class CopyAction(OneToOneAction):
    """Reads one data object, applies the transformers, and writes another under its save mode."""
