"""Readers of the position logs that cameras and GNSS receivers write."""
