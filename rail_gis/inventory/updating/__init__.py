"""Storing and removing one survey."""
