"""Typed handles, one module for each table. `base` says how one is written."""
