"""Circuits for a mixture of experts, chosen from past traffic only."""
