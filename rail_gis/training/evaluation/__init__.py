"""Metrics, and the scoring of models and flights."""
