"""Client for the `rail-gis` subprocess."""
