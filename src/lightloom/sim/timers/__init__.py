"""Timers of switches and hosts, shared by every simulator."""
