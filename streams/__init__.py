"""Running the folds: the local store, the partition, and its two hosts."""
