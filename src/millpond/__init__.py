"""Millpond builds data lakes from declarations."""
