"""Circuits for a whole iteration: which to hold, when to change them, and what a fault then costs."""
