"""All reads and writes of the inventory GeoPackage."""
