"""The Rail GIS plugin for QGIS. It runs the `rail-gis` command, and never imports its package."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qgis.gui import QgisInterface

    from .plugin import RailGisPlugin


def classFactory(iface: QgisInterface | None) -> RailGisPlugin:
    from .plugin import RailGisPlugin

    return RailGisPlugin(iface)
