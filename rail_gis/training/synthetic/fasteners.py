"""Training images for the `fasteners` model."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import choose_item, generate_noise, to_uint8
from rail_gis.simulation.vehicle.fastener_renderer import (
    CENTRE_MM,
    CLUTTER,
    CONDITIONS,
    WORN_E_CLIP,
    paint_fastener,
)
from rail_gis.simulation.vehicle.trackbed_renderer import (
    BURIED,
    RAIL_HEIGHT_MM,
    RAIL_MM,
    Trackbed,
    render_trackbed,
    scatter_stones,
)
from rail_gis.training.data.augmentation import (
    add_haze,
    augment_photometry,
    compress_jpeg,
    crop_sample,
    draw_log_uniform,
    overlay_texture,
    shift_hue,
    transpose_sample,
)
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.synthetic.base import RenderPool, SampleSource
from rail_gis.training.synthetic.inpainting import inpaint_clip, inpaint_fastener

_MM_PER_PX = 3.5
_TILE, _TILES = (128, 64), 4  # a tile holds the two fasteners of one rail on one sleeper
_SEAT = (192, 160)
_MIN_FASTENER_PX = (24, 38)  # less of a fastener than this does not show a fault
_REAL_MM_PER_PX = np.array([5.0, 3.1])  # from the gauge and the sleeper spacing in the frames
_HANDHELD_MM_PER_PX, _SIDE_VIEW_MM_PER_PX = 3.0, 1.4
_CAMERA_HEIGHT_MM = 2000
_MISSING_CLIP = CONDITIONS.index("missing_clip")


class FastenerSource(SampleSource):
    """Most of a frame is ballast, so a training image is a stack of narrow tiles from different tracks."""

    classes = CONDITIONS
    metres_per_px = _MM_PER_PX / 1000

    def load_inputs(self) -> None:
        self.renders = RenderPool(lambda rng: [render_seat(rng)], uses=7)
        self.real = self.load_public_set("fasteners-topdown", {0: 0})
        self.handheld = self.load_public_set("fasteners-missing-clips", {0: 0, 1: _MISSING_CLIP, 2: IGNORED})
        side_views = self.load_public_set("joints-side-view", {2: 0, 3: _MISSING_CLIP})
        self.side_views = [photo for photo in side_views if len(photo.xyxy)]
        self.textures = [photo.pixels for photo in self.load_public_set("textures")]

    def sample_training(self, rng: Generator) -> Sample:
        tiles = []
        for row_count in choose_item(rng, [[1] * _TILES, [1] * _TILES, [2, 1, 1], [1, 1, 2], [2, 2]]):
            tile = self._sample_tile(rng, row_count)
            if row_count == 2 and rng.random() < 0.3:  # a photo with the rails across it
                tile = transpose_sample(tile)
            tile = replace(tile, pixels=_degrade_image(rng, tile.pixels))
            tiles.append(augment_photometry(rng, add_haze(rng, tile) if rng.random() < 0.25 else tile))
        return stack_tiles(tiles)

    def _sample_tile(self, rng: Generator, row_count: int) -> Sample:
        chance = rng.random()
        if chance < 0.14 and self.real:
            return self._sample_real_tile(rng, row_count)
        if 0.14 <= chance < 0.32 and self.handheld:
            return _cut_photo_tile(rng, choose_item(rng, self.handheld), _HANDHELD_MM_PER_PX, row_count)
        if 0.32 <= chance < 0.35 and self.side_views:
            return _cut_photo_tile(rng, choose_item(rng, self.side_views), _SIDE_VIEW_MM_PER_PX, row_count)
        rendered = crop_seat_tile(rng, self.renders.sample_render(rng), row_count)
        if self.textures and rng.random() < 0.25:
            rendered = overlay_texture(rng, rendered, choose_item(rng, self.textures))
        if rng.random() < 0.3:  # a render's edges are sharper than any lens draws them
            rendered = replace(
                rendered, pixels=cv2.GaussianBlur(rendered.pixels, (0, 0), rng.uniform(0.5, 1))
            )
        return rendered

    def sample_held_out(self, rng: Generator) -> Sample:
        bed = Trackbed.sample_random(rng)
        choices = [*["normal"] * 6, *bed.fastening.faults * 2, BURIED]
        size = (160, 352)
        corner_mm = (RAIL_MM + rng.normal(0, 30) - size[0] * _MM_PER_PX / 2, rng.uniform(1e4, 1e6))
        seed = int(rng.integers(2**31))
        frame = render_trackbed(bed, seed, lambda *_: choose_item(rng, choices), corner_mm, size, _MM_PER_PX)
        return crop_sample(Sample(*frame), size, np.array(size) / 2, min_visible=0.8)

    def _sample_real_tile(self, rng: Generator, row_count: int) -> Sample:
        frame = choose_item(rng, self.real)
        centre = choose_item(rng, list(frame.xyxy)).reshape(2, 2).mean(axis=0)
        centre += rng.normal(0, (14, 7 if row_count == 1 else 30))
        if rng.random() < 0.15:
            centre = rng.uniform(40, 600, 2)
        x, y = _REAL_MM_PER_PX / _MM_PER_PX * _sample_scale(rng)
        # `detect` knows no scale, and leaves the pixels as oblong as they were stored.
        x *= rng.uniform(0.68, 1) if rng.random() < 0.5 else 1
        y *= rng.uniform(1, 1.15)
        size = (_TILE[0], row_count * _TILE[1])
        return _replace_fasteners(
            rng, crop_sample(frame, size, centre, (x, y), rotation_deg=rng.normal(0, 1), min_visible=0.25)
        )


def _cut_photo_tile(rng: Generator, photo: Sample, mm_per_px: float, row_count: int) -> Sample:
    """Cut a tile from a hand-held photo: usually at a fastener, and at a missing clip twice as often."""
    centre = rng.uniform(0, photo.pixels.shape[1::-1])
    scale = mm_per_px / _MM_PER_PX * draw_log_uniform(rng, 0.72, 1.35)
    rows = [*np.flatnonzero(photo.class_id != IGNORED), *np.flatnonzero(photo.class_id == _MISSING_CLIP)]
    if rows and rng.random() < 0.75:
        centre = photo.xyxy[choose_item(rng, rows)].reshape(2, 2).mean(axis=0)
        centre += rng.normal(0, (24, 7 if row_count == 1 else 26)) / scale
    x, y = scale * rng.uniform(0.88, 1.12, 2) * rng.choice([-1, 1], 2)
    window = crop_sample(
        photo,
        (_TILE[0], row_count * _TILE[1]),
        centre,
        (x, y),
        rotation_deg=rng.normal(0, 4),
        min_visible=0.8,
    )
    return shift_hue(rng, window) if rng.random() < 0.2 else window


def render_seat(rng: Generator) -> Sample:
    """Render one rail on one sleeper, with more variety and more hard cases than a simulated run has."""
    bed = _vary_trackbed(rng, Trackbed.sample_random(rng))
    slant = (
        rng.uniform(-0.7, 0.7, 2) * (1, 0.6) * rng.random()
        if rng.random() < (0.6 if bed.fastening.system == WORN_E_CLIP else 0.25)
        else None
    )
    sleeper = int(rng.integers(10, 1000))
    centre_mm = np.array([RAIL_MM, sleeper * bed.spacing_mm])
    # The rail's head leans over the fastener on its far side, and hides its smaller parts first.
    leaning_mm = np.zeros(4) if slant is None else RAIL_HEIGHT_MM * slant[0] * np.array([0, 0, -1, 1])
    choices = [*["normal"] * 9, *bed.fastening.faults * 2, bed.fastening.faults[-1], BURIED]
    choices += ["missing_clip"] * 2 * (bed.fastening.system == WORN_E_CLIP)
    conditions = [choose_item(rng, choices) for _ in leaning_mm]
    conditions = [
        "normal" if lean_mm > 25 and condition in CONDITIONS[2:] else condition
        for condition, lean_mm in zip(conditions, leaning_mm, strict=True)
    ]
    pixels, boxes, classes = render_trackbed(
        bed,
        int(rng.integers(2**31)),
        lambda _, seat: conditions[seat],
        centre_mm + np.multiply(_SEAT, (-_MM_PER_PX / 2, _MM_PER_PX / 2)),
        _SEAT,
        _MM_PER_PX,
        None
        if slant is None
        else (*(centre_mm - slant * (_CAMERA_HEIGHT_MM, -_CAMERA_HEIGHT_MM)), _CAMERA_HEIGHT_MM),
    )
    if bed.fastening.system == CLUTTER:
        return Sample(pixels)
    # Stones on a normal fastener must not make it faulty.
    for box in boxes[(classes == 0) & (rng.random(len(classes)) < 0.12 * (bed.bearer != "slab"))]:
        grey = replace(bed, ballast_colour=(float(np.mean(bed.ballast_colour)),) * 3)
        scatter_stones(rng, pixels, grey if bed.grey else bed, box, int(rng.integers(1, 5)), _MM_PER_PX)
    classes[leaning_mm[2 + (boxes[:, 0] > _SEAT[0] / 2)] > 80] = IGNORED
    return Sample(pixels, boxes, classes)


def _vary_trackbed(rng: Generator, bed: Trackbed) -> Trackbed:
    style, chance = bed.fastening, rng.random(5)
    if chance[0] < 0.12:  # an insulation block that hardly stands out
        style = replace(style, block=tuple(np.multiply(bed.bearer_colour, rng.uniform(0.75, 1.1))))
    if chance[1] < 0.16:  # all under one coat of brake dust
        style = replace(style, clip=tuple(np.multiply(style.block, rng.uniform(0.8, 1.2))))
    if chance[2] < 0.25:
        style = replace(style, size_factors=tuple(rng.uniform((0.9, 0.85), (1.25, 1.15))))
    if chance[3] < 0.04:
        style = replace(style, system=CLUTTER)
    elif chance[3] < 0.27:
        return _rust_trackbed(rng, bed)
    return replace(bed, fastening=replace(style, detaches_entirely=chance[4] < 0.2))


def _rust_trackbed(rng: Generator, bed: Trackbed) -> Trackbed:
    """Return `bed` with worn e-clips in daylight, nearly as light as their sleepers."""
    rust = (
        np.array([0.8, 0.92, 1.06]) ** rng.uniform(0.2, 2)
        * np.mean(bed.bearer_colour)
        * rng.uniform(0.4, 0.95)
    )
    style = replace(
        bed.fastening,
        system=WORN_E_CLIP,
        base_plate=rng.random() < 0.08,
        steel=tuple(rust),
        clip=tuple(rust * rng.uniform(0.7, 1.35)),
        shadow=rng.uniform(0.2, 0.8),
        gloss=rng.uniform(0, 35),
        size_factors=tuple(rng.uniform((0.85, 0.72), (1.2, 1.05))),
    )
    return replace(bed, fastening=style, sleeper_mm=rng.uniform(160, 280), grey=rng.random() < 0.2)


def crop_seat_tile(rng: Generator, seat: Sample, row_count: int = 1) -> Sample:
    spread = (9, 3.5) if row_count == 1 and rng.random() < 0.88 else (22, 24)
    centre = np.array(_SEAT) / 2 + rng.normal(0, spread)
    size = (_TILE[0], row_count * _TILE[1])
    scale_factor, angle_deg = 1.0, rng.normal(0, 1.5)
    if rng.random() < 0.25:  # a hand-held photo, of unknown scale
        scale_factor, angle_deg = rng.uniform(0.8, 1.2), rng.normal(0, 6)
    x, y = np.multiply(_sample_scale(rng), scale_factor)
    window = crop_sample(seat, size, centre, (x, y), rotation_deg=angle_deg, min_visible=0.25)
    is_inside = ((window.xyxy[:, :2] > 0) & (window.xyxy[:, 2:] < size)).all(axis=1)
    is_small = (window.xyxy[:, 2:] - window.xyxy[:, :2] < _MIN_FASTENER_PX).any(axis=1)
    unclear = ~is_inside & is_small & (window.class_id > 0)
    return replace(window, class_id=np.where(unclear, IGNORED, window.class_id))


def stack_tiles(tiles: Sequence[Sample]) -> Sample:
    tops = np.cumsum([0, *(len(tile.pixels) for tile in tiles[:-1])])
    return Sample(
        np.vstack([tile.pixels for tile in tiles]),
        np.vstack([tile.xyxy + np.array([0, top, 0, top]) for tile, top in zip(tiles, tops, strict=True)]),
        np.concatenate([tile.class_id for tile in tiles]),
    )


def _replace_fasteners(rng: Generator, sample: Sample) -> Sample:
    """Inpaint some real fasteners and replace some with renders, so that realism is no cue for the class."""
    pixels, classes, boxes = sample.pixels, sample.class_id.copy(), sample.xyxy.copy()
    centres = boxes.reshape(-1, 2, 2).mean(axis=1)
    is_complete = (boxes[:, 2:] - boxes[:, :2] >= (18, _MIN_FASTENER_PX[1])).all(axis=1)
    for row in np.flatnonzero((classes == 0) & is_complete & (rng.random(len(classes)) < 0.35)):
        towards_mm = (centres - centres[row]) * _MM_PER_PX
        opposite = np.flatnonzero(
            (np.abs(towards_mm[:, 1]) < 60) & (np.abs(np.abs(towards_mm[:, 0]) - 200) < 110)
        )
        chance, classes[row] = rng.random(), _MISSING_CLIP
        if chance < 0.4 or not len(opposite):
            choose_item(rng, [inpaint_clip, inpaint_fastener])(pixels, boxes[row] + rng.normal(0, 1, 4))
            continue
        outward = -int(np.sign(towards_mm[opposite[0], 0]))
        left, top, right, bottom = np.round(boxes[row]).astype(int)
        beyond = np.clip(np.arange(left, right) + outward * (right - left), 0, _TILE[0] - 1)
        sleeper = pixels[top:bottom, beyond]
        pixels[top:bottom, left:right] = (
            sleeper if rng.random() < 0.7 else sleeper.mean() * rng.uniform(0.4, 1)
        )
        if chance > 0.6:
            style, image = (
                replace(Trackbed.sample_random(rng).fastening, base_plate=False),
                pixels.astype(np.float32),
            )
            condition = choose_item(rng, ["normal", "normal", *style.faults])
            seat = centres[row] - (outward * CENTRE_MM / _MM_PER_PX, 0)
            boxes[row] = paint_fastener(rng, image, style, condition, seat, outward, _MM_PER_PX)
            classes[row] = CONDITIONS.index(condition)
            pixels[:] = cv2.cvtColor(to_uint8(image), cv2.COLOR_BGR2GRAY)[..., None]
    return Sample(pixels, boxes.clip(0, np.tile(pixels.shape[1::-1], 2)), classes)


def _degrade_image(rng: Generator, pixels: Array) -> Array:
    """Add uneven illumination, hard shadows, motion blur, low resolution and compression."""
    size, chance = pixels.shape[1::-1], rng.random(4)
    cloud = generate_noise(rng, 1.9, *size)
    light = 1 + (cloud - cloud.mean()) * np.float32(rng.uniform(0, 0.3))
    if chance[0] < 0.1:
        light *= np.where(cloud > cloud.mean(), np.float32(1), np.float32(rng.uniform(0.35, 0.8)))
    pixels = to_uint8(pixels * light[..., None])
    if chance[1] < 0.08:
        pixels = cv2.blur(pixels, (1, 3))
    if chance[2] < 0.12:
        factor = rng.uniform(0.55, 0.85)
        pixels = cv2.resize(
            cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA), size
        )
    return compress_jpeg(rng, pixels, (12, 35)) if chance[3] < 0.1 else pixels


def _sample_scale(rng: Generator) -> tuple[float, float]:
    x, y = rng.uniform(0.88, 1.16) * rng.uniform(0.93, 1.07, 2) * rng.choice([-1, 1], 2)
    return x, y
