"""The parts of `foldbox demo`."""
