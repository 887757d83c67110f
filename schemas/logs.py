"""The logs table."""
