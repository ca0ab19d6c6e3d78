"""Decides the least work that makes each output current, by comparing its provenance with the project."""
