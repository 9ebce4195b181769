"""Files that list a fabric's cables."""
