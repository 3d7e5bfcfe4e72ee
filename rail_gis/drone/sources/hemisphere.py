"""The signs of coordinates whose EXIF lacks `GPSLatitudeRef` or `GPSLongitudeRef`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from pyproj import Geod

from rail_gis.errors import InputError
from rail_gis.geo.crs import to_lonlat
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.photogrammetry.exif import PhotoTags
from rail_gis.geo.photogrammetry.exif_pose import find_missing_hemisphere_tags, read_position

_HEMISPHERES = {"GPSLongitudeRef": "EW", "GPSLatitudeRef": "NS"}
_MAX_DISTANCE_M = 2000


def complete_hemisphere_tags(
    tags_by_name: Mapping[str, PhotoTags], routes: Sequence[Route]
) -> dict[str, PhotoTags]:
    """Fill in missing hemisphere tags from the flight's other photos, or else from a loaded route.

    Args:
        tags_by_name: Each photo's tags, by its name.
        routes: The inventory's routes.

    Raises:
        InputError: Not exactly one choice of hemispheres lies near another photo or a route.
    """
    located = {name: tags for name, tags in tags_by_name.items() if read_position(tags)}
    incomplete = [name for name, tags in located.items() if find_missing_hemisphere_tags(tags)]
    if not incomplete:
        return dict(tags_by_name)
    complete = [tags for tags in located.values() if not find_missing_hemisphere_tags(tags)]
    choices = [dict(zip(_HEMISPHERES, letters, strict=True)) for letters in product(*_HEMISPHERES.values())]
    # A flight lies in one hemisphere, so a sample of its photos decides for all.
    for name in incomplete[:: 1 + len(incomplete) // 8]:
        candidates = {read_position(_fill_tags(tags_by_name[name], choice)): choice for choice in choices}
        plausible = [
            choice
            for position, choice in candidates.items()
            if position and _is_near_known_position(position.lon, position.lat, complete, routes)
        ]
        if len(plausible) == 1:
            return {name: _fill_tags(tags, plausible[0]) for name, tags in tags_by_name.items()}
    missing = " and ".join(find_missing_hemisphere_tags(tags_by_name[incomplete[0]]))
    raise InputError(
        f"{incomplete[0]}: its EXIF lacks {missing}, so the hemisphere is unknown. Load the line's route "
        "into the inventory first, or give the positions with --poses."
    )


def _fill_tags(tags: PhotoTags, choice: Mapping[str, str]) -> PhotoTags:
    return replace(tags, text=tags.text | {name: choice[name] for name in find_missing_hemisphere_tags(tags)})


def _is_near_known_position(
    lon: float, lat: float, photos: Sequence[PhotoTags], routes: Sequence[Route]
) -> bool:
    photo_lonlat = [(position.lon, position.lat) for position in map(read_position, photos) if position]
    lines = [
        to_lonlat(
            route.crs, route.centreline.measure_to_point(np.arange(0, route.length_m, _MAX_DISTANCE_M / 4))
        )
        for route in routes
    ]
    points = np.concatenate([np.reshape(photo_lonlat, (-1, 2)), *lines])
    origins = np.broadcast_to([lon, lat], points.shape)
    distances_m = Geod(ellps="WGS84").inv(origins[:, 0], origins[:, 1], points[:, 0], points[:, 1])[2]
    return bool((distances_m < _MAX_DISTANCE_M).any())
