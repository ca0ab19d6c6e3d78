"""Execution modes: what an action reads of its inputs."""
