"""Plans, exports and calibrations."""
