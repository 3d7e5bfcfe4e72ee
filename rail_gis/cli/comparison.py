"""The `compare` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption, UnitOption, parse_assignments
from rail_gis.cli.output import format_warnings, run_command
from rail_gis.schema.asset_classes import ASSET_CLASSES

if TYPE_CHECKING:
    from rail_gis.comparison.pipeline import CompareResult

_COMPARABLE_LAYERS = [name for name, asset_class in ASSET_CLASSES.items() if asset_class.comparable]


def compare_register(
    inventory: InventoryArgument,
    register: Annotated[Path, typer.Argument(help="The owner's register: a vector file, CSV or XLSX.")],
    layer: Annotated[
        str | None,
        typer.Option(help=f"What it lists: {', '.join(_COMPARABLE_LAYERS)}."),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(help="The sheet or layer in the file, if it has several.")
    ] = None,
    route: Annotated[str | None, typer.Option(metavar="ID", help="The route of rows that name none.")] = None,
    track: Annotated[str | None, typer.Option(help="The track of rows that name none.")] = None,
    crs: Annotated[str | None, typer.Option(help="The CRS of its coordinates, such as EPSG:25832.")] = None,
    unit: UnitOption = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=HEADING", help="Map a column, as in owner_id=Tag. Repeatable."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="M", help="A match beyond this is displaced. Default: 2 by coordinates, 5 by chainage."
        ),
    ] = None,
    reach: Annotated[float, typer.Option(metavar="M", help="The maximum distance of a match.")] = 20.0,
    as_json: JsonOption = False,
) -> None:
    """Compare the inventory with the owner's register, and copy its IDs, laying years and tonnage."""
    columns = parse_assignments(column, "--column", "FIELD=HEADING, such as owner_id=Tag")
    run_command(
        lambda progress: rail_gis.compare(
            inventory,
            register,
            layer=layer,
            sheet=sheet,
            route=route,
            track=track,
            crs=crs,
            unit=unit,
            columns=columns,
            tolerance_m=tolerance,
            reach_m=reach,
            progress=progress,
        ),
        _format_comparison,
        as_json,
    )


def _format_comparison(result: CompareResult) -> str:
    columns = ", ".join(f"{heading} as {field}" for field, heading in result.columns.items())
    lines = [f"Compared {result.rows} rows of {result.register}. Read: {columns or 'the geometry alone'}."]
    if result.unread:
        lines.append(f"Not read: {', '.join(result.unread)}. Name a column with --column FIELD=HEADING.")
    for layer in result.layers:
        lines.append(f"{layer.layer}:")
        for name, count in layer.counts.items():
            length = f"  ({layer.lengths_m[name]:.0f} m)" if layer.lengths_m.get(name) else ""
            lines += [f"  {name.replace('_', ' '):<17}{count:>6}{length}"] * bool(count)
    lines.append(f"The differences are in the layer comparison of {result.inventory}.")
    return "\n".join([*lines, *format_warnings(result.warnings)])
