"""The API of scripts, and of the tables that the `api` section names."""
