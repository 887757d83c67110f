"""The boxes table."""
