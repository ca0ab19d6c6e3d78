"""Selecting actions, checking a pipeline, and running it."""
