"""Reduces settings, SQL and Python to what decides rows, for fingerprints.

Lakes store the digests of what these modules give. A change that alters one makes users' tables rebuild or stop.
"""
