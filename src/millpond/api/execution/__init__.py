"""Answers GraphQL operations."""
