"""The flight pipeline: read the source, detect, adjust, fuse, build the survey, store it."""

import datetime
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pyproj import CRS

from rail_gis.drone.block_adjustment import adjust_on_features, adjust_on_objects
from rail_gis.drone.block_fusion import fuse_objects
from rail_gis.drone.detection.options import Methods
from rail_gis.drone.detection.two_stage_detector import TwoStageDetector
from rail_gis.drone.image_block import detect_objects, estimate_initial_geometry
from rail_gis.drone.sources.base import PhotoSource, SourceOptions
from rail_gis.drone.sources.registry import read_source
from rail_gis.drone.survey_builder import build_survey
from rail_gis.errors import InputError
from rail_gis.execution.executor import open_worker_pool
from rail_gis.geo.crs import MAX_SCALE_ERROR, choose_crs, compute_scale_error, parse_crs
from rail_gis.inventory.repository import read_routes, resolve_inventory_crs, store_survey
from rail_gis.inventory.survey_identity import resolve_survey
from rail_gis.progress import Progress, ignore_progress
from rail_gis.survey import SurveyResult


def process_flight(
    photos: Path,
    inventory: Path,
    *,
    dem: Path | None = None,
    poses: Path | None = None,
    detections: Path | None = None,
    models: Path | None = None,
    crs: str | None = None,
    focal_length_35mm: float | None = None,
    date: datetime.date | None = None,
    methods: Methods = Methods(),  # noqa: B008 (it is frozen)
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> SurveyResult:
    """Detect and locate the poles, insulators and equipment of a drone flight, and store them.

    Args:
        photos: A directory of photos; a video or a GeoTIFF orthophoto, or a directory of either.
        inventory: The GeoPackage to create or update. A stored survey of the same images is replaced.
        dem: A raster of ground heights in metres.
        poses: A file whose poses replace those in the photos' tags: CSV, MRK, or an export of Metashape or
            OpenDroneMap. For video, an SRT, GPX or CSV track that replaces the one beside it.
        detections: A COCO file whose boxes replace the models' detections.
        models: A directory of weights and model cards that replace the bundled ones.
        crs: The CRS of a new inventory, and of the columns `x` and `y` in `poses`, such as `EPSG:25832`.
        focal_length_35mm: The 35 mm equivalent focal length in millimetres, instead of the recorded lens.
        date: The date of the flight, instead of the recorded one.
        methods: The detection options.
        scheduler: The address of a Dask scheduler whose workers process the images.
        progress: Called with the stage's name, the completed count and the total count.

    Returns:
        The survey's ID, its asset counts, the skipped images and the warnings.

    Raises:
        InputError: An input is missing or invalid, or no photo can be used.
        ModelError: A model cannot be loaded.
        InventoryError: `inventory` cannot be read or written.
    """
    inventory = Path(inventory)
    stored_crs = resolve_inventory_crs(inventory, crs)
    pose_crs = parse_crs(crs) if crs else stored_crs
    options = SourceOptions(
        Path(poses) if poses else None, pose_crs, read_routes(inventory), focal_length_35mm, progress
    )
    source = read_source(Path(photos).absolute(), options)
    detector = None if detections else TwoStageDetector.load(Path(models) if models else None, methods)
    detector = detector and detector.include_weak_components()
    survey_crs = _resolve_crs(source, stored_crs, crs)
    geometry = estimate_initial_geometry(source, survey_crs, Path(dem) if dem else None)
    with open_worker_pool(inventory, source.survey_id, scheduler, [source.photos[0].path]) as pool:
        block = detect_objects(
            source, geometry, detector, Path(detections) if detections else None, pool, progress
        )
        if source.has_exact_cameras:
            fusion = fuse_objects(block, read_routes(inventory))
        else:
            block = adjust_on_features(block, pool, progress)
            fusion = adjust_on_objects(block, read_routes(inventory), progress)
        progress("Placing assets", 0, 1)
        survey = build_survey(fusion, survey_crs)
        survey = replace(survey, surveyed_on=date or survey.surveyed_on)
        progress("Storing", 0, 1)
        survey = resolve_survey(inventory, survey, partial(source.matches_legacy_survey, inventory))
        return store_survey(inventory, survey)


def _resolve_crs(source: PhotoSource, stored_crs: CRS | None, requested_crs: str | None) -> CRS:
    lon, lat = np.array([(photo.position.lon, photo.position.lat) for photo in source.photos]).T
    if stored_crs is None:
        return choose_crs(lon, lat, None, requested_crs)
    if (scale_error := compute_scale_error(stored_crs, lon, lat)) > MAX_SCALE_ERROR:
        raise InputError(
            f"{source.directory}: it lies far outside {stored_crs.name}, whose scale error there is "
            f"{scale_error:.2%} (limit: {MAX_SCALE_ERROR:.2%}). Use another inventory."
        )
    return stored_crs
