"""The folds and their dispatcher: no I/O, no clock, no randomness."""
