"""Exporting an inventory to other file formats."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from pyproj import CRS

from rail_gis.errors import InputError
from rail_gis.exporting.context import ExportContext
from rail_gis.exporting.filters import (
    DEFAULT_LAYERS,
    STATUSES,
    ExportFilter,
    parse_choices,
    resolve_km_range,
)
from rail_gis.exporting.formats import EXPORT_FORMATS
from rail_gis.exporting.layer_reader import LayerReader
from rail_gis.exporting.output_commit import check_replaceable, commit_output
from rail_gis.geo.crs import parse_crs
from rail_gis.geo.linear_referencing.notation import Unit
from rail_gis.inventory.routes import find_route
from rail_gis.inventory.transaction import open_transaction
from rail_gis.io.atomic_write import open_staging_directory
from rail_gis.progress import Progress, ignore_progress
from rail_gis.schema.layers import LAYERS


@dataclass(frozen=True)
class ExportResult:
    """The result of `export`.

    Attributes:
        output: The output path as given.
        format: The format's name, such as `Shapefile`.
        crs: The CRS of the exported geometry.
        files: The paths of all files written.
        layers: The number of rows exported from each layer.
        warnings: Messages about truncated texts, omitted fields and split layers.
    """

    output: str
    format: str
    crs: str
    files: list[str]
    layers: dict[str, int]
    warnings: list[str]


def export(
    inventory: Path | str,
    output: Path | str,
    *,
    layers: str | Iterable[str] = (),
    route: str | None = None,
    km_from: str | float | None = None,
    km_to: str | float | None = None,
    unit: Unit | None = None,
    status: str | Iterable[str] = (),
    crs: str | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> ExportResult:
    """Export layers of an inventory, with a data dictionary. Either all files are written, or none.

    Args:
        inventory: The inventory GeoPackage.
        output: The output file. Its suffix selects the format: `.gpkg`, `.xlsx`, `.csv`, `.geojson`, `.shp`
            or `.zip`.
        layers: Layer names, as an iterable or separated by commas, or `all`. The default is the non-empty
            asset layers, `defects`, `changes` and `work_orders`.
        route: The only route to export. A km range needs it if the inventory has several.
        km_from: The start of the km range, in any chainage notation. None is the route's start.
        km_to: The end of the km range. None is the route's end.
        unit: The unit of `km_from` and `km_to`, if they are plain numbers.
        status: The statuses to export, given like `layers`. The default is all but `rejected`.
        crs: The output CRS. The default is the inventory's, and WGS 84 for GeoJSON.
        overwrite: Whether to replace files other than the unedited ones of an earlier export. An inventory is
            never replaced.
        progress: Called with the stage, the rows done and the total.

    Returns:
        The files written, the row counts and the warnings.

    Raises:
        InputError: An option is invalid, no row is selected, or an output file must not be replaced.
        InventoryError: The inventory cannot be opened.
    """
    inventory, output = Path(inventory), Path(output)
    if (export_format := EXPORT_FORMATS.get(output.suffix.lower())) is None:
        raise InputError(f"{output}: the suffix selects the format. Use one of {' '.join(EXPORT_FORMATS)}.")
    layer_names = parse_choices(layers, LAYERS, "layer")
    crs = crs or export_format.default_crs
    requested_crs = _parse_target_crs(crs) if crs else None
    row_filter = _build_filter(inventory, status, route, km_from, km_to, unit)
    check_replaceable([output], output, overwrite)
    with open_staging_directory(output) as staging_directory:
        with open_transaction(inventory, write=False) as tables:
            target_crs = requested_crs or tables.crs
            readers = [
                LayerReader.from_filter(tables, LAYERS[name], row_filter, target_crs, progress)
                for name in layer_names or DEFAULT_LAYERS
            ]
            readers = [reader for reader in readers if reader.row_count or layer_names]
            if not readers:
                raise InputError(
                    f"{inventory} has no asset to export. Process a survey, or widen the filters."
                )
            context = ExportContext(staging_directory, output, is_single_layer=len(readers) == 1)
            resolve_name(f"rail_gis.exporting.writers.{export_format.writer}")(readers, context)
            context.warnings += filter(None, (row_filter.build_warning(tables, r.layer) for r in readers))
        files = commit_output(staging_directory, output, overwrite, context.warnings)
    return ExportResult(
        str(output),
        export_format.name,
        target_crs.to_string(),
        [*map(str, files)],
        {reader.layer.name: reader.row_count for reader in readers},
        context.warnings,
    )


def _parse_target_crs(text: str) -> CRS:
    crs = parse_crs(text)
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(
            f"--crs {text}: {crs.name} is neither projected nor geographic. Give a CRS such as EPSG:25832."
        )
    return crs


def _build_filter(
    inventory: Path,
    status: str | Iterable[str],
    route: str | None,
    km_from: str | float | None,
    km_to: str | float | None,
    unit: Unit | None,
) -> ExportFilter:
    statuses = parse_choices(status, STATUSES, "status") or tuple(
        name for name in STATUSES if name != "rejected"
    )
    if km_from is None and km_to is None:
        return ExportFilter(statuses, find_route(inventory, route).route_id if route else None)
    resolved = find_route(inventory, route or None)
    return ExportFilter(statuses, resolved.route_id, resolve_km_range(resolved, km_from, km_to, unit))
