"""Fault experiments and their verdicts."""
