"""The pipeline from a measuring vehicle's frames to a `Survey`."""
