"""The kinds of level. Each is one class, which makes itself known by its `topology`."""

from lightloom.network.levels import circuits, clos, nic_circuits, rails, torus, wired

__all__ = ["circuits", "clos", "nic_circuits", "rails", "torus", "wired"]
