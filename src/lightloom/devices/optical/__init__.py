"""Optical circuit switches behind one interface."""
