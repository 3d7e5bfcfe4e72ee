"""Training images for the three models that see drone photos."""

from dataclasses import replace
from functools import cache
from typing import ClassVar

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.aerial.brush import render_brush
from rail_gis.simulation.aerial.camera import SimulatedCamera
from rail_gis.simulation.aerial.primitives import UP, SceneObject
from rail_gis.simulation.aerial.renderer import (
    compute_visible_fractions,
    project_boxes,
    render_overlay,
    render_scene,
    render_track_mask,
)
from rail_gis.simulation.aerial.scene import Scene
from rail_gis.simulation.aerial.terrain import SEASONS, Landscape
from rail_gis.simulation.alignment import Alignment
from rail_gis.simulation.textures import choose_item
from rail_gis.training.data.augmentation import (
    augment_photometry,
    crop_randomly,
    crop_sample,
    draw_log_uniform,
    imitate_video,
    overlay_texture,
    paste_sample,
    scale_sample,
    shift_hue,
    simulate_upscaling,
    transpose_sample,
)
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.synthetic.base import RenderPool, SampleSource
from rail_gis.vision.aerial_classes import CLASSES, COMPONENT_CLASSES, KEYPOINT_CLASSES, STRUCTURE_CLASSES
from rail_gis.vision.images import resize_image

HELD_OUT_BACKGROUNDS = slice(None, None, 5)
_SCENE_M = 130
_CAMERAS_PER_SCENE = 14
_BRUSH_TEXTURE_COUNT = 12


class _AerialSource(SampleSource):
    size_px: ClassVar[int]
    aim_m: ClassVar[float]  # standard deviation of the camera's aim point around its target
    min_visible: ClassVar[float]
    min_size_px: ClassVar[float]
    real_fraction: ClassVar[float]
    decoy_fraction: ClassVar[float] = 0.12
    cab_fraction: ClassVar[float] = 0.0  # fraction of cameras on a vehicle or a platform
    overlay_fraction: ClassVar[float] = 0.0  # fraction of renders with a photo as their background

    def load_inputs(self) -> None:
        self.renders = RenderPool(self._render_training_samples, uses=12)
        photos = [sample.pixels for sample in self.load_public_set("backgrounds")]
        self.held_out_backgrounds = photos[HELD_OUT_BACKGROUNDS]
        del photos[HELD_OUT_BACKGROUNDS]
        self.backgrounds = photos + [sample.pixels for sample in self.load_public_set("drone-negatives")]
        self.track_photos = self.load_public_set("track-low-drone")
        self.textures = [sample.pixels for sample in self.load_public_set("textures")]

    def sample_training(self, rng: Generator) -> Sample:
        if self.backgrounds and rng.random() < self.real_fraction:
            sample = self.sample_real_image(rng)
            return augment_photometry(rng, imitate_video(rng, sample) if rng.random() < 0.25 else sample)
        sample = self.renders.sample_render(rng)
        scale = rng.uniform(0.87, 1.2)
        max_shift_px = max(0, len(sample.pixels) - self.size_px / scale) / 2
        centre = len(sample.pixels) / 2 + rng.uniform(-max_shift_px, max_shift_px, 2)
        sample = self.crop_window(rng, sample, centre, scale)
        if self.backgrounds and rng.random() < 0.5:
            sample = overlay_texture(rng, sample, choose_item(rng, self.backgrounds))
        if rng.random() < 0.4:
            return augment_photometry(rng, imitate_video(rng, sample))
        return augment_photometry(
            rng, simulate_upscaling(rng, sample) if rng.random() < self.cab_fraction / 2 else sample
        )

    def sample_held_out(self, rng: Generator) -> Sample:
        scene, alignment = self._build_scene(
            rng, self._sample_landscape(rng, self.held_out_backgrounds), False
        )
        sample = self._render_sample(scene, self._sample_cameras(rng, scene, alignment, 1)[0])
        return self.crop_window(rng, sample, np.full(2, len(sample.pixels) / 2), 1)

    def crop_window(self, rng: Generator, sample: Sample, centre: Array, scale: float) -> Sample:
        # Images from cabs often come squeezed into a square.
        squeeze = rng.uniform(1, 1.5) if rng.random() < self.cab_fraction / 2 else 1
        mirrored = (scale * choose_item(rng, [-1, 1]), scale * squeeze)
        return crop_sample(sample, (self.size_px,) * 2, centre, mirrored, min_visible=self.min_visible)

    def sample_real_image(self, rng: Generator) -> Sample:
        """Return real ground without a railway."""
        square = crop_randomly(
            rng, choose_item(rng, self.backgrounds), self.size_px, draw_log_uniform(rng, 0.4, 1.7)
        )
        pixels = np.ascontiguousarray(np.rot90(square, int(rng.integers(4))))
        return Sample(pixels, mask=np.zeros(pixels.shape[:2], np.uint8))

    def sample_backdrop(self, rng: Generator, size_px: int, scale_factor: float = 1) -> Array:
        """Return a square of ground, track, texture or brush, enlarged by `scale_factor`."""
        track_photos = [sample.pixels for sample in self.track_photos]
        groups = [self.backgrounds, self.backgrounds, track_photos, track_photos, self.textures]
        photos = choose_item(rng, [*filter(None, groups), _get_brush_textures()])
        return crop_randomly(
            rng, choose_item(rng, photos), size_px, scale_factor * draw_log_uniform(rng, 0.25, 1.1)
        )

    def paste_object(self, rng: Generator, photo: Sample, length_px: float) -> Sample:
        """Paste `photo` onto a backdrop, with one of its boxes scaled to `length_px` and near the centre."""
        corners = choose_item(rng, list(photo.xyxy[photo.class_id != IGNORED])).reshape(2, 2)
        scale = length_px / np.ptp(corners, axis=0).max() * rng.uniform(0.9, 1.1, 2)
        max_shift_px = max(self.size_px - length_px, 8) / 2
        anchor = corners.mean(axis=0) * scale + rng.uniform(-max_shift_px, max_shift_px, 2)
        backdrop = self.sample_backdrop(rng, self.size_px)
        return paste_sample(rng, scale_sample(photo, scale), backdrop, anchor, rng.normal(0, 2))

    def _render_training_samples(self, rng: Generator) -> list[Sample]:
        land = self._sample_landscape(rng, self.backgrounds)
        if (chance := rng.random()) < 0.3:
            brush = choose_item(rng, _get_brush_textures())
            land = replace(land, cover=brush, cover_m_per_px=rng.uniform(0.014, 0.035), leaves=None)
        elif chance < 0.6:  # as sharp as the objects in front of it
            land = replace(land, cover_m_per_px=self.metres_per_px * rng.uniform(0.6, 1.5))
        scene, alignment = self._build_scene(rng, land, is_diverse=rng.random() < 0.7)
        samples = []
        for camera in self._sample_cameras(rng, scene, alignment, _CAMERAS_PER_SCENE):
            is_overlay = rng.random() < self.overlay_fraction
            backdrop = self.sample_backdrop(rng, camera.size_px[0], scale_factor=2) if is_overlay else None
            samples.append(self._render_sample(scene, camera, backdrop))
        return samples

    def _sample_landscape(self, rng: Generator, backgrounds: list[Array]) -> Landscape:
        seasons = [season for season in (*SEASONS, "summer") if season != self.without_season]
        return Landscape.sample_random(rng, backgrounds if rng.random() < 0.85 else (), seasons)

    def _build_scene(self, rng: Generator, land: Landscape, is_diverse: bool) -> tuple[Scene, Alignment]:
        alignment = Alignment(int(rng.integers(2**31, 2**32)), _SCENE_M)
        scene = Scene(rng, alignment, _SCENE_M, land, busy=True, is_diverse=is_diverse)
        if self.landmarks:
            scene.objects += [
                end for item in scene.objects if item.label == "pole" for end in _build_pole_landmarks(item)
            ]
        return scene, alignment

    def _sample_cameras(
        self, rng: Generator, scene: Scene, alignment: Alignment, count: int
    ) -> list[SimulatedCamera]:
        samplers = [
            self._sample_cab_camera if rng.random() < self.cab_fraction else self._sample_drone_camera
            for _ in range(count)
        ]
        return [sampler(rng, scene, alignment) for sampler in samplers]

    def _sample_cab_camera(self, rng: Generator, scene: Scene, alignment: Alignment) -> SimulatedCamera:
        """Return a camera near the rails that faces a pole, as in a crop of a cab view."""
        foot = choose_item(rng, [item for item in scene.objects if item.label == "pole"]).point
        axis = choose_item(rng, scene.track_axes[:2])
        range_m = np.exp(rng.uniform(np.log(16), np.log(110)))
        candidates = axis[np.argsort(np.abs(np.linalg.norm(axis - foot, axis=1) - range_m))[:4]]
        position = choose_item(rng, list(candidates)) + rng.normal(0, choose_item(rng, [0.3, 2]), 3) * (
            1,
            1,
            0,
        )
        position[2] = rng.uniform(1.5, 4)
        east, north, up = foot + UP * 4.5 + rng.normal(0, 0.06 * range_m, 3) * (1, 1, 0.4) - position
        side_px = 2 * round(self.size_px * 1.25)
        m_per_px = self.metres_per_px / 2 * np.exp(rng.uniform(-0.3, 0.5)) * (range_m / 30) ** 0.45
        return SimulatedCamera(
            position,
            np.degrees(np.arctan2(east, north)),
            np.degrees(np.arctan2(up, np.hypot(east, north))),
            rng.normal(0, 2),
            range_m / m_per_px,
            (side_px / 2,) * 2,
            (side_px,) * 2,
        )

    def _sample_drone_camera(self, rng: Generator, scene: Scene, alignment: Alignment) -> SimulatedCamera:
        objects = [item for item in scene.objects if item.label in self.classes + self.landmarks]
        target = choose_item(rng, objects or scene.objects).outline.mean(axis=0)
        if (chance := rng.random()) < 0.08:
            target = alignment.to_local(rng.uniform(0, _SCENE_M), rng.normal(0, 8), rng.uniform(0, 4))
        elif chance < self.decoy_fraction:  # any part of anything, or its shadow
            target = choose_item(rng, list(choose_item(rng, scene.objects).outline))
            target = target - (rng.random() < 0.4) * target[2] * scene.landscape.sun / scene.landscape.sun[2]
        target = target + rng.normal(0, self.aim_m, 3) * (1, 1, 0.3)
        pitch = choose_item(
            rng,
            [
                *rng.uniform(-68, -24, 7),
                rng.uniform(-90, -65),
                rng.uniform(-24, 10),
            ],
        )
        yaw = (
            np.degrees(alignment.compute_heading(0))
            + choose_item(rng, [0, 180])
            + rng.normal(0, choose_item(rng, [14, 25, 120]))
        )
        side_px = 2 * round(self.size_px * 1.25)
        range_m = rng.uniform(30, 90) if pitch < -20 else rng.uniform(18, 45)
        m_per_px = self.metres_per_px / 2 * np.exp(rng.uniform(-0.42, 0.45))
        camera = SimulatedCamera(
            UP,
            yaw,
            pitch,
            rng.normal(0, 9 if pitch < -20 else 2),
            range_m / m_per_px,
            (side_px / 2,) * 2,
            (side_px,) * 2,
        )
        if pitch < -65:  # from above, a pole can lean any way in the frame
            camera = replace(camera, roll_deg=rng.uniform(-180, 180))
        position = target - camera.axes[2] * range_m
        if position[2] < 2.5:
            position[2] = 2.5
            camera = replace(camera, pitch_deg=np.degrees(np.arcsin((target[2] - 2.5) / range_m)))
        return replace(camera, position=position)

    def _render_sample(self, scene: Scene, camera: SimulatedCamera, backdrop: Array | None = None) -> Sample:
        """Render at twice the size, so that thin members fade as they do in a reduced photo."""
        side_px, labels = camera.size_px[0] // 2, self.classes + self.landmarks
        projected = [(item, box / 2) for item, box in project_boxes(scene, camera) if item.label in labels]
        if backdrop is not None:  # an overlay has no track
            projected = [(item, box) for item, box in projected if item.label != "switch"]
        xyxy = np.array([box for _, box in projected]).reshape(-1, 4)
        classes = np.array([labels.index(item.label) for item, _ in projected], int)
        classes[(xyxy[:, 2:] - xyxy[:, :2]).max(axis=1) < self.min_size_px] = IGNORED
        if projected:  # a label on an occluded object would train on the occluder
            classes[compute_visible_fractions(scene, camera, [item for item, _ in projected]) < 0.4] = IGNORED
        mask = (
            resize_image(render_track_mask(scene, camera), side_px, side_px)
            if self.classes == ["track"]
            else None
        )
        pixels = render_scene(scene, camera) if backdrop is None else render_overlay(scene, camera, backdrop)
        return Sample(resize_image(pixels, side_px, side_px), xyxy, classes, mask)


@cache
def _get_brush_textures() -> list[Array]:
    return [render_brush(np.random.default_rng(seed)) for seed in range(_BRUSH_TEXTURE_COUNT)]


def _measure_vertical_lines(sample: Sample) -> float:
    grey = cv2.cvtColor(sample.pixels, cv2.COLOR_BGR2GRAY)
    return float(np.abs(cv2.blur(cv2.Sobel(grey, cv2.CV_32F, 2, 0, ksize=5), (1, 31))).max())


def _build_pole_landmarks(pole: SceneObject) -> list[SceneObject]:
    """Return the pole's foot and top, as objects of a fixed size."""
    top = pole.point + UP * pole.outline[:, 2].max()
    offsets = 0.2 * np.vstack([np.eye(3), -np.eye(3)])
    return [
        SceneObject(label, point, pole, point + offsets)
        for label, point in zip(KEYPOINT_CLASSES, (pole.point, top), strict=True)
    ]


class TrackSource(_AerialSource):
    classes: ClassVar[list[str]] = ["track"]
    metres_per_px = 0.12
    size_px, aim_m, min_visible, min_size_px, real_fraction = 160, 5, 0, 0, 0.3

    def sample_real_image(self, rng: Generator) -> Sample:
        ground = super().sample_real_image(rng)
        if not self.track_photos or rng.random() < 0.7:
            return ground
        photo = scale_sample(choose_item(rng, self.track_photos), draw_log_uniform(rng, 0.08, 0.25))
        anchor = np.array(photo.pixels.shape[1::-1]) / 2 + rng.normal(0, 20, 2)
        return paste_sample(rng, photo, ground.pixels, anchor, rng.normal(0, choose_item(rng, [10, 90])))


class StructureSource(_AerialSource):
    classes = STRUCTURE_CLASSES
    metres_per_px = 0.06
    size_px, aim_m, min_visible, min_size_px, real_fraction = 256, 2, 0.6, 16, 0.25
    decoy_fraction, cab_fraction, overlay_fraction = 0.18, 0.35, 0.25

    def load_inputs(self) -> None:
        super().load_inputs()
        class_maps = {"poles-norway": {0: 0}, "poles-ttpla": {0: 0}, "catenary-drone-closeups": {0: 0, 1: 1}}
        sets = (self.load_public_set(name, class_map) for name, class_map in class_maps.items())
        self.mast_sets = [
            masts for photos in sets if (masts := [photo for photo in photos if len(photo.xyxy)])
        ]

    def sample_real_image(self, rng: Generator) -> Sample:
        if self.mast_sets and rng.random() < 0.2:
            photo = choose_item(rng, choose_item(rng, self.mast_sets))
            return self.paste_object(rng, photo, draw_log_uniform(rng, 45, 200))
        if rng.random() < 0.25:
            return Sample(self.sample_backdrop(rng, self.size_px))
        # Most real ground is featureless. Vertical lines make harder negatives.
        return max(
            (_AerialSource.sample_real_image(self, rng) for _ in range(3)), key=_measure_vertical_lines
        )


class AllClassSource(_AerialSource):
    """For the one-stage method that the two stages are compared with."""

    classes = CLASSES
    metres_per_px = 0.045
    size_px, aim_m, min_visible, min_size_px, real_fraction = 256, 2, 0.6, 4, 0.1


class ComponentSource(_AerialSource):
    classes, landmarks = COMPONENT_CLASSES, KEYPOINT_CLASSES
    metres_per_px = 0.016
    size_px, aim_m, min_visible, min_size_px, real_fraction = 160, 0.45, 0.6, 7, 0.28
    decoy_fraction, overlay_fraction = 0.3, 0.3

    def load_inputs(self) -> None:
        super().load_inputs()
        self.close_ups = [photo for photo in self.load_public_set("insulators", {0: 0}) if len(photo.xyxy)]
        # The masts' boxes are ignored, since their ends have no labels.
        self.catenary_photos = self.load_public_set("catenary-drone-closeups", {0: IGNORED, 2: 0})

    def sample_real_image(self, rng: Generator) -> Sample:
        """Return a real insulator, from catenary scale to a close-up, on real ground; or the ground alone."""
        chance = rng.random()
        if self.catenary_photos and chance < 0.1:
            sample = self.paste_object(
                rng, choose_item(rng, self.catenary_photos), draw_log_uniform(rng, 18, 60)
            )
        elif self.close_ups and chance < 0.8:
            photo = choose_item(rng, self.close_ups)
            photo = transpose_sample(photo) if rng.random() < 0.4 else photo
            sample = self.paste_object(rng, photo, draw_log_uniform(rng, 24, 165))
        else:
            sample = Sample(self.sample_backdrop(rng, self.size_px))
        return shift_hue(rng, sample) if rng.random() < 0.2 else sample
