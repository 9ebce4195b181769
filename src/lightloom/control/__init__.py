"""The guard, and the controllers behind it."""
