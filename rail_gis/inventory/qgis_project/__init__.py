"""The QGIS project and styles that an inventory embeds."""
