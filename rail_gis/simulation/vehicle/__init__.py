"""Synthetic measuring-vehicle runs."""
