"""When and how to reconfigure, and calibration."""
