"""The last stage before storage: from fused objects to a `Survey`."""

from itertools import compress

import numpy as np
from pyproj import CRS

from rail_gis.drone import survey_tables
from rail_gis.drone.block_fusion import FusionResult
from rail_gis.drone.coverage import compute_observed_area, limit_to_detections
from rail_gis.drone.flight_warnings import list_block_warnings, warn_low_detection_count
from rail_gis.drone.validation import CONFIDENT_SCORE, validate_objects
from rail_gis.drone.visibility import Visibility
from rail_gis.survey import Survey


def build_survey(fusion: FusionResult, crs: CRS) -> Survey:
    """Validate the objects of `fusion`, whose coordinates are in `crs`, and build the survey's tables."""
    block = fusion.block
    source, detector, photos = block.source, block.detector, block.photos
    viewpoints = list(compress(block.viewpoints, block.is_searched))
    resolutions = detector.metres_per_px if detector else (np.inf, np.inf)
    visibilities = [Visibility(viewpoints, block.ground, metres_per_px) for metres_per_px in resolutions]
    validated = validate_objects(fusion, visibilities)
    structure_area, component_area = (
        compute_observed_area(block, visibility, crs) for visibility in visibilities
    )
    areas = {"poles": structure_area, "equipment": component_area, "insulators": component_area}
    if detector:
        areas = limit_to_detections(
            areas, [item.fused for item in validated if item.confidence >= CONFIDENT_SCORE]
        )
    sightings = survey_tables.build_sighting_tables(validated, crs)
    count_warnings = warn_low_detection_count(
        len(sightings["poles"]),
        len(sightings["insulators"]) if detector else None,  # imported boxes may be of poles alone
        float(np.linalg.norm(np.ptp([camera.position[:2] for camera in block.cameras], axis=0))),
        component_area.is_empty,
    )
    directory = source.directory.resolve()
    return Survey(
        survey_id=source.survey_id,
        kind="flight",
        name=source.file_name or directory.name,
        source=str(directory),
        surveyed_on=min((photo.taken_at.date() for photo in photos if photo.taken_at), default=None),
        crs=crs,
        models=detector.model_keys if detector else {},
        sightings=sightings,
        observations=survey_tables.build_observation_table(validated, fusion),
        coverage=survey_tables.build_coverage_table(areas, crs),
        images=len({photo.name for photo in photos}),
        image_digests=source.image_digests,
        is_whole_directory=source.file_name is None,
        photos=None if source.has_exact_cameras else survey_tables.build_photo_table(block, crs),
        height_datum=source.get_height_datum(block.ground),
        simulated=any(photo.simulated for photo in photos),
        skipped=block.skipped,
        warnings=[*source.warnings, *list_block_warnings(block), *count_warnings],
    )
