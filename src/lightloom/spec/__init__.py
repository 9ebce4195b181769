"""What users write, and the catalogue that it can name."""
