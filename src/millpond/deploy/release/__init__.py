"""Builds a release from a commit, and keeps track of the current one."""
