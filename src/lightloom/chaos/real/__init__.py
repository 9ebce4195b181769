"""The same experiments on real networks, with the safety that this needs."""
