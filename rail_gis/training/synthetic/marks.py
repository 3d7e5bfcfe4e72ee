"""Training images for the `marks` model."""

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.simulation.textures import choose_item, crop_tile, generate_noise
from rail_gis.simulation.vehicle.glyphs import HELD_OUT_TYPEFACES, MARK_CLASSES
from rail_gis.simulation.vehicle.web_renderer import (
    OBSTACLES,
    RAIL_HEIGHT_MM,
    WEB_CENTRE_MM,
    Lighting,
    Web,
    WebCanvas,
    add_background,
    shade_web,
)
from rail_gis.training.data.augmentation import augment_photometry, crop_sample, draw_log_uniform
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.synthetic import web_appearance
from rail_gis.training.synthetic.base import SampleSource
from rail_gis.training.synthetic.mark_text import generate_standard_line, generate_varied_line
from rail_gis.vision.images import resize_image

_SIZE = (256, 160)
_MARGIN_PX = 80  # above and below the rail
# More rows give more characters for the same work.
_ROWS_MM = [[], [0], [0], *[[-21, 21]] * 3, *[[-36, 0, 36]] * 6]
_MIN_BOX_WIDTH_PX = 6
_TEXTURE_PX = 512
_JOINT_HEIGHT_PX = 127
_PHOTO_FRACTION, _CASTING_FRACTION = 0.08, 0.35
_MIN_CONTRAST = 2.2  # of the characters' edges over those of the bare steel
_MIN_CASTING_CONTRAST = 1.5


class MarkSource(SampleSource):
    classes = MARK_CLASSES
    metres_per_px = 0.0011

    def load_inputs(self) -> None:
        self.typefaces = [HELD_OUT_TYPEFACES[0].with_name(name) for name in ("STIXGeneral.ttf", "cmtt10.ttf")]
        if self.fonts:
            held_out = ("DejaVuSans", "cmss")
            paths = [
                path for path in sorted(self.fonts.rglob("*.[ot]tf")) if not path.name.startswith(held_out)
            ]
            if not paths:
                raise InputError(f"{self.fonts}: it contains no .ttf or .otf font. Check --fonts.")
            self.typefaces += paths
        self.credits.append("Typefaces: " + ", ".join(path.stem for path in self.typefaces))
        textures = self.load_public_set("textures")
        self.textures = [resize_image(photo.pixels, _TEXTURE_PX, _TEXTURE_PX) for photo in textures]
        self.side_views = self.load_public_set("joints-side-view", {0: 0, 1: 0})

    def sample_training(self, rng: Generator) -> Sample:
        if self.side_views and rng.random() < _PHOTO_FRACTION:
            return augment_photometry(rng, _cut_side_view(rng, choose_item(rng, self.side_views)))
        is_casting = rng.random() < _CASTING_FRACTION
        # Labels on illegible characters would cause false positives.
        while True:
            sample = augment_photometry(
                rng, self._render_casting(rng) if is_casting else self._render_rail(rng, held_out=False)
            )
            if _is_legible(sample, _MIN_CASTING_CONTRAST if is_casting else _MIN_CONTRAST):
                return sample

    def _render_casting(self, rng: Generator) -> Sample:
        """Render lines of raised letters without a rail around them, as in a close-up or a cropped photo."""
        canvas = WebCanvas(0, _SIZE[0], 1000 * self.metres_per_px * rng.uniform(0.72, 1.07))
        web = Web()
        for row_mm in choose_item(rng, [[0], [-24, 24], [-48, 0, 48], [-48, 0, 48], [-60, -20, 20, 60]]):
            line = generate_varied_line(
                rng, choose_item(rng, self.typefaces), _SIZE[0] * canvas.mm_per_px + 30
            )
            web.texts.append((rng.uniform(-30, 40), RAIL_HEIGHT_MM / 2 + row_mm + rng.uniform(-2, 2), *line))
        canvas.draw_web(web)
        web_appearance.add_wear(rng, canvas)
        pixels = web_appearance.shade_casting(rng, canvas, self._generate_steel(rng, *canvas.albedo.shape))
        if rng.random() < 0.4:  # as after automatic contrast
            pixels = cv2.normalize(pixels, pixels, 0, rng.uniform(150, 255), cv2.NORM_MINMAX)
        xyxy, labels = canvas.select_visible_labels()
        frame = Sample(
            pixels, widen_narrow_boxes(xyxy), np.array([MARK_CLASSES.index(label) for label in labels], int)
        )
        centre = np.array(pixels.shape[1::-1]) / 2
        scale = (rng.uniform(0.85, 1.25), 1)
        return crop_sample(frame, _SIZE, centre, scale, rotation_deg=rng.normal(0, 2.5), min_visible=0.8)

    def sample_held_out(self, rng: Generator) -> Sample:
        return self._render_rail(rng, held_out=True)

    def _render_rail(self, rng: Generator, held_out: bool) -> Sample:
        canvas = WebCanvas(0, _SIZE[0], 1000 * self.metres_per_px * rng.uniform(0.85, 1.15))
        self._draw_web(rng, canvas, held_out)
        light = Lighting.sample_random(rng, held_out=held_out)
        if held_out or rng.random() < 0.6:
            band = shade_web(rng, canvas, light)
        else:
            band = web_appearance.shade_with_random_lights(
                rng, canvas, light, self._generate_steel(rng, *canvas.albedo.shape)
            )
        xyxy, labels = canvas.select_visible_labels()
        frame = Sample(
            self._add_background(rng, band, light),
            widen_narrow_boxes(xyxy) + np.array([0, _MARGIN_PX, 0, _MARGIN_PX]),
            np.array([MARK_CLASSES.index(label) for label in labels], int),
        )
        is_off_centre = rng.random() < 0.15 and "joint" not in labels
        centre = (_SIZE[0] / 2, len(frame.pixels) / 2 + rng.uniform(-1, 1) * (75 if is_off_centre else 10))
        scale = rng.uniform(0.88, 1.08)
        return crop_sample(frame, _SIZE, centre, (1, scale), rotation_deg=rng.normal(0, 0.7), min_visible=0.8)

    def _draw_web(self, rng: Generator, canvas: WebCanvas, held_out: bool) -> None:
        length_mm = _SIZE[0] * canvas.mm_per_px
        web = Web()
        has_joint = rng.random() < 0.2
        for row_mm in choose_item(rng, [[], [], [0], [-21, 21]] if has_joint else _ROWS_MM):
            line = generate_standard_line if held_out or rng.random() < 0.4 else generate_varied_line
            typeface = choose_item(rng, HELD_OUT_TYPEFACES if held_out else self.typefaces)
            centre_mm = WEB_CENTRE_MM + row_mm + rng.uniform(-2, 2)
            web.texts.append((rng.uniform(-30, 20), centre_mm, *line(rng, typeface, length_mm + 30)))
        canvas.draw_web(web)
        if not held_out and rng.random() < 0.3:
            web_appearance.add_wear(rng, canvas)
        if has_joint:
            fishplate = rng.random() < 0.45
            margin_mm = 300 * fishplate * (rng.random() < 0.4)
            position_mm = rng.uniform(-margin_mm, length_mm + margin_mm)
            if held_out or rng.random() < 0.5:
                canvas.draw_joint(position_mm, fishplate)
            else:
                (web_appearance.add_flat_fishplate if fishplate else web_appearance.add_smooth_weld)(
                    rng, canvas, position_mm
                )
        for _ in range(rng.poisson(0.35)):
            canvas.draw_obstacle(rng.uniform(0, length_mm), choose_item(rng, OBSTACLES), rng)
        if not held_out and rng.random() < 0.1:
            web_appearance.add_wire(rng, canvas)

    def _generate_steel(self, rng: Generator, rows: int, columns: int) -> Array:
        """Return rust and uneven light, as a brightness of about 1."""
        if self.textures and rng.random() < 0.6:
            grey = cv2.cvtColor(self._crop_texture(rng, columns, rows), cv2.COLOR_BGR2GRAY).astype(np.float32)
            mottle = (grey - grey.mean()) / (grey.std() + 1)
        else:
            mottle = generate_noise(rng, choose_item(rng, [0.8, 1.4]), columns, rows)
        fall_off = np.linspace(rng.uniform(0.65, 1.2), rng.uniform(0.65, 1.2), columns, dtype=np.float32)
        return np.asarray(np.maximum(1 + np.float32(rng.uniform(0.02, 0.2)) * mottle, 0.2) * fall_off)

    def _add_background(self, rng: Generator, band: Array, light: Lighting) -> Array:
        height = len(band) + 2 * _MARGIN_PX
        if not self.textures or rng.random() < 0.5:
            return add_background(rng, band, light, _MARGIN_PX, height)
        frame = cv2.convertScaleAbs(self._crop_texture(rng, _SIZE[0], height), alpha=rng.uniform(0.1, 1.2))
        frame[_MARGIN_PX:-_MARGIN_PX] = band
        return np.asarray(frame)

    def _crop_texture(self, rng: Generator, width: int, height: int) -> Array:
        left, top = rng.integers(_TEXTURE_PX, size=2)
        return crop_tile(choose_item(rng, self.textures), left, top, width, height)


def _cut_side_view(rng: Generator, photo: Sample) -> Sample:
    """Cut real steel, bolts and ballast without a mark. A fishplate's centre, near the gap, is ignored."""
    centres = photo.xyxy.reshape(-1, 2, 2).mean(axis=1)
    half_size = np.column_stack(
        [0.25 * (photo.xyxy[:, 2] - photo.xyxy[:, 0]), np.full(len(centres), _JOINT_HEIGHT_PX / 2)]
    )
    joints = Sample(
        photo.pixels, np.hstack([centres - half_size, centres + half_size]), np.full(len(centres), IGNORED)
    )
    centre = rng.uniform(0, photo.pixels.shape[1::-1])
    if len(centres) and rng.random() < 0.6:
        centre[1] = choose_item(rng, list(centres))[1] + rng.normal(0, 20)
    scale = draw_log_uniform(rng, 0.4, 1.6)
    return crop_sample(
        joints, _SIZE, centre, (scale * choose_item(rng, [-1, 1]), scale), rotation_deg=rng.normal(0, 3)
    )


def widen_narrow_boxes(xyxy: Array) -> Array:
    """Widen (N, 4) pixel boxes to a minimum width, since an I's box rarely reaches an IoU of 0.5."""
    padding_px = np.maximum(_MIN_BOX_WIDTH_PX - (xyxy[:, 2:3] - xyxy[:, :1]), 0) / 2
    return np.asarray(xyxy + padding_px * [-1, 0, 1, 0])


def _is_legible(sample: Sample, min_contrast: float) -> bool:
    boxes = sample.xyxy.astype(int)
    if len(boxes) < 3:
        return True
    edges = cv2.morphologyEx(cv2.blur(sample.pixels, (2, 2)), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edges = np.maximum(np.maximum(edges[..., 0], edges[..., 1]), edges[..., 2])
    lettered = [cv2.mean(edges[top : bottom + 1, left : right + 1])[0] for left, top, right, bottom in boxes]
    return bool(np.median(lettered) > min_contrast * (np.percentile(edges[30:130:3, ::3], 20) + 1.5))
