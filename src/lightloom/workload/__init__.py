"""A job as an iteration of compute and collectives, placed on the fabric."""
