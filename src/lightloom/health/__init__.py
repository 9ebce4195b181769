"""Failure processes, link optics and risk prediction."""
