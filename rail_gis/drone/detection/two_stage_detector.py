"""Two-stage detection in one photo: structures in the full image, then components around the supports."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.detection import track_distance
from rail_gis.drone.detection.options import Methods
from rail_gis.drone.detection.traction_groups import (
    cluster_traction_groups,
    is_inside_any_box,
    mask_outside_boxes,
)
from rail_gis.errors import InputError, ModelError
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.vision.aerial_classes import COMPONENT_CLASSES, LABELS, STRUCTURE_CLASSES, SUPPORT_CLASSES
from rail_gis.vision.detections import Detections, suppress_overlaps
from rail_gis.vision.ensemble import Ensemble
from rail_gis.vision.images import resize_image
from rail_gis.vision.model import Model, load_ensemble, load_model
from rail_gis.vision.tiling import detect_tiled

MAX_RESOLUTION_RATIO = 2.6
"""A model is not run on pixels that are more than this many times as large as its training pixels."""
_MARGIN_M = 1.3  # components extend this far beyond their support's box
_WEAK_SCORE_RATIO = 0.5  # of the component model's threshold
_MAST_HEIGHT_M = 10.0  # a shorter pole box may lack either end, against ballast or brush
_MAX_EXTENSION_M = 4.0
_MIN_RAY_SLOPE = np.sin(np.radians(25))
_COMPONENT_HEIGHT_M = 6.0
_CORNER_INDICES = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])  # of a box's four corners in xyxy


@dataclass(frozen=True)
class Viewpoint:
    """A camera and its height above the ground, which together give the scale at each pixel."""

    camera: Camera
    height_m: float

    def compute_metres_per_px(self, pixel: Array | None = None, above_m: float = 0) -> float:
        """Return the ground sample distance. Rays count as at least 25 degrees down, which keeps it finite.

        Args:
            pixel: The x and y in the photo; by default its centre.
            above_m: The height above the ground of the plane that is measured.
        """
        lens, axis = self.camera.lens, self.camera.rotation[:, 2]
        ray = axis if pixel is None else self.camera.pixel_to_ray(pixel)
        range_m = max(self.height_m - above_m, 0.4 * self.height_m) / max(-ray[2], _MIN_RAY_SLOPE)
        return float(range_m * (ray @ axis) / lens.focal_px[0])

    def compute_vertical_px(self, pixels: Array) -> Array:
        """Return the (N, 2) pixel shift of one metre upwards, at mid-mast height on (N, 2) `pixels`."""
        rays = self.camera.pixel_to_ray(pixels)
        drop_m = max(self.height_m - _MAST_HEIGHT_M / 2, 0.4 * self.height_m)
        points = self.camera.position + rays * drop_m / np.maximum(-rays[:, 2:], 0.1)
        return np.asarray(np.nan_to_num(self.camera.world_to_pixel(points + np.array([0, 0, 1])) - pixels))

    def is_in_foreground(self, pixels: Array) -> Array:
        """Return whether the rays of (N, 2) `pixels` are steeper than the centre's, or than 55 degrees."""
        steepness = min(-self.camera.rotation[2, 2], np.sin(np.radians(55)))
        return np.asarray(-self.camera.pixel_to_ray(pixels)[:, 2] >= steepness)


@dataclass(frozen=True)
class TwoStageDetector:
    """The three aerial models. Boxes are in the photo's pixels, and `class_id` indexes `LABELS`.

    Attributes:
        weak_score_limit: A component's box with a lower score is weak. It can support an object that a
            stronger box shows, and is otherwise discarded.
    """

    tracks: Model
    structures: Ensemble
    components: Ensemble
    methods: Methods
    weak_score_limit: float = 0.0

    @classmethod
    def load(cls, directory: Path | None, methods: Methods) -> TwoStageDetector:
        """Load the models from `directory`, or the bundled ones where it has none.

        Raises:
            ModelError: A model cannot be loaded, or has none of its stage's classes.
            InputError: `methods.votes` exceeds the number of predictions.
        """
        ensembles = []
        for name, classes in (("structures", STRUCTURE_CLASSES), ("components", COMPONENT_CLASSES)):
            ensemble = Ensemble(load_ensemble(name, directory), methods.flip, methods.votes)
            if not set(ensemble.models[0].card.classes) & set(classes):
                raise ModelError(
                    f"{ensemble.models[0].weights}: its card names none of {', '.join(classes)}."
                )
            if not 1 <= (methods.votes or 1) <= ensemble.prediction_count:
                raise InputError(
                    f"--votes {methods.votes}: `{name}` gives {ensemble.prediction_count} "
                    "predictions. Lower --votes, or add --flip."
                )
            ensembles.append(ensemble)
        return cls(load_model("tracks", directory), ensembles[0], ensembles[1], methods)

    def include_weak_components(self) -> TwoStageDetector:
        """Return a detector that also returns components below the threshold, for multi-view fusion."""
        models = [
            replace(
                model,
                card=model.card.model_copy(update={"threshold": _WEAK_SCORE_RATIO * model.card.threshold}),
            )
            for model in self.components.models
        ]
        return replace(
            self,
            components=replace(self.components, models=models),
            weak_score_limit=self.components.models[0].card.threshold,
        )

    @property
    def model_keys(self) -> dict[str, str]:
        """The hash of each model's weights, by model name."""
        models = [self.tracks, *self.structures.models, *self.components.models]
        return {model.weights.stem: model.key for model in models}

    @property
    def metres_per_px(self) -> tuple[float, float]:
        """The resolutions that the structure and the component models were trained at."""
        return self.structures.models[0].card.metres_per_px, self.components.models[0].card.metres_per_px

    def compute_decode_scale(self, viewpoint: Viewpoint) -> float:
        """Return the minimum fraction of its full size at which the photo must be decoded."""
        # Pixels that are 10 % too coarse cost no accuracy, and often allow a faster JPEG scale.
        return 0.9 * viewpoint.compute_metres_per_px() / self.metres_per_px[1]

    def detect_objects(self, pixels: Array, viewpoint: Viewpoint) -> tuple[Detections, Array]:
        """Return the boxes, and their distances in `UNIT_M` from the segmented track.

        Args:
            pixels: The full photo as (height, width, 3) BGR, at any scale.
            viewpoint: Its camera and flying height.
        """
        size = viewpoint.camera.lens.size_px
        frame, scale = np.array([0, 0, *size]), viewpoint.compute_metres_per_px()
        overview = _crop_and_resize(pixels, size, frame, scale / self.structures.models[0].card.metres_per_px)
        structures = detect_in_region(self.structures, overview, frame)
        if self.methods.regions:
            supports = structures[structures.class_id < len(SUPPORT_CLASSES)]
            by_region = [
                self._detect_components(pixels, viewpoint, extend_pole_boxes(supports[rows], viewpoint))
                for rows in cluster_traction_groups(supports.xyxy)
            ]
        else:
            region_pixels = _crop_and_resize(
                pixels, size, frame, scale / self.components.models[0].card.metres_per_px
            )
            by_region = [detect_in_region(self.components, region_pixels, frame)]
        components = suppress_overlaps(
            Detections.concatenate_all([structures[:0], *by_region]), 0.4, within_class=True
        )
        if self.methods.foreground_only:
            components = components[viewpoint.is_in_foreground(components.centre)]
        detections = Detections.concatenate_all([structures, components])
        track = self.tracks.segment_image(
            _crop_and_resize(overview, size, frame, scale / self.tracks.card.metres_per_px)
        )
        return detections, track_distance.compute_track_distances(
            track > self.tracks.card.threshold, detections.xyxy, size, scale
        )

    def _detect_components(self, pixels: Array, viewpoint: Viewpoint, supports: Array) -> Detections:
        size = viewpoint.camera.lens.size_px
        upper = np.array([supports[:, [0, 2]].mean(), supports[:, [1, 1, 3]].mean()])
        scale = viewpoint.compute_metres_per_px(upper, _COMPONENT_HEIGHT_M)
        scale_factor = scale / self.components.models[0].card.metres_per_px
        boxes = supports + _MARGIN_M / scale * np.array([-1, -1, 1, 1])
        region = np.clip(np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]), 0, size * 2)
        if scale_factor > MAX_RESOLUTION_RATIO or (
            self.methods.foreground_only and not viewpoint.is_in_foreground(region[_CORNER_INDICES]).any()
        ):
            return Detections.create_empty(len(LABELS))
        # Round to pixels of the decoded image, so that the boxes map back exactly.
        step = np.tile(np.divide(size, pixels.shape[1::-1]), 2)
        region = np.round(region / step) * step
        region_pixels = _crop_and_resize(pixels, size, region, scale_factor)
        if self.methods.masking:
            region_pixels = mask_outside_boxes(region_pixels, (boxes - np.tile(region[:2], 2)) * scale_factor)
        return detect_in_region(self.components, region_pixels, region)

    def is_near_track(self, detections: Detections, distance: Array, viewpoint: Viewpoint) -> Array:
        """Return whether each box, or the support of a component, passes the threshold for its `distance`."""
        if not self.methods.track_threshold:
            return np.ones(len(detections), bool)
        card = self.structures.models[0].card
        passes = detections.score >= track_distance.compute_score_threshold(
            distance, card.threshold, card.track_limits
        )
        is_component = detections.class_id >= len(STRUCTURE_CLASSES)
        supports = extend_pole_boxes(
            detections[passes & (detections.class_id < len(SUPPORT_CLASSES))], viewpoint
        )
        is_on_support = is_inside_any_box(
            detections.centre,
            supports + 2 * _MARGIN_M / viewpoint.compute_metres_per_px() * np.array([-1, -1, 1, 1]),
        )
        return np.asarray(passes | (is_component & is_on_support))


def extend_pole_boxes(supports: Detections, viewpoint: Viewpoint) -> Array:
    """Return the xyxy of `supports`, with each pole that is shorter than a mast extended at both ends."""
    vertical_px = np.abs(viewpoint.compute_vertical_px(supports.centre))
    length_m = (supports.size * vertical_px).sum(axis=1) / np.maximum((vertical_px**2).sum(axis=1), 1e-9)
    extension_m = np.clip(_MAST_HEIGHT_M - length_m, 0, _MAX_EXTENSION_M)
    extension_px = vertical_px * (extension_m * (supports.class_id == LABELS.index("pole")))[:, None]
    return np.asarray(supports.xyxy + np.hstack([-extension_px, extension_px]))


def detect_in_region(ensemble: Ensemble, pixels: Array, region: Array) -> Detections:
    """Run `ensemble` on `pixels`, the xyxy `region` of a photo. Return boxes in the photo's pixels."""
    card = ensemble.models[0].card
    detections = detect_tiled(ensemble, pixels, card.tile_px, card.overlap_px).remap_classes(
        card.outputs, LABELS
    )
    return detections.transform_boxes((region[2:] - region[:2]) / pixels.shape[1::-1], region[:2])


def _crop_and_resize(pixels: Array, size: tuple[int, int], region: Array, scale_factor: float) -> Array:
    left, top, right, bottom = np.round(region * np.tile(np.divide(pixels.shape[1::-1], size), 2)).astype(int)
    width, height = np.maximum(
        np.round((region[2:] - region[:2]) * min(scale_factor, MAX_RESOLUTION_RATIO)), 1
    ).astype(int)
    return resize_image(pixels[top:bottom, left:right], width, height)


def is_image_usable(pixels: Array) -> bool:
    """Return whether a reduced BGR photo is bright and sharp enough to show that an object is absent."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    return bool(np.percentile(grey[::4, ::4], 90) > 30 and cv2.Laplacian(grey, cv2.CV_16S).std() > 2.5)
