"""Runs the schedules of the current release."""
