"""The choice of algorithm, and of when the circuits change."""
