"""Positions of a run's frames, from its odometry log."""
