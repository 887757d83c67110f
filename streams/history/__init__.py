"""A key's history, read from the log through a local index that is built only when asked for."""
