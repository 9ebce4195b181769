"""The twin: flows and fault campaigns."""
