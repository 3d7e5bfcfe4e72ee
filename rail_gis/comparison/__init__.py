"""Comparison of an inventory with the owner's asset register."""
