"""An event-driven simulator of flows that share links max-min fairly."""
