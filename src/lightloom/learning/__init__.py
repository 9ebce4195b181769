"""The environment and the training of the steering agents."""
