"""What switches, NICs and exporters already print."""
