"""The stored GraphQL operations that REST and MCP offer."""
