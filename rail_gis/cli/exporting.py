"""The `export` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption, UnitOption
from rail_gis.cli.output import format_warnings, run_command
from rail_gis.exporting.formats import EXPORT_FORMATS

if TYPE_CHECKING:
    from rail_gis.exporting.pipeline import ExportResult

_SIDECAR_SUFFIXES = (".shx", ".prj", ".cpg", ".csvt")


def export_inventory(
    inventory: InventoryArgument,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"Its suffix selects the format: {', '.join(EXPORT_FORMATS)}.",
        ),
    ],
    layer: Annotated[
        list[str] | None,
        typer.Option(help="Repeat, or use commas. Default: assets, changes and work orders."),
    ] = None,
    route: Annotated[str | None, typer.Option(metavar="ID", help="Only this route.")] = None,
    km_from: Annotated[str | None, typer.Option(metavar="KM", help="Only from this chainage on.")] = None,
    km_to: Annotated[str | None, typer.Option(metavar="KM", help="Only up to this chainage.")] = None,
    unit: UnitOption = None,
    status: Annotated[
        list[str] | None,
        typer.Option(help="detected, review, confirmed, rejected or all. Default: all but rejected."),
    ] = None,
    crs: Annotated[
        str | None, typer.Option(help="Such as EPSG:4326. Default: the inventory's; for GeoJSON, WGS 84.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also replace a file that is not an earlier export.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write GeoPackage, XLSX, CSV, GeoJSON or Shapefile, with a data dictionary."""
    run_command(
        lambda progress: rail_gis.export(
            inventory,
            output,
            layers=layer or (),
            route=route,
            km_from=km_from,
            km_to=km_to,
            unit=unit,
            status=status or (),
            crs=crs,
            overwrite=overwrite,
            progress=progress,
        ),
        _format_export,
        as_json,
    )


def _format_export(result: ExportResult) -> str:
    lines = [f"Exported as {result.format} in {result.crs}:"]
    lines += [f"  {name:<15}{count:>8}" for name, count in result.layers.items()]
    dbf_files = {file.removesuffix(".shp") + ".dbf" for file in result.files if file.endswith(".shp")}
    lines += [
        f"Wrote {file}"
        for file in result.files
        if not file.endswith(_SIDECAR_SUFFIXES) and file not in dbf_files
    ]
    return "\n".join([*lines, *format_warnings(result.warnings)])
