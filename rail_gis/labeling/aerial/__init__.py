"""Labels in the photos of flights."""
