"""Synthetic surveys with ground truth."""
