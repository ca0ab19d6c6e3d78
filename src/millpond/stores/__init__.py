"""One module for each kind of data object: its settings, and how it is read, staged and published."""
