"""Synthetic drone flights."""
