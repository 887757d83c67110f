"""The records table."""
