"""The machines table."""
