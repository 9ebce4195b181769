"""A simulation as text, a page or a trace."""
