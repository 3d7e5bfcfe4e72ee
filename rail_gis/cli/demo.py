"""The `demo` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption
from rail_gis.cli.output import format_survey_result, run_command

if TYPE_CHECKING:
    from rail_gis.demo_pipeline import DemoResult


def run_demo(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The output directory.")] = Path("demo"),
    as_json: JsonOption = False,
) -> None:
    """Process the simulated sample into DIR/inventory.gpkg, and draw its map."""
    run_command(lambda progress: rail_gis.demo(directory, progress=progress), _format_demo, as_json)


def _format_demo(result: DemoResult) -> str:
    rails = [f"  {rail:<7}{extent:<22}{description}" for rail, extent, description in result.rails]
    return "\n".join(
        [
            format_survey_result(result.flight, f"Simulated flight, {result.flight.images} photos"),
            format_survey_result(result.run, f"Simulated run, {result.run.images} frames"),
            f"  {'faults':<14}{result.fastener_faults:>7}",
            "Rails",
            *rails,
            f"\nOpen {result.inventory} in QGIS, or look at {result.picture}.",
        ]
    )
