"""The warnings of a flight: unreliable tags, unusable photos and implausibly few assets."""

from collections.abc import Iterator

import numpy as np

from rail_gis.drone.calibration import ATTITUDE_RELEASED, LENS_RELEASED
from rail_gis.drone.ground_estimation import ASSUMED_HEIGHT_M
from rail_gis.drone.image_block import ImageBlock

_LENS_TAGS = "the focal length tags (FocalLengthIn35mmFilm, DigitalZoomRatio or a calibration)"
_ATTITUDE_TAGS = "the attitude tags (GimbalPitchDegree, GimbalRollDegree or their equivalents)"
_MAX_POLE_SPACING_M = 200.0  # catenary spans are under 90 m
_MIN_INSULATORS_PER_POLE = 0.25


def list_block_warnings(block: ImageBlock) -> Iterator[str]:
    """Yield the warnings about the cameras, the image quality and the ground of an adjusted `block`."""
    photo_count, ground = len(block.photos), block.ground
    if corrected := sorted(block.yaw_corrections_deg):
        names = ", ".join(block.photos[index].name for index in corrected[:5])
        yield f"The recorded yaw of {len(corrected)} photos was wrong, and is corrected ({names})."
    yield from _list_tag_warnings(block)
    if count := np.sum(~block.has_verified_camera):
        yield f"{count} of {photo_count} photos match no other, so their recorded poses were used."
    if block.detector and (count := np.sum(~block.is_searched)):
        yield f"{count} of {photo_count} images are dark or blurred, and count as not covered."
    if ground.model_shift_m:
        yield (
            "The terrain model has another vertical datum than the photos. "
            f"It was shifted by {ground.model_shift_m:+.1f} m to fit them."
        )
    if ground.points is None and ground.model is None and block.photos[0].take_off_m is None:
        yield f"The flying height is unknown, and was taken as {ASSUMED_HEIGHT_M} m. Give --dem."


def _list_tag_warnings(block: ImageBlock) -> Iterator[str]:
    """Yield one warning for each kind of missing or contradicted tag."""
    photos, levels = list(block.photos), block.calibration.release_levels
    causes = {
        f"{_ATTITUDE_TAGS} are missing, all zero or point upwards": [p.attitude.is_assumed for p in photos],
        f"{_LENS_TAGS} are missing": [not photo.has_focal_length for photo in photos],
        "the tags do not determine the crop or zoom (ExifImageWidth, DigitalZoomRatio)": [
            photo.has_focal_length and photo.lens.is_uncertain for photo in photos
        ],
        f"the images contradict {_LENS_TAGS}": levels == LENS_RELEASED,
        f"the images contradict {_ATTITUDE_TAGS}, the lens tags or the positions": (
            levels == ATTITUDE_RELEASED
        ),
    }
    for cause, is_affected in causes.items():
        if count := np.sum(is_affected):
            yield (
                f"In {count} of {len(photos)} photos, such as {photos[np.argmax(is_affected)].name}, "
                f"{cause}. The camera was solved from the images for "
                f"{np.sum(block.has_tie_points & is_affected)} of them; "
                "`accuracy_m` covers what remains unknown."
            )


def warn_low_detection_count(
    pole_count: int, insulator_count: int | None, extent_m: float, is_too_coarse: bool
) -> Iterator[str]:
    """Yield warnings for implausibly few assets, so that a bad flight is not mistaken for an empty line.

    Args:
        pole_count: The number of poles detected.
        insulator_count: The number of insulators detected; None if they were not searched for.
        extent_m: The diagonal of the cameras' bounding box, a lower bound of the distance flown.
        is_too_coarse: Whether the flight's insulator coverage is empty.
    """
    advice = "If the line is electrified, check the flight against the flight guide."
    if not pole_count:
        yield f"No pole was found. {advice}"
        return
    if pole_count * _MAX_POLE_SPACING_M < extent_m:
        yield f"Few poles were found: {pole_count} on {extent_m:.0f} m. {advice}"
    if is_too_coarse:
        yield "The images are too coarse, or overlap too little, to count as a survey of insulators."
    elif insulator_count is not None and insulator_count < _MIN_INSULATORS_PER_POLE * pole_count:
        yield f"Few insulators were found: {insulator_count} for {pole_count} poles. {advice}"
