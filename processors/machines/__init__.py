"""Durable state machines. Importing this registers their folds and reads."""

from foldbox.processors.machines import commands, events, graphs, reads

__all__ = ["commands", "events", "graphs", "reads"]
