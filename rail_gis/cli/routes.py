"""Commands that load routes and convert between chainage and coordinates."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption, OutputInventoryOption, UnitOption
from rail_gis.cli.output import format_warnings, run_command, truncate_lines

if TYPE_CHECKING:
    from rail_gis.inventory.routes import LoadedRoute, Location, RoutesResult

_MAX_SECTION_LINES = 40
_BASIS_LABELS = {
    "fields": "chainage from fields",
    "m_values": "chainage from M values",
    "posts": "chainage from posts",
    "length": "NO CHAINAGE: km counted along the line",
}


def _create_field_option(content: str) -> object:
    return typer.Option(metavar="F", help=f"The field with {content}.")


def load_routes(
    lines: Annotated[
        Path,
        typer.Argument(
            help="Centrelines, in any vector format, OpenStreetMap or LandXML; or km posts alone."
        ),
    ],
    output: OutputInventoryOption,
    posts: Annotated[Path | None, typer.Option(metavar="FILE", help="Km posts, as points.")] = None,
    id_field: Annotated[str | None, _create_field_option("the route's ID")] = None,
    from_field: Annotated[str | None, _create_field_option("the chainage at a line's start")] = None,
    to_field: Annotated[str | None, _create_field_option("the chainage at a line's end")] = None,
    km_field: Annotated[str | None, _create_field_option("a post's chainage")] = None,
    track_field: Annotated[str | None, _create_field_option("a line's track")] = None,
    start_km: Annotated[
        str | None, typer.Option(metavar="KM", help="The start chainage of a line that has none.")
    ] = None,
    gauge_mm: Annotated[
        float | None,
        typer.Option(help="Track gauge in millimetres. Default: that of the route it replaces, else 1435."),
    ] = None,
    unit: UnitOption = None,
    layer: Annotated[str | None, typer.Option(help="The layer of lines, if there are several.")] = None,
    crs: Annotated[
        str | None,
        typer.Option(
            help="The CRS of a file that states none, such as DXF; else that of a new inventory. "
            "Write it like EPSG:25832. Default: the file's, or local UTM."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Load routes with their chainage."""
    run_command(
        lambda progress: rail_gis.load_routes(
            lines,
            output,
            posts=posts,
            layer=layer,
            id_field=id_field,
            from_field=from_field,
            to_field=to_field,
            km_field=km_field,
            track_field=track_field,
            start_km=start_km,
            gauge_mm=gauge_mm,
            unit=unit,
            crs=crs,
            progress=progress,
        ),
        _format_routes,
        as_json,
    )


def locate_position(
    inventory: InventoryArgument,
    route: Annotated[str, typer.Option(metavar="ID", help="The route.")],
    km: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="12.345, '12,3 + 45', 12+345, '7m 54ch' or '7m 1181yd'."),
    ] = None,
    lonlat: Annotated[tuple[float, float] | None, typer.Option(metavar="LON LAT", help="In WGS 84.")] = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Convert a chainage to coordinates, or coordinates to a chainage."""
    run_command(
        lambda _: rail_gis.locate(inventory, route, km=km, lonlat=lonlat, unit=unit),
        _format_location,
        as_json,
    )


def _format_routes(result: RoutesResult) -> str:
    rejected = [
        f"Rejected post '{post.km_text}' at {post.lon:.5f} {post.lat:.5f}: {post.reason}"
        for post in result.rejected_posts
    ]
    lines = [f"Loaded into {result.inventory} ({result.crs}):"]
    for section in (
        [_format_route(route) for route in result.routes],
        rejected,
        format_warnings(result.warnings),
    ):
        lines += truncate_lines(section, _MAX_SECTION_LINES)
    return "\n".join(lines)


def _format_route(loaded: LoadedRoute) -> str:
    details = [
        f"{loaded.km_from} to {loaded.km_to}",
        f"{loaded.length_m / 1000:.3f} km long",
        _BASIS_LABELS[loaded.basis],
    ]
    extras = {"chainage breaks": loaded.jumps, "gaps": loaded.holes, "tracks": ", ".join(loaded.tracks)}
    return f"  route {loaded.route}: " + "; ".join(
        details + [f"{name}: {value}" for name, value in extras.items() if value]
    )


def _format_location(location: Location) -> str:
    return "\n".join(f"{name:<10}{value}" for name, value in vars(location).items())
