"""Linking the sightings of successive surveys to asset IDs."""
