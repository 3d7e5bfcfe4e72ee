"""The `handheld` command."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption, ModelsOption, OutputInventoryOption
from rail_gis.cli.output import format_survey_result, run_command


def process_handheld_photos(
    photos: Annotated[Path, typer.Argument(help="A directory of geotagged JPEG or HEIC photos.")],
    output: OutputInventoryOption,
    table: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A CSV file of photo, track, rail and text. Default: photos.csv in PHOTOS."
        ),
    ] = None,
    date: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The survey date. Default: that of the latest photo."),
    ] = None,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read phone photos of rolling marks, and check the rail segments under them."""
    run_command(
        lambda progress: rail_gis.process_handheld_photos(
            photos, output, table=table, date=date and date.date(), models=models, progress=progress
        ),
        format_survey_result,
        as_json,
    )
