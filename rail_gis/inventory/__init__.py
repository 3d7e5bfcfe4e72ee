"""The GeoPackage inventory: storing surveys, linking sightings into assets, migrations and the map."""
