"""The `drone` command."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption, ModelsOption, OutputInventoryOption, SchedulerOption
from rail_gis.cli.output import format_survey_result, run_command
from rail_gis.drone.detection.options import Methods


def process_flight(
    photos: Annotated[
        Path,
        typer.Argument(help="A directory of photos; a video or GeoTIFF orthophoto, or a directory of them."),
    ],
    output: OutputInventoryOption,
    dem: Annotated[Path | None, typer.Option(metavar="FILE", help="A terrain or surface model.")] = None,
    poses: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Poses of photos (CSV, MRK, Metashape, OpenDroneMap), or a video's track (SRT, GPX, CSV).",
        ),
    ] = None,
    detections: Annotated[
        Path | None, typer.Option(metavar="COCO", help="Use these boxes instead of running the models.")
    ] = None,
    models: ModelsOption = None,
    crs: Annotated[
        str | None,
        typer.Option(
            help="The CRS of a new inventory, such as EPSG:25832. Default: the route's, or local UTM."
        ),
    ] = None,
    focal_length_35mm: Annotated[
        float | None,
        typer.Option(metavar="MM", help="The 35 mm equivalent focal length. Default: the recorded lens."),
    ] = None,
    date: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The flight's date. Default: the recorded one."),
    ] = None,
    regions: Annotated[
        bool, typer.Option(help="Detect components only around the supports.")
    ] = Methods.regions,
    masking: Annotated[
        bool, typer.Option(help="Mask everything but the supports in those regions.")
    ] = Methods.masking,
    track_threshold: Annotated[
        bool, typer.Option(help="Require more confidence far from the track.")
    ] = Methods.track_threshold,
    flip: Annotated[bool, typer.Option(help="Also detect in the mirror image, and vote.")] = Methods.flip,
    votes: Annotated[
        int | None, typer.Option(min=1, help="Votes that a box needs. Default: over half.")
    ] = None,
    foreground_only: Annotated[
        bool, typer.Option(help="Detect components only in the near half of oblique photos.")
    ] = Methods.foreground_only,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Detect and locate poles, insulators and equipment in a flight's photos or video."""
    methods = Methods(regions, masking, track_threshold, flip, votes, foreground_only)
    run_command(
        lambda progress: rail_gis.process_flight(
            photos,
            output,
            dem=dem,
            poses=poses,
            detections=detections,
            models=models,
            crs=crs,
            focal_length_35mm=focal_length_35mm,
            date=date and date.date(),
            methods=methods,
            scheduler=scheduler,
            progress=progress,
        ),
        format_survey_result,
        as_json,
    )
