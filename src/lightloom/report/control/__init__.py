"""The results of the controllers and their proof."""
