"""The table of export formats. It imports no library, so that the CLI's help can list it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExportFormat:
    """One export format.

    Attributes:
        name: The value of `ExportResult.format`.
        label: The text in a list of choices.
        writer: `module:function` under `rail_gis.exporting.writers`. The function takes the `LayerReader`s
            and the `ExportContext`.
        default_crs: The CRS if the user gives none. None stands for the inventory's.
    """

    name: str
    label: str
    writer: str
    default_crs: str | None = None


EXPORT_FORMATS = {
    ".gpkg": ExportFormat("GeoPackage", "GeoPackage", "gdal:write_geopackage"),
    ".xlsx": ExportFormat("XLSX", "Excel workbook", "xlsx:write_workbook"),
    ".csv": ExportFormat("CSV", "CSV", "text:write_csv_files"),
    ".geojson": ExportFormat("GeoJSON", "GeoJSON", "text:write_geojson_files", default_crs="EPSG:4326"),
    ".shp": ExportFormat("Shapefile", "Shapefile", "gdal:write_shapefiles"),
    ".zip": ExportFormat("Shapefile", "Zipped Shapefiles", "gdal:write_zipped_shapefiles"),
}
"""The formats, by the output's suffix."""
