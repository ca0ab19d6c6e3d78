"""Builds and checks the GraphQL schema of a project."""
