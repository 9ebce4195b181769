"""Real things: the namespace lab, switches and Prometheus."""
