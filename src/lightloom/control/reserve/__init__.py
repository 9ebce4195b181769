"""LightReserve: pools of spare lasers."""
