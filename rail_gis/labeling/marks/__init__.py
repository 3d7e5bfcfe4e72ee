"""Pseudo-labels of rolling-mark characters."""
