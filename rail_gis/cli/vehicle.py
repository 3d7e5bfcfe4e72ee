"""Commands that process, check and inspect a measuring vehicle's run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption, ModelsOption, OutputInventoryOption, SchedulerOption
from rail_gis.cli.output import (
    MAX_SKIPPED_LINES,
    format_survey_result,
    format_warnings,
    run_command,
    truncate_lines,
)

if TYPE_CHECKING:
    from rail_gis.vehicle.validation import CheckedCamera, CheckedRun

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The directory that contains run.toml.")]


def process_run(
    directory: RunArgument,
    output: OutputInventoryOption,
    models: ModelsOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Detect rolling marks, rail segments, joints and fasteners in a measuring vehicle's run."""
    run_command(
        lambda progress: rail_gis.process_run(
            directory, output, models=models, scheduler=scheduler, progress=progress
        ),
        lambda result: (
            format_survey_result(result)
            + f"\nThe processing would keep up with one camera at {result.km_per_hour:.0f} km/h."
        ),
        as_json,
    )


def check_run(
    directory: RunArgument,
    inventory: Annotated[
        Path | None,
        typer.Option(
            "--inventory", "-o", metavar="INV", help="Also locate the frames on its route. It is only read."
        ),
    ] = None,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a run's run.toml, log and frames, without processing it."""
    run_command(lambda _: rail_gis.check_run(directory, inventory, models=models), _format_run_check, as_json)


def save_frame(
    directory: RunArgument,
    image: Annotated[str, typer.Argument(help="An observation's `image`, such as top.mp4#12.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The PNG file to write.")],
    as_json: JsonOption = False,
) -> None:
    """Save one frame of a run as an image."""
    run_command(
        lambda _: rail_gis.save_frame(directory, image, output),
        lambda result: f"Wrote {result.image}",
        as_json,
    )


def _format_run_check(checked: CheckedRun) -> str:
    lines = [f"{checked.run}: route {checked.route}, facing {checked.facing} km, {checked.date or 'no date'}"]
    lines += [_format_camera(camera) for camera in checked.cameras]
    lines += truncate_lines(
        [f"Would skip {skip.item}: {skip.reason}" for skip in checked.skipped], MAX_SKIPPED_LINES
    )
    lines += format_warnings(checked.warnings)
    route_hint = "The files are valid. Add --inventory INV to check the log's positions against the route."
    return "\n".join([*lines, "The run can be processed." if checked.placed else route_hint])


def _format_camera(camera: CheckedCamera) -> str:
    width, height = camera.size_px
    extent = (
        f"; km {camera.km_from} to {camera.km_to}, track {', '.join(camera.tracks)}" if camera.tracks else ""
    )
    return (
        f"  {camera.name} ({camera.sees}): {camera.frames} frames of {width} x {height} px, "
        f"{camera.mm_per_px} mm per pixel{extent}"
    )
