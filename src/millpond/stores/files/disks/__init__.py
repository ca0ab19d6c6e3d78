"""File systems, each reduced to the few steps that folders and their journal need."""
