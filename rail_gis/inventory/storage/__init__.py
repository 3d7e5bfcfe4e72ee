"""SQLite and GeoPackage access."""
