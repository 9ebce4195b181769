"""TopoCrafter: circuits and routes between pods, away from links about to fail."""
