"""Persistent plugin settings, stored in the QGIS profile."""

from qgis.core import QgsSettings


def read_setting(key: str, default: str = "") -> str:
    return str(QgsSettings().value(f"rail_gis/{key}", default, type=str))


def write_setting(key: str, value: str) -> None:
    QgsSettings().setValue(f"rail_gis/{key}", value)
