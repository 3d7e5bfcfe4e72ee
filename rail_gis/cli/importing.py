"""The `import` and `complete` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption, UnitOption, parse_assignments
from rail_gis.cli.output import MAX_SKIPPED_LINES, format_warnings, run_command, truncate_lines
from rail_gis.schema.asset_classes import ASSET_CLASSES

if TYPE_CHECKING:
    from rail_gis.importing.completion import CompletionResult
    from rail_gis.importing.pipeline import ImportResult
    from rail_gis.survey import Skipped

_ASSET_LAYERS = ", ".join(name for name, asset_class in ASSET_CLASSES.items() if asset_class.comparable)


def import_register(
    inventory: InventoryArgument,
    register: Annotated[Path, typer.Argument(help="The owner's register: a vector file, CSV or XLSX.")],
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The day as of which it holds. Default: today.")
    ] = None,
    layer: Annotated[
        str | None,
        typer.Option(help=f"What it lists: {_ASSET_LAYERS}, defects or measurements (wear, annual tonnage)."),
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
    preview: Annotated[
        bool, typer.Option("--preview", help="Show the column mapping and the counts, and store nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Import the owner's assets, defects, wear or annual tonnage."""
    columns = parse_assignments(column, "--column", "FIELD=HEADING, such as owner_id=Tag")
    run_command(
        lambda progress: rail_gis.import_register(
            inventory,
            register,
            date=date,
            layer=layer,
            sheet=sheet,
            route=route,
            track=track,
            crs=crs,
            unit=unit,
            columns=columns,
            preview=preview,
            progress=progress,
        ),
        _format_import,
        as_json,
    )


def complete_work_orders(
    inventory: InventoryArgument,
    orders: Annotated[
        list[str],
        typer.Argument(metavar="ORDER_ID... | FILE", help="Order numbers, or the crew's spreadsheet."),
    ],
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The day of completion. Default: today.")
    ] = None,
    steel_grade: Annotated[str | None, typer.Option(help="The steel grade of the new rail.")] = None,
    profile: Annotated[str | None, typer.Option(help="The profile of the new rail.")] = None,
    mill: Annotated[str | None, typer.Option(help="The mill that rolled the new rail.")] = None,
    year: Annotated[int | None, typer.Option(help="The year in which the new rail was rolled.")] = None,
    km_from: Annotated[
        str | None, typer.Option("--from", metavar="KM", help="The start of the completed part.")
    ] = None,
    km_to: Annotated[
        str | None, typer.Option("--to", metavar="KM", help="The end of the completed part.")
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Delete the recorded work, and reopen the orders.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Record finished work: renewed rail and repaired assets."""
    run_command(
        lambda progress: rail_gis.complete_work_orders(
            inventory,
            orders,
            date=date,
            steel_grade=steel_grade,
            profile=profile,
            mill=mill,
            year=year,
            km_from=km_from,
            km_to=km_to,
            undo=undo,
            progress=progress,
        ),
        _format_completion,
        as_json,
    )


def _format_skipped(skipped: list[Skipped]) -> list[str]:
    return truncate_lines([f"Skipped {skip.item}: {skip.reason}" for skip in skipped], MAX_SKIPPED_LINES)


def _format_import(result: ImportResult) -> str:
    columns = ", ".join(f"{heading} as {field}" for field, heading in result.columns.items())
    lines = [f"{result.register} has {result.rows} rows. Read: {columns or 'the geometry alone'}."]
    if result.unread:
        lines.append(f"Kept as the owner's attributes: {', '.join(result.unread)}.")
    for layer, count in result.imported.items():
        length = f"  ({result.length_m / 1000:.3f} km of rail)" if layer == "rail_segments" else ""
        lines.append(f"  {layer.replace('_', ' '):<14}{count:>7}{length}")
    if result.contradictions:
        lines.append(f"Contradicted by surveys: {result.contradictions}. See the layer changes.")
    if result.survey_id:
        lines.append(f"Imported into {result.inventory} as {result.survey_id}, as of {result.date}.")
    else:
        lines.append(
            f"It cannot be imported: {result.error}" if result.error else "Preview: nothing was stored."
        )
    return "\n".join([*lines, *_format_skipped(result.skipped), *format_warnings(result.warnings)])


def _format_completion(result: CompletionResult) -> str:
    groups = {"Done": result.completed, "Partly done": result.partial, "Reopened": result.reopened}
    lines = [f"{title}: {', '.join(order_ids)}" for title, order_ids in groups.items() if order_ids]
    if not result.reopened:
        lines.append(f"Rail renewed: {result.renewed_m:.0f} m. Assets repaired: {result.repaired}.")
    lines.append("Run rail-gis plan to update the plan.")
    return "\n".join([*lines, *_format_skipped(result.skipped), *format_warnings(result.warnings)])
