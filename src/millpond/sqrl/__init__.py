"""Scripts, packages and discovery, to a `Pipeline`."""
