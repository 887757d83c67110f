"""Records: a row for each entity, counter and unique value. A key's used shas are memos."""

from foldbox.processors.records import health, queries, transact, unique

__all__ = ["health", "queries", "transact", "unique"]
