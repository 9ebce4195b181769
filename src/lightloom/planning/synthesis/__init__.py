"""Collectives made for links that do not change: trees are packed, then timed step by step."""
