"""Keeps the served tables up to date while the server runs."""
