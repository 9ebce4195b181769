"""Flows over a fixed topology."""
