"""The Python clients: `clients` is their surface, `session` their one implementation."""
