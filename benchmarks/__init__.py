"""Foldbox beside its peers, on one machine and the same input. See docs/benchmarks.md."""
