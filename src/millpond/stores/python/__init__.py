"""Data objects that users write in Python, and the form in which their code gets rows."""
