"""The current state of assets, merged with users' edits."""
