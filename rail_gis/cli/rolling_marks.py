"""The `mark` command."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption, ModelsOption
from rail_gis.cli.output import run_command

if TYPE_CHECKING:
    from rail_gis.rolling_marks.parser import Mark

# Importing `handheld.photo_files.PHOTO_SUFFIXES` would load the image libraries for typed text too.
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".png", ".tif", ".tiff", ".bmp")


def parse_mark(
    text: Annotated[
        list[str],
        typer.Argument(help='The mark, such as "DO [SL+S] 12 54E2", or a photo. [] is no grade mark.'),
    ],
    catalogue: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own mills, grade marks, profiles and structures."),
    ] = None,
    date: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], help="The survey date, which determines the century. Default: today."
        ),
    ] = None,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Parse one rolling mark, typed or in a photo, into mill, steel grade, year, month and profile."""
    argument, day = " ".join(text), date.date() if date else None
    if argument.lower().endswith(_PHOTO_SUFFIXES):
        run_command(
            lambda _: rail_gis.read_mark(argument, catalogue=catalogue, surveyed_on=day, models=models),
            lambda mark: f"{'read as':<13}{mark.raw_text or 'no text'}\n{_format_mark(mark)}",
            as_json,
        )
    else:
        run_command(
            lambda _: rail_gis.parse_mark(argument, catalogue=catalogue, surveyed_on=day),
            _format_mark,
            as_json,
        )


def _format_mark(mark: Mark) -> str:
    rows = [
        ("mill", mark.mill, mark.mill_name),
        (
            "steel grade",
            mark.steel_grade,
            mark.sign and f"sign {mark.sign}, {mark.grade_basis or 'not listed'}",
        ),
        ("year", mark.year, None),
        ("month", mark.month, None),
        ("profile", mark.profile, None),
        ("status", mark.status, mark.corrections),
    ]
    return "\n".join(
        f"{name:<13}{value or 'unknown'}" + (f" ({note})" if note else "") for name, value, note in rows
    )
