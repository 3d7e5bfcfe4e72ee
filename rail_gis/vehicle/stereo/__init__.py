"""Stereo calibration and depth estimation."""
