"""Drone video as a `PhotoSource`."""
