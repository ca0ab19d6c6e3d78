"""Data objects whose rows describe the project itself."""
