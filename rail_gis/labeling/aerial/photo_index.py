"""A spatial index of an inventory's photos."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.detection.two_stage_detector import MAX_RESOLUTION_RATIO, Viewpoint
from rail_gis.errors import InputError
from rail_gis.inventory.photo_cameras import read_stored_photos
from rail_gis.vision.images import resize_image
from rail_gis.vision.video_frames import read_image_or_frame

_MAX_SCALE_RATIO = 1.8  # times the scale at the photo's centre
_SEARCH_RADIUS_M = 400


class PhotoIndex:
    """The adjusted photos that can still be read."""

    def __init__(self, inventory: Path, notes: list[str]) -> None:
        stored = [photo for photo in read_stored_photos(inventory) if photo.is_adjusted]
        self.photos = [photo for photo in stored if photo.path.is_file()]
        if missing := [photo for photo in stored if not photo.path.is_file()]:
            notes.append(
                f"{len(missing)} photos are no longer where they were processed, such as {missing[0].path}. "
                "Process the flight again from its current location."
            )
        self.notes, self.read_pixels = notes, lru_cache(8)(self._decode_photo)
        self.tree = KDTree(np.array([photo.camera.position[:2] for photo in self.photos]).reshape(-1, 2))

    def compute_metres_per_px(self, index: int) -> float:
        camera = self.photos[index].camera
        return Viewpoint(camera, camera.position[2] - self.photos[index].ground_m).compute_metres_per_px()

    def find_nearby(self, xy: Array) -> list[int]:
        return list(self.tree.query_ball_point(xy, _SEARCH_RADIUS_M))

    def find_covering(self, xy: Array, z: float, above_m: float) -> list[int]:
        """List the photos that resolve a point, finest scale first. A NaN `z` means ground level."""
        scales = {}
        for index in self.find_nearby(xy):
            photo = self.photos[index]
            point = np.append(xy, (photo.ground_m if np.isnan(z) else z) + above_m)
            scale = photo.camera.compute_metres_per_px(point)
            if photo.camera.is_in_frame(point) and scale < _MAX_SCALE_RATIO * self.compute_metres_per_px(
                index
            ):
                scales[index] = scale
        return sorted(scales, key=scales.__getitem__)

    def _decode_photo(self, index: int, metres_per_px: float) -> Array | None:
        photo = self.photos[index]
        scale_factor = min(self.compute_metres_per_px(index) / metres_per_px, MAX_RESOLUTION_RATIO)
        try:
            pixels = read_image_or_frame(photo.path, photo.frame_number, scale_factor)
        except InputError as error:
            self.notes.append(f"{photo.path}: {error}.")
            return None
        return resize_image(
            pixels, *np.round(np.multiply(photo.camera.lens.size_px, scale_factor)).astype(int)
        )
