"""Inference on single photos."""
