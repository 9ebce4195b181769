"""The guard as hardware, and its proof."""
