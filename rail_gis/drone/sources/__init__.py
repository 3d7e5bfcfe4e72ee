"""Image sources of a flight."""
