"""The simulated fabric that experiments run on."""
