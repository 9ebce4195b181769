"""The evidence against a module, other than its trend. Every risk here is an assumption."""
