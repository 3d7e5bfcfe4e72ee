"""Renders a rail's side from a height map of marks, joints and dirt, in dark-field light or daylight."""

from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import (
    apply_tint,
    choose_item,
    crop_tile,
    generate_ballast_tile,
    generate_noise,
    get_overlapping_views,
    to_uint8,
)
from rail_gis.simulation.vehicle.glyphs import Glyph

RAIL_HEIGHT_MM = 172
WEB_CENTRE_MM = 92  # below the running surface
Obstacle = Literal["cable", "grease", "weed"]
OBSTACLES: tuple[Obstacle, ...] = ("cable", "grease", "weed")
HELD_OUT_AZIMUTH_DEG = (55, 70)


@dataclass(frozen=True)
class Lighting:
    """The illumination, and the surface properties of the steel."""

    kind: str  # "red-green", "grey" or "daylight"
    azimuth_deg: float
    gain: float
    ambient: float
    spill: float  # the direction-independent response to a slope
    roughness: float
    rust: float
    softness_mm: float
    motion_mm: float
    tint: tuple[float, ...]
    profile: tuple[float, ...]  # brightness of head, under the head, web, fillet and foot

    @classmethod
    def sample_random(cls, rng: Generator, *, held_out: bool, kind: str | None = None) -> Lighting:
        """Sample a lighting. With `held_out`, its azimuth is in the sector that is excluded from training."""
        low, high = HELD_OUT_AZIMUTH_DEG
        azimuth = rng.uniform(low, high) if held_out else rng.uniform(high, low + 180)
        return cls(
            kind or choose_item(rng, ["red-green", "red-green", "grey", "daylight"]),
            azimuth + 180 * int(rng.integers(2)),
            gain=rng.uniform(280, 620),
            ambient=rng.uniform(8, 55),
            spill=rng.uniform(0.15, 0.5),
            roughness=rng.uniform(0.008, 0.045),
            rust=rng.uniform(0.05, 0.3),
            softness_mm=rng.uniform(0.5, 1.1),
            motion_mm=rng.uniform(0, 2.2),
            tint=tuple(np.array([0.6, 0.8, 1.1]) ** rng.uniform(0, 1.6)),
            profile=tuple(rng.uniform([0.6, 0.15, 0.9, 0.9, 0.7], [2.2, 0.8, 1.1, 2.2, 1.8])),
        )

    def compute_brightness(self, down_mm: Array) -> Array:
        """Return the (N, 1) brightness of the unmarked rail at N depths below the running surface."""
        head, under, web, fillet, foot = self.profile
        levels = [head * 1.6, head, head, under, web, web, fillet, foot, foot * 0.6, foot * 0.5]
        depths_mm = [0, 6, 37, 41, 60, 125, 145, 158, 161, 172]
        return np.asarray(np.interp(down_mm, depths_mm, levels), np.float32)[:, None]


@dataclass
class Web:
    """The features on one side of a rail. Positions are in millimetres, rising to the right in the image."""

    texts: list[tuple[float, float, float, list[Glyph]]] = field(default_factory=list)
    """Left end, depth below the running surface, relief and glyphs. A heat stamp's relief is negative."""
    joints: list[tuple[float, bool]] = field(default_factory=list)
    """Position, and whether it has a fishplate rather than a weld."""
    obstacles: list[tuple[float, Obstacle, int]] = field(default_factory=list)
    """Position, kind and the seed of its shape."""


def render_web(
    rng: Generator, web: Web, light: Lighting, left_mm: float, width_px: int, mm_per_px: float
) -> tuple[Array, Array, list[str]]:
    """Render a window of the rail from head to foot.

    Args:
        rng: The random generator.
        web: The features on the rail.
        light: The illumination.
        left_mm: The position of the window's left edge.
        width_px: The window's width.
        mm_per_px: The scale.

    Returns:
        The (H, W, 3) BGR pixels, and the (N, 4) pixel boxes and N labels of the visible glyphs and joints.
    """
    canvas = WebCanvas(left_mm, width_px, mm_per_px)
    canvas.draw_web(web)
    return (shade_web(rng, canvas, light), *canvas.select_visible_labels())


def add_background(rng: Generator, band: Array, light: Lighting, top: int, height: int) -> Array:
    """Return an image of `height` rows with `band` at row `top`, a dark area above and ballast below."""
    frame = np.full((height, band.shape[1], 3), light.ambient * 0.2, np.uint8)
    below = height - top - len(band)
    if below > 0:
        stones = crop_tile(
            generate_ballast_tile(0), int(rng.integers(700)), 0, band.shape[1] // 2 + 1, below // 2 + 1
        )
        colour = (0.1, 0.7, 0.8) if light.kind == "red-green" else (1, 1, 1)
        ground = to_uint8(apply_tint(stones * (90 if light.kind == "daylight" else light.ambient), colour))
        frame[-below:] = cv2.resize(ground, (band.shape[1], below))
    target, source = get_overlapping_views(frame, band, 0, top)
    target[:] = source
    return frame


class WebCanvas:
    """The height, albedo and occlusion maps of a window of the rail, with its labelled boxes."""

    def __init__(self, left_mm: float, width_px: int, mm_per_px: float) -> None:
        self.left_mm, self.mm_per_px = left_mm, mm_per_px
        shape = (round(RAIL_HEIGHT_MM / mm_per_px), width_px)
        self.height_mm = np.zeros(shape, np.float32)
        self.albedo = np.ones(shape, np.float32)
        self.hidden = np.zeros(shape, np.uint8)
        self.boxes: list[tuple[float, float, float, float]] = []
        self.labels: list[str] = []

    def draw_web(self, web: Web) -> None:
        for start_mm, centre_mm, relief_mm, glyphs in web.texts:
            if self.is_near(start_mm):
                self.emboss_glyphs(glyphs, start_mm, centre_mm, relief_mm)
        for position_mm, fishplate in web.joints:
            if self.is_near(position_mm):
                self.draw_joint(position_mm, fishplate)
        for position_mm, kind, seed in web.obstacles:
            if self.is_near(position_mm):
                self.draw_obstacle(position_mm, kind, np.random.default_rng(seed))

    def is_near(self, position_mm: float) -> bool:
        return bool(-1500 < position_mm - self.left_mm < self.albedo.shape[1] * self.mm_per_px + 500)

    def mm_to_pixel(self, x_mm: float, y_mm: float) -> tuple[int, int]:
        return round((x_mm - self.left_mm) / self.mm_per_px), round(y_mm / self.mm_per_px)

    def emboss_glyphs(self, glyphs: list[Glyph], start_mm: float, centre_mm: float, relief_mm: float) -> None:
        for glyph in glyphs:
            left, top = self.mm_to_pixel(start_mm + glyph.left_mm, centre_mm - glyph.height_mm / 2)
            width, height = (max(1, round(mm / self.mm_per_px)) for mm in (glyph.width_mm, glyph.height_mm))
            if not -width < left < self.albedo.shape[1]:
                continue
            mask = cv2.resize(glyph.mask, (width, height), interpolation=cv2.INTER_AREA)
            target, source = get_overlapping_views(self.height_mm, mask, left, top)
            target += source * np.float32(relief_mm / 255)
            if relief_mm > 0:
                self.boxes.append((left, top, left + width, top + height))
                self.labels.append(glyph.label)

    def draw_joint(self, position_mm: float, fishplate: bool) -> None:
        rng = np.random.default_rng(int(abs(position_mm)))
        if fishplate:
            half_mm = rng.uniform(300, 420)
            plate = self.mm_to_pixel(position_mm - half_mm, 50), self.mm_to_pixel(position_mm + half_mm, 138)
            for layer, value in ((self.height_mm, 5), (self.albedo, rng.uniform(0.8, 1.5)), (self.hidden, 1)):
                cv2.rectangle(layer, *plate, value, -1)
            angles = np.arange(6) * np.pi / 3
            for bolt_mm in np.array([-0.75, -0.25, 0.25, 0.75]) * half_mm + position_mm:
                corners = zip(np.cos(angles + bolt_mm), np.sin(angles + bolt_mm), strict=True)
                nut = [self.mm_to_pixel(bolt_mm + 21 * x, WEB_CENTRE_MM + 21 * y) for x, y in corners]
                cv2.fillConvexPoly(self.height_mm, np.array(nut), 9)
                cv2.circle(
                    self.height_mm,
                    self.mm_to_pixel(bolt_mm, WEB_CENTRE_MM),
                    round(11 / self.mm_per_px),
                    12,
                    -1,
                )
            gap_mm = rng.uniform(2, 5)
            for top_mm, bottom_mm in ((0, 49), (139, RAIL_HEIGHT_MM)):
                gap = (
                    self.mm_to_pixel(position_mm - gap_mm, top_mm),
                    self.mm_to_pixel(position_mm + gap_mm, bottom_mm),
                )
                cv2.rectangle(self.height_mm, *gap, -3, -1)
                cv2.rectangle(self.albedo, *gap, 0.1, -1)
        else:
            half_mm = rng.uniform(12, 28)
            down_mm = np.linspace(rng.uniform(30, 48), RAIL_HEIGHT_MM, 14)
            edges = [(-half_mm + rng.normal(0, 1.2), y) for y in down_mm]
            edges += [(half_mm + rng.normal(0, 1.2), y) for y in down_mm[::-1]]
            collar = np.array([self.mm_to_pixel(position_mm + x, y) for x, y in edges])
            cv2.fillPoly(self.albedo, [collar], rng.uniform(0.8, 1.8))
            cv2.fillPoly(self.hidden, [collar], 1)
            cv2.fillPoly(self.height_mm, [collar], rng.uniform(2, 4))
            for x, y in rng.uniform([-half_mm, 50], [half_mm, 165], (25, 2)):
                radius = round(rng.uniform(1, 4) / self.mm_per_px)
                cv2.circle(
                    self.height_mm,
                    self.mm_to_pixel(position_mm + 0.8 * x, y),
                    radius,
                    rng.uniform(2.5, 3.6),
                    -1,
                )
        self.label_joint(position_mm)

    def label_joint(self, position_mm: float) -> None:
        self.boxes.append((*self.mm_to_pixel(position_mm - 28, 20), *self.mm_to_pixel(position_mm + 28, 160)))
        self.labels.append("joint")

    def draw_obstacle(self, position_mm: float, kind: Obstacle, rng: Generator) -> None:
        if kind == "cable":
            down = np.linspace(-1, 1, 12)
            across = rng.normal(0, 35) * down + rng.normal(0, 30) * down**2
            strokes = [(np.column_stack([across, 92 + 95 * down]), rng.uniform(9, 24))]
        elif kind == "grease":
            strokes = [(rng.normal([0, 92], [16, 14], (4, 2)), rng.uniform(14, 30)) for _ in range(2)]
        else:
            tips = rng.normal([0, 70], [30, 25], (7, 2))
            strokes = [(np.array([[x / 4, 175], [x / 2, 125], [x, y]]), rng.uniform(2, 7)) for x, y in tips]
        albedo = rng.uniform(0.1, 0.4) if kind == "grease" else rng.uniform(0.3, 1.8)
        for path_mm, thickness_mm in strokes:
            path = [np.array([self.mm_to_pixel(position_mm + x, y) for x, y in path_mm])]
            thickness = max(1, round(thickness_mm / self.mm_per_px))
            lift_mm = 0.4 if kind == "grease" else rng.uniform(1.5, 3)
            for layer, value in ((self.height_mm, lift_mm), (self.albedo, albedo), (self.hidden, 1)):
                cv2.polylines(layer, path, False, value, thickness)

    def select_visible_labels(self) -> tuple[Array, list[str]]:
        """Return the boxes and labels of the joints, and of the glyphs that are less than 40 % occluded."""
        visible_rows = [
            row
            for row, (left, top, right, bottom) in enumerate(np.array(self.boxes, int).reshape(-1, 4))
            if self.labels[row] == "joint"
            or self.hidden[top:bottom, max(left, 0) : right].sum() < 0.4 * (right - left) * (bottom - top)
        ]
        return np.array(self.boxes, np.float32).reshape(-1, 4)[visible_rows], [
            self.labels[row] for row in visible_rows
        ]


def shade_web(rng: Generator, canvas: WebCanvas, light: Lighting) -> Array:
    """Shade `canvas` under `light`, and return (H, W, 3) BGR pixels."""
    rows, columns = canvas.albedo.shape
    mm_per_px = canvas.mm_per_px
    clouds = generate_noise(rng, 1.4, columns, rows)
    relief = cv2.GaussianBlur(canvas.height_mm, (0, 0), light.softness_mm / mm_per_px)
    relief += (
        generate_noise(rng, 0.8, columns, rows)
        * np.float32(1.8 * light.roughness * mm_per_px)
        * (1 + 0.4 * clouds)
    )
    slope_x, slope_y = (
        cv2.Sobel(relief, -1, dx, 1 - dx, scale=light.gain / (8 * mm_per_px)) for dx in (1, 0)
    )
    azimuth = np.radians(light.azimuth_deg)
    facing = cv2.addWeighted(slope_x, np.cos(azimuth), slope_y, np.sin(azimuth), 0)
    scattered = cv2.magnitude(slope_x, slope_y) * np.float32(light.spill)
    profile = light.compute_brightness(np.arange(rows) * mm_per_px)
    albedo = canvas.albedo * (1 + np.float32(light.rust) * clouds)
    if light.kind == "daylight":
        irradiance = profile * (60 + light.ambient) + np.clip(0.4 * facing - 0.3 * scattered, -60, 90)
        image = apply_tint(irradiance * albedo, light.tint)
    else:
        base = scattered + profile * np.float32(light.ambient)
        red, green = (base + np.maximum(facing, 0)) * albedo, (base - np.minimum(facing, 0)) * albedo
        if light.kind == "grey":
            image = cv2.merge([red * np.float32(light.tint[0]) + green * np.float32(0.3)] * 3)
        else:
            image = cv2.merge([green * np.float32(0.12), green, red])
    return np.asarray(cv2.blur(to_uint8(image), (round(light.motion_mm / mm_per_px) // 2 * 2 + 1, 1)))
