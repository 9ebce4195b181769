"""The main job over a grid of designs."""
