"""Snapshot tests."""
