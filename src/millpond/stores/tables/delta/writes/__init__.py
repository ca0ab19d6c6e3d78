"""Stages the data files of a change, and commits them."""
