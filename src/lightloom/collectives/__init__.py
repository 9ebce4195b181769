"""Collective algorithms as steps, and the replay that proves them."""
