"""The search for the best parallel layout, and for the best fabric to go with it."""
