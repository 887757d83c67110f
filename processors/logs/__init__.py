"""Branching logs: append-only trees, one row per entry."""

from foldbox.processors.logs import appending, compacting, lifetime, reading

__all__ = ["appending", "compacting", "lifetime", "reading"]
