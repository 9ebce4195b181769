"""Hardware and models that a cluster file can name, each value with its source."""
