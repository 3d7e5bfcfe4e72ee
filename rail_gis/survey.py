"""The result of one flight or run: the value that a pipeline passes to the inventory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import geopandas as gpd
import pandas as pd
from pyproj import CRS

RECORDED_LAYER = "filmed"
"""The `layer` of a coverage row that was recorded, whatever it shows. It only adds to the survey outline."""

OBSERVATION_COLUMNS = ["layer", "key", "image", "label", "score", "x_min", "y_min", "x_max", "y_max", "crop"]
"""The columns of `Survey.observations`."""

INTERVAL_COVERAGE_COLUMNS = [
    "layer",
    "route",
    "track",
    "rail",
    "side",
    "measure_from_m",
    "measure_to_m",
    "geometry",
]
"""The columns of a run's `Survey.coverage`. A flight's has only `layer` and `geometry`."""


@dataclass(frozen=True)
class Skipped:
    """An input that was not used, such as a truncated photo.

    Attributes:
        item: The file name, or a range of frames.
        reason: Why it was not used.
        images: The number of images that `item` stands for.
    """

    item: str
    reason: str
    images: int = field(default=1, compare=False, repr=False)


@dataclass(frozen=True)
class SurveyChunk:
    """A run's rows for one interval of track, with the columns of the same attributes of `Survey`.

    The keys in `observations` refer only to this chunk's `sightings`. No object is in two chunks.
    """

    sightings: dict[str, gpd.GeoDataFrame]
    observations: pd.DataFrame
    coverage: gpd.GeoDataFrame | None = None


@dataclass(frozen=True)
class Survey:
    """One completely processed flight or run. Unknown values are null.

    Attributes:
        survey_id: Derived from the images' content, so it does not depend on their directory.
        kind: Whether a drone, a vehicle or a phone took the images.
        name: The display name.
        source: The directory that `image` names are relative to.
        surveyed_on: The date of recording.
        crs: The CRS of every geometry, which must be the inventory's.
        models: The hash of each model's weights, by model name.
        sightings: By asset layer name, one row per physical object, with `geometry` and any of that
            layer's fields. The integer index is the sighting's key within the layer, and `pole_key`
            replaces `pole_id`. The inventory adds IDs, dates, `presence` and missing address fields.
        observations: One row per detection of a sighting, with `OBSERVATION_COLUMNS`. `layer` and `key`
            identify the sighting, the box is in pixels of the stored image, and `crop` is JPEG or null.
        coverage: Where the assets of `layer` were observable: polygons, or lines with
            `INTERVAL_COVERAGE_COLUMNS`.
        images: The number of images that were used.
        photos: A flight's rows of the `photos` layer.
        height_datum: What heights are measured from.
        simulated: Whether the images are synthetic.
        skipped: The inputs that were not used.
        warnings: Messages for the user.
        chunks: Further sightings, observations and coverage, in any order. A run reads them from disk one
            at a time, so that memory use does not grow with its length.
        image_digests: Content hashes of the images; see `inventory.survey_identity`.
        is_whole_directory: False if the input was one file of `source`.
        duplicate_ids: Other stored surveys of the same images, which storing this one removes.
    """

    survey_id: str
    kind: Literal["flight", "run", "handheld"]
    name: str
    source: str
    surveyed_on: date | None
    crs: CRS
    models: dict[str, str]
    sightings: dict[str, gpd.GeoDataFrame]
    observations: pd.DataFrame
    coverage: gpd.GeoDataFrame
    images: int
    photos: gpd.GeoDataFrame | None = None
    height_datum: str | None = None
    simulated: bool = False
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    chunks: Iterable[SurveyChunk] = ()
    image_digests: list[str] = field(default_factory=list)
    is_whole_directory: bool = True
    duplicate_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SurveyResult:
    """The result of storing a survey.

    Attributes:
        inventory: The path of the inventory.
        survey_id: The survey's ID in the `surveys` layer.
        images: The number of images that were used.
        assets: The number of assets that the survey observed, by layer.
        to_review: How many of them have the status `review`.
        skipped: The inputs that were not used, each with its reason.
        warnings: Messages for the user.
        changes: The number of rows that the survey has in the `changes` layer, by kind of change.
    """

    inventory: str
    survey_id: str
    images: int
    assets: dict[str, int]
    to_review: int
    skipped: list[Skipped]
    warnings: list[str]
    changes: dict[str, int] = field(default_factory=dict, kw_only=True)
