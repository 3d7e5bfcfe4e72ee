"""`read_mark`: the rolling mark in one photo."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.handheld.line_reading import LineReading, read_line
from rail_gis.handheld.line_search import extract_strip, find_text_line
from rail_gis.handheld.photo_files import read_photo
from rail_gis.io import limits
from rail_gis.rolling_marks.catalogue import load_catalogue
from rail_gis.rolling_marks.parser import Mark, MarkParser
from rail_gis.rolling_marks.transcription import Reading
from rail_gis.vision.model import Model, load_model

EMPTY_READING = Reading((), (), frozenset())
_UNLISTED_WEIGHT = 0.95
_MIN_FIELD_COUNT = 2


def read_mark(
    image: Path | str,
    *,
    catalogue: Path | None = None,
    surveyed_on: date | None = None,
    models: Path | None = None,
) -> Mark:
    """Read the rolling mark in a photo, or in a cropped line of text.

    Args:
        image: A JPEG, HEIC, PNG, TIFF or BMP file, at any scale.
        catalogue: A `marks.toml` file that extends the built-in catalogue.
        surveyed_on: The survey date, by default today. A two-digit year is the latest that is not after it.
        models: A directory of weights that override the bundled ones.

    Returns:
        The mark's fields. `raw_text` has the characters that were read, even if they are not a mark.

    Raises:
        InputError: If `image` is missing or damaged, or `catalogue` is invalid.
    """
    image = Path(image)
    limits.check_file_size(image, limits.IMAGE_MB, "a photo")
    merged_catalogue = load_catalogue([catalogue] if catalogue else [])
    try:
        photo = read_photo(image)
    except UnusableImageError as error:
        raise InputError(f"{image}: {error}.") from error
    model = load_model("marks", models)
    parser = MarkParser(merged_catalogue, (surveyed_on or date.today()).year, model.card.confusion)
    line = read_characters(model, photo.pixels)
    return parse_photo_reading(parser, line.reading if line else EMPTY_READING)


def parse_photo_reading(parser: MarkParser, reading: Reading) -> Mark:
    """Parse the `reading` of a photo. No vote checks it, so it needs more evidence than a run's mark."""
    mark, votes = parser.parse_reading(reading)
    if not reading.probabilities:  # typed text
        return mark
    # A value outside the catalogue is more often a misreading than a new mill or profile.
    unlisted = [
        field for field, vote in votes.items() if not vote.is_listed and vote.weight < _UNLISTED_WEIGHT
    ]
    if unlisted:
        unknown: dict[str, Any] = dict.fromkeys(unlisted)
        mark = replace(mark, status="partial", **unknown)
    if sum(vote.is_confident and field not in unlisted for field, vote in votes.items()) < _MIN_FIELD_COUNT:
        return replace(parser.parse_reading(EMPTY_READING)[0], raw_text=reading.text)
    return mark


def read_characters(model: Model, pixels: Array) -> LineReading | None:
    """Read the most confident line of characters in the BGR photo `pixels`. None if it has none."""
    line = find_text_line(model, pixels)
    return read_line(model, extract_strip(pixels, line)) if line else None
