"""A plan, a collective or an iteration, handed to a simulator."""
