"""Foldbox folds commands, exactly once, into durable state."""
