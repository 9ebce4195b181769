"""Weeks of faults, repairs and checkpoints, and the share of training that survives them."""

from lightloom.sim.campaign.outcome import Campaign, Outcome, mean_ci95
from lightloom.sim.campaign.recovery import Recovery
from lightloom.sim.campaign.simulate import simulate_campaign

__all__ = ["Campaign", "Outcome", "Recovery", "mean_ci95", "simulate_campaign"]
