"""Commands that describe an inventory, remove a survey and restore a snapshot."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption
from rail_gis.cli.output import run_command, truncate_lines

if TYPE_CHECKING:
    from rail_gis.inventory.recovery import RestoreResult
    from rail_gis.inventory.repository import RemovalResult
    from rail_gis.inventory.summary import InventoryInfo

_MAX_LISTED_ROUTES = 10


def show_info(inventory: InventoryArgument, as_json: JsonOption = False) -> None:
    """List an inventory's routes, surveys, layers and snapshots."""
    run_command(lambda progress: rail_gis.info(inventory, progress=progress), _format_info, as_json)


def remove_survey(
    inventory: InventoryArgument,
    survey: Annotated[str, typer.Argument(metavar="SURVEY", help="Its ID or name, as `info` lists them.")],
    as_json: JsonOption = False,
) -> None:
    """Remove a survey from the inventory. Assets with edits or decisions are kept."""
    run_command(
        lambda progress: rail_gis.remove_survey(inventory, survey, progress=progress),
        _format_removal_result,
        as_json,
    )


def restore_snapshot(
    inventory: InventoryArgument,
    snapshot: Annotated[
        Path | None, typer.Argument(metavar="[SNAPSHOT]", help="Default: the newest.")
    ] = None,
    discard_changes: Annotated[
        bool,
        typer.Option(
            "--discard-changes",
            help="Restore even if it discards later edits, decisions, surveys or routes.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Restore a snapshot. The current state is saved as a snapshot first."""
    run_command(
        lambda progress: rail_gis.restore(
            inventory, snapshot, discard_changes=discard_changes, progress=progress
        ),
        _format_restore_result,
        as_json,
    )


def _format_info(result: InventoryInfo) -> str:
    routes = ", ".join(truncate_lines(result.routes, _MAX_LISTED_ROUTES))
    sections = {
        "Surveys": [
            f"{survey.survey_id}  {survey.surveyed_on or 'undated':<10}  {survey.kind:<6}  {survey.name}"
            for survey in result.surveys
        ],
        "Layers": [f"{name:<18}{count:>9}" for name, count in result.layers.items() if count],
        "Snapshots": result.snapshots,
    }
    lines = [f"{result.inventory}, in {result.crs}", f"Routes: {routes or 'none'}"]
    for title, rows in sections.items():
        lines += [title, *(f"  {row}" for row in rows)] if rows else []
    return "\n".join(lines)


def _format_restore_result(result: RestoreResult) -> str:
    lines = [f"{result.inventory} is restored from {result.snapshot}."]
    lines += [f"  Rows discarded in {layer}: {row_count}" for layer, row_count in result.discarded.items()]
    return "\n".join([*lines, f"The previous state is in {result.undo}."])


def _format_removal_result(result: RemovalResult) -> str:
    lines = [f"{result.name} is removed from {result.inventory}"]
    lines += [f"  {layer.replace('_', ' '):<14}{count:>7}" for layer, count in result.assets.items()]
    if result.kept:
        lines.append(f"{result.kept} assets that only it detected are kept, because users edited them.")
    return "\n".join([*lines, f"The previous state is in {result.snapshot}; `rail-gis restore` restores it."])
