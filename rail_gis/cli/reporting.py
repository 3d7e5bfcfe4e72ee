"""Commands that write the report and the band diagram's data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption
from rail_gis.cli.output import format_warnings, run_command

if TYPE_CHECKING:
    from rail_gis.reporting.band_data import Band


def write_report(
    inventory: InventoryArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The HTML file to write.")],
    as_json: JsonOption = False,
) -> None:
    """Write one HTML file with the map, band diagram, work list and coverage."""
    run_command(
        lambda progress: rail_gis.report(inventory, output, progress=progress),
        lambda result: "\n".join([f"Wrote {result.report}", *format_warnings(result.warnings)]),
        as_json,
    )


def show_band(
    inventory: InventoryArgument,
    route: Annotated[
        str | None, typer.Option(metavar="ID", help="The route. Default: the only one that was surveyed.")
    ] = None,
    km_from: Annotated[
        str | None, typer.Option(metavar="KM", help="The start chainage. Default: that of the surveys.")
    ] = None,
    km_to: Annotated[
        str | None, typer.Option(metavar="KM", help="The end chainage. Default: that of the surveys.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the rail segments and fastener faults along a route: the data of the band diagram."""
    run_command(
        lambda _: rail_gis.band(inventory, route, km_from=km_from, km_to=km_to), _format_band, as_json
    )


def _format_band(band: Band) -> str:
    lines = [
        f"Route {band.route}, {band.km_text}. Poles: {len(band.poles)}. Work orders: {len(band.orders)}."
    ]
    for lane in band.lanes:
        lines.append(f"{lane.name}. Fastener faults: {len(lane.faults)}.")
        lines += [f"  {segment.km_text}   {segment.text}" for segment in lane.pieces]
    return "\n".join(lines)
