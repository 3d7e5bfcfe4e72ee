"""Regenerates the user guide's screenshots in QGIS Desktop, starting from an empty profile."""
