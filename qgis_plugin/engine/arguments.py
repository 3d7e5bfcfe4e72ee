"""Formatting of values as command-line arguments."""

from __future__ import annotations

from qgis.core import QgsCoordinateReferenceSystem


def format_options(**values: object) -> list[str]:
    """Format the non-empty `values` as `--name=value`, so that -0.4 is not parsed as an option."""
    texts = {
        name.replace("_", "-"): str(value).strip() for name, value in values.items() if value is not None
    }
    return [f"--{name}={text}" for name, text in texts.items() if text]


def format_crs(crs: QgsCoordinateReferenceSystem) -> str:
    """Return the EPSG code, else the WKT, or "" if `crs` is invalid. USER codes are local to QGIS."""
    if not crs.isValid():
        return ""
    return str(
        crs.authid()
        if crs.authid().startswith("EPSG:")
        else crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)
    )
