"""Sandboxes: a run that writes its own versions of the tables that differ, and reads the rest where they are."""
