"""The results of `run` and `sweep`."""
