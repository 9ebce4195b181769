"""Frozen, typed records. No algorithms."""
