"""`process_handheld_photos`: from a directory of geotagged phone photos to a stored survey."""

import datetime as dt
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import CRS

from rail_gis.errors import InputError, UnusableImageError
from rail_gis.execution.executor import get_cpu_count
from rail_gis.execution.result_cache import compute_fingerprint, digest_file
from rail_gis.geo.linear_referencing.route import NEAR_ROUTE_M, Route, compute_addresses
from rail_gis.handheld.mark_rows import PhotographedMark, build_mark_row, join_marks
from rail_gis.handheld.photo_files import PHOTO_SUFFIXES
from rail_gis.handheld.photo_labels import TABLE_NAME, read_labels
from rail_gis.handheld.photo_records import PhotoRecord, read_record
from rail_gis.inventory.repository import read_routes, store_survey
from rail_gis.inventory.survey_identity import resolve_survey
from rail_gis.inventory.transaction import open_transaction
from rail_gis.io import limits
from rail_gis.progress import Progress, ignore_progress
from rail_gis.rolling_marks.catalogue import USER_FILE, load_catalogue
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.rolling_marks.transcription import Reading
from rail_gis.survey import OBSERVATION_COLUMNS, RECORDED_LAYER, Skipped, Survey, SurveyResult
from rail_gis.vision.images import list_images
from rail_gis.vision.model import Model, load_model

_LAYER = "rolling_marks"


def process_handheld_photos(
    photos: Path | str,
    inventory: Path | str,
    *,
    table: Path | None = None,
    date: dt.date | None = None,
    models: Path | None = None,
    progress: Progress = ignore_progress,
) -> SurveyResult:
    """Read geotagged phone photos of rolling marks, and store them as one survey.

    Each mark confirms, completes or contradicts the rail segment under it. Processing the same photos again
    replaces their survey.

    Args:
        photos: A directory of JPEG or HEIC photos. Directory names such as `track 1/left` give the track
            and the rail.
        inventory: The inventory, which must have a route.
        table: A CSV file with the column `photo`, and any of `track`, `rail` and `text`. The default is
            `photos.csv` in `photos`, if it exists.
        date: The survey's date. The default is that of the latest photo.
        models: A directory of weights that override the bundled ones.
        progress: Called with the stage, the completed count and the total.

    Returns:
        The counts, the skipped photos and the warnings.

    Raises:
        InputError: The inventory has no route, `table` is invalid, or no photo is usable.
    """
    directory, inventory = Path(photos), Path(inventory)
    paths = list_images(directory, PHOTO_SUFFIXES)
    if len(paths) > limits.HANDHELD_PHOTOS:
        raise InputError(
            f"{directory} has over {limits.HANDHELD_PHOTOS} photos. Split it into several surveys."
        )
    default_table = directory / TABLE_NAME if (directory / TABLE_NAME).is_file() else None
    labels = read_labels(directory, paths, Path(table) if table else default_table)
    routes = {route.route_id: route for route in read_routes(inventory)}
    if not routes:
        raise InputError(f"{inventory} has no route to place the marks on. Load one with `rail-gis route`.")
    catalogue_paths = (parent / USER_FILE for parent in (inventory.parent, directory))
    catalogue = load_catalogue(path for path in catalogue_paths if path.is_file())
    model, crs = load_model("marks", models), next(iter(routes.values())).crs

    paths_by_digest: dict[str, Path] = {}
    for path in paths:
        paths_by_digest.setdefault(digest_file(path), path)
    records, reasons = _read_records(model, crs, list(paths_by_digest.values()), progress)
    reasons |= dict.fromkeys(sorted({*paths} - {*paths_by_digest.values()}), "it is a copy of another photo")
    route_ids = compute_addresses(list(routes.values()), np.reshape([r.xy for r in records], (-1, 2)))[
        "route"
    ]
    marks = []
    for record, route_id in zip(records, route_ids, strict=True):
        label = labels[record.path]
        if pd.isna(route_id):
            reasons[record.path] = f"it was taken over {NEAR_ROUTE_M:.0f} m from every route of the inventory"
        else:
            reading = Reading.from_text(label.text) if label.text else record.reading
            marks.append(PhotographedMark([record], route_id, label, reading))
    if not marks:
        path, reason = next(iter(reasons.items()))
        raise InputError(f"{directory}: no photo is usable. For example, {path.name}: {reason}.")

    date = date or max((time.date() for mark in marks if (time := mark.records[0].taken_at)), default=None)
    parser = MarkParser(catalogue, (date or dt.date.today()).year, model.card.confusion)
    marks = join_marks(marks, parser)
    sightings = _build_sightings(marks, routes, inventory, parser)
    survey = Survey(
        survey_id=compute_fingerprint("handheld", sorted(paths_by_digest)),
        kind="handheld",
        name=directory.resolve().name,
        source=str(directory.resolve()),
        surveyed_on=date,
        crs=crs,
        models={"marks": model.key},
        sightings={_LAYER: sightings},
        observations=_build_observations(marks, directory),
        coverage=gpd.GeoDataFrame(
            {"layer": RECORDED_LAYER, "geometry": sightings.buffer(sightings["accuracy_m"])}
        ),
        images=sum(len(mark.records) for mark in marks),
        skipped=[Skipped(path.relative_to(directory).as_posix(), reason) for path, reason in reasons.items()],
        image_digests=list(paths_by_digest),
    )
    return store_survey(inventory, resolve_survey(inventory, survey, lambda _: False))


def _read_records(
    model: Model, crs: CRS, paths: Sequence[Path], progress: Progress
) -> tuple[list[PhotoRecord], dict[Path, str]]:
    """Return the usable photos in order of time, and why each of the others is unusable."""
    records, reasons = [], {}
    executor = ThreadPoolExecutor(get_cpu_count())
    try:
        jobs = {path: executor.submit(read_record, model, crs, path) for path in paths}
        for done, (path, job) in enumerate(jobs.items(), 1):
            try:
                records.append(job.result())
            except UnusableImageError as error:
                reasons[path] = str(error)
            progress("Reading marks", done, len(paths))
    finally:
        executor.shutdown(cancel_futures=True)
    return sorted(records, key=lambda record: record.taken_at or dt.datetime.max), reasons


def _build_sightings(
    marks: Sequence[PhotographedMark], routes: Mapping[str, Route], inventory: Path, parser: MarkParser
) -> gpd.GeoDataFrame:
    query = "SELECT track FROM routes WHERE route = ?1 UNION SELECT track FROM rail_segments WHERE route = ?1"
    with open_transaction(inventory, write=False) as tables:
        track_names = {
            route_id: list(filter(None, tables.query_column(query, [route_id])))
            for route_id in {mark.route_id for mark in marks}
        }
    rows = [build_mark_row(mark, routes[mark.route_id], track_names[mark.route_id], parser) for mark in marks]
    return gpd.GeoDataFrame(rows, crs=routes[marks[0].route_id].crs)


def _build_observations(marks: Sequence[PhotographedMark], directory: Path) -> pd.DataFrame:
    rows = [
        (
            _LAYER,
            key,
            record.path.relative_to(directory).as_posix(),
            record.reading.text or None,
            float(np.mean(record.reading.confidence or [0])),
            *record.box_px,
            record.thumbnail,
        )
        for key, mark in enumerate(marks)
        for record in mark.records
    ]
    return pd.DataFrame(rows, columns=OBSERVATION_COLUMNS)
