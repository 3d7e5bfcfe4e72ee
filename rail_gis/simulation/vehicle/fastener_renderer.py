"""Renders one fastener from above. Coordinates are in mm, outward from the rail's centre and along it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import apply_tint, choose_item, generate_noise, get_overlapping_views

CONDITIONS = ["normal", "missing_clip", "missing_nut", "missing_insulation_block"]
SYSTEMS = ("tension clamp", "tension clamp", "e-clip", "bolted clip")
HELD_OUT_SYSTEMS = ("push-on clip", "spike")
"""Systems that are excluded from training, to test generalization."""
WORN_E_CLIP = "worn e-clip"
"""For training: a round clip and its cast shoulder, under rust that hides the insulation block."""
CLUTTER = "clutter"
"""Ironwork that is no fastening system, as in a turnout."""
CENTRE_MM = 112
SIZE_MM = (112, 168)
_FOOT_MM = 64  # where the toe of every clip bears on the rail foot
_MM_PER_PX = 2.0
_SPRITE_ORIGIN_MM = np.array([36, -120])
_SPRITE_SHAPE = (120, 140)


@dataclass(frozen=True)
class Fastening:
    """A fastening system with its BGR colours and illumination."""

    system: str
    base_plate: bool
    clip: tuple[float, ...]
    block: tuple[float, ...]
    steel: tuple[float, ...]
    light: tuple[float, ...]  # towards the lamp, in image x and y
    shadow: float
    gloss: float
    slant: tuple[float, ...]  # image shift per millimetre of height
    size_factors: tuple[float, ...] = (1, 1)  # relative to the nominal size, outward and along
    detaches_entirely: bool = False  # a missing clip also removes the other components

    @classmethod
    def sample_random(cls, rng: Generator) -> Fastening:
        rust = np.array([0.62, 0.8, 1.1]) ** rng.uniform(0, 1.5)
        paint = choose_item(rng, [rust, rust, rust, (0.6, 0.6, 1.5), (1.5, 1.0, 0.6), (1, 1, 1)])
        plastic = choose_item(rng, [rust, (1, 1, 1), (1, 1, 1), (0.5, 1.1, 1.4), (1.4, 1.0, 0.7)])
        return cls(
            choose_item(rng, SYSTEMS),
            base_plate=bool(rng.random() < 0.2),
            clip=tuple(np.multiply(paint, rng.uniform(35, 130))),
            block=tuple(np.multiply(plastic, rng.uniform(30, 110) if rng.random() < 0.7 else 190)),
            steel=tuple(rust * rng.uniform(50, 150)),
            light=tuple(rng.normal(0, 0.6, 2)),
            shadow=rng.uniform(0.4, 0.85),
            gloss=rng.uniform(0, 90),
            slant=tuple(rng.normal(0, 0.18, 2) * (rng.random() < 0.5)),
        )

    @property
    def faults(self) -> list[str]:
        if self.system == WORN_E_CLIP:
            return ["missing_clip"]
        return [fault for fault in CONDITIONS[1:] if fault != "missing_nut" or self.system != "e-clip"]


def paint_fastener(
    rng: Generator,
    image: Array,
    style: Fastening,
    condition: str,
    seat_px: Array,
    outward: int,
    mm_per_px: float,
) -> Array:
    """Paint one fastener into `image`.

    Args:
        rng: The random generator.
        image: An (H, W, 3) float32 BGR image, modified in place.
        style: The fastening system and its appearance.
        condition: One of `CONDITIONS`.
        seat_px: The (x, y) pixel where the rail's centre crosses the sleeper's.
        outward: 1 for a fastener right of the rail, -1 for one left of it.
        mm_per_px: The scale of `image`.

    Returns:
        The box as left, top, right and bottom, in pixels.
    """
    sprite = _Sprite(rng, style, outward)
    if style.base_plate:
        sprite.paint_plate(70, 275, 88, np.multiply(style.steel, 0.6), 12)
        sprite.paint_nut((222, 0), 18, 30)
    if condition == "missing_clip" and style.detaches_entirely:
        sprite.paint_stain([(112, -30), (112, 30)], 70, rng.uniform(0, 0.3))
        sprite.paint_stain([(112, 0), (112, 0)], 26, rng.uniform(0, 0.95))
    else:
        _PAINTERS[style.system](sprite, condition)
    size = np.round(np.array(_SPRITE_SHAPE[::-1]) * _MM_PER_PX / mm_per_px).astype(int)
    layers = cv2.resize(sprite.layers[:, ::outward], size, interpolation=cv2.INTER_AREA)
    corner = seat_px + _SPRITE_ORIGIN_MM * (outward, 1) / mm_per_px - (size[0] * (outward < 0), 0)
    target, source = get_overlapping_views(image, layers, round(corner[0]), round(corner[1]))
    target[:] = target * (1 - source[..., 3:]) + source[..., :3]
    centre_mm = _FOOT_MM + (CENTRE_MM - _FOOT_MM) * style.size_factors[0]
    centre = seat_px + np.array([outward * centre_mm / mm_per_px, 0])
    half = np.multiply(SIZE_MM, style.size_factors) / mm_per_px / 2
    return np.concatenate([centre - half, centre + half])


def _paint_tension_clamp(sprite: _Sprite, condition: str) -> None:
    rng, style = sprite.rng, sprite.style
    if condition == "missing_insulation_block":
        sprite.paint_stain([(150, -50), (150, 50)], 22, 0.45)
    else:
        sprite.paint_plate(76, 166, rng.uniform(56, 76), style.block, 10)
        for rib in (-32, 32):
            sprite.paint_stain([(84, rib), (146, rib)], 5, 0.4)
    if condition != "missing_clip":
        toe, arm = rng.uniform(24, 36), rng.uniform(68, 78)
        half = [(64, toe), (63, arm - 14), (78, arm), (140, arm), (157, arm - 14), (156, 36), (140, 23)]
        half += [(100, 21), (84, 10)]
        sprite.paint_bar(half + [(u, -v) for u, v in reversed(half)], 13, style.clip, 28)
    sprite.paint_bolt((112, 0), condition != "missing_nut", washer_mm=24)


def _paint_e_clip(sprite: _Sprite, condition: str) -> None:
    style = sprite.style
    if condition != "missing_insulation_block":
        sprite.paint_plate(48, 90, 52, style.block, 12)
    sprite.paint_plate(92, 142, 38, style.steel, 26)
    if condition != "missing_clip":
        bend = [(116, 36), (118, 64), (136, 76), (156, 62), (160, 0), (154, -52), (128, -74), (92, -72)]
        sprite.paint_bar([*bend, (70, -48), (67, 30)], 19, style.clip, 34)


def _paint_worn_e_clip(sprite: _Sprite, condition: str) -> None:
    rng, style = sprite.rng, sprite.style
    centre_mm, half_mm = rng.uniform(104, 118), rng.uniform(30, 44)
    sprite.paint_smudge(
        (centre_mm + rng.normal(0, 12), rng.normal(0, 12)), rng.uniform(40, 130), rng.uniform(0, 0.55)
    )
    if rng.random() < (0.6 if condition == "normal" else 0.2):
        sprite.paint_plate(56, 84, rng.uniform(36, 52), np.multiply(style.steel, rng.uniform(0.7, 1.2)), 8)
    sprite.paint_plate(
        centre_mm - rng.uniform(26, 36), centre_mm + rng.uniform(18, 30), half_mm, style.steel, 14
    )
    barrel = [(centre_mm + 4, 14 - half_mm), (centre_mm + 4, half_mm - 14)]
    sprite.paint_bar(barrel, rng.uniform(28, 42), style.steel, 26)
    if condition == "missing_clip":
        return
    radii_mm, direction = rng.uniform([38, 54], [52, 72]), choose_item(rng, [-1, 1])
    angles = np.linspace(rng.uniform(1.2, 1.7), rng.uniform(-4.1, -3.3), 14)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    loop = np.sign(circle) * np.abs(circle) ** rng.uniform(0.55, 1) * radii_mm
    path = np.vstack([(2, half_mm), loop]) * (1, direction) + (centre_mm + rng.normal(0, 3), rng.normal(0, 5))
    sprite.paint_bar(path.tolist(), rng.uniform(15, 23), style.clip, 34)


def _paint_bolted_clip(sprite: _Sprite, condition: str) -> None:
    style = sprite.style
    if condition != "missing_insulation_block":
        sprite.paint_plate(58, 166, 76, style.block, 9)
    if condition != "missing_clip":
        sprite.paint_plate(54, 150, sprite.rng.uniform(42, 58), style.clip, 26)
        sprite.paint_stain([(78, -42), (78, 42)], 5, 0.3)
    sprite.paint_bolt((112, 0), condition != "missing_nut", washer_mm=27)


def _paint_push_on_clip(sprite: _Sprite, _: str) -> None:
    style = sprite.style
    sprite.paint_plate(84, 150, 58, style.steel, 20)
    half = [(66, 0), (68, 14), (150, 16), (176, 28), (170, 46), (96, 44)]
    sprite.paint_bar([(u, -v) for u, v in reversed(half)] + half, 15, style.clip, 30)
    sprite.paint_plate(52, 80, 24, style.block, 34)


def _paint_spike(sprite: _Sprite, _: str) -> None:
    sprite.paint_plate(74, 180, 92, np.multiply(sprite.style.steel, 0.7), 12)
    sprite.paint_bar([(68, 40), (88, 40)], 28, sprite.style.steel, 26)
    for hole in [(84, -40), (150, 55), (150, -55)]:
        sprite.paint_stain([hole, hole], 18, 0.9)


def _paint_clutter(sprite: _Sprite, _: str) -> None:
    rng, style = sprite.rng, sprite.style
    sprite.paint_plate(
        76, rng.uniform(200, 310), rng.uniform(60, 110), choose_item(rng, [style.steel, style.block]), 10
    )
    for _index in range(rng.integers(4)):
        outward_mm = rng.uniform(90, 280)
        if rng.random() < 0.5:
            sprite.paint_bar([(outward_mm, -120), (outward_mm, 120)], rng.uniform(20, 60), style.clip, 40)
        else:
            sprite.paint_nut((outward_mm, choose_item(rng, [-1, 1]) * rng.uniform(35, 70)), 18, 30)


_PAINTERS = {
    "tension clamp": _paint_tension_clamp,
    "e-clip": _paint_e_clip,
    WORN_E_CLIP: _paint_worn_e_clip,
    "bolted clip": _paint_bolted_clip,
    "push-on clip": _paint_push_on_clip,
    "spike": _paint_spike,
    CLUTTER: _paint_clutter,
}


class _Sprite:
    """Premultiplied BGRA layers."""

    def __init__(self, rng: Generator, style: Fastening, outward: int) -> None:
        self.rng, self.style = rng, style
        self.light, self.slant = (
            np.multiply(style.light, (outward, 1)),
            np.multiply(style.slant, (outward, 1)),
        )
        self.layers = np.zeros((*_SPRITE_SHAPE, 4), np.float32)
        self.dirt = rng.uniform(0.8, 1.2) + generate_noise(rng, 0.9, *_SPRITE_SHAPE[::-1]) * np.float32(
            rng.uniform(0.05, 0.25)
        )

    def _to_fixed_point(self, path_mm: Sequence[Sequence[float]] | Array, height_mm: float) -> Array:
        scaled_mm = np.subtract(path_mm, (_FOOT_MM, 0)) * self.style.size_factors + (_FOOT_MM, 0)
        points = scaled_mm + self.slant * height_mm + self.rng.normal(0, 1.0, 2)
        return np.asarray((points - _SPRITE_ORIGIN_MM) / _MM_PER_PX * 16, np.int32)

    def _rasterize_path(self, path_mm: Sequence[Sequence[float]], width_mm: float, height_mm: float) -> Array:
        mask, points = np.zeros(_SPRITE_SHAPE, np.uint8), [self._to_fixed_point(path_mm, height_mm)]
        return np.asarray(
            cv2.polylines(mask, points, False, 255, round(width_mm / _MM_PER_PX), cv2.LINE_8, 4)
        )

    def _paint_polygon(self, outline_mm: Array, colour: Sequence[float] | Array, height_mm: float) -> None:
        mask = cv2.fillConvexPoly(
            np.zeros(_SPRITE_SHAPE, np.uint8), self._to_fixed_point(outline_mm, height_mm), 255, 8, 4
        )
        self._composite_mask(mask, colour, height_mm, 0.9)

    def _composite_mask(
        self, mask: Array, colour: Sequence[float] | Array, height_mm: float, rounding_px: float
    ) -> None:
        alpha = mask * np.float32(1 / 255)
        blurred = cv2.GaussianBlur(alpha, (0, 0), rounding_px)
        shadow_transform = np.column_stack([np.eye(2), -self.light * min(height_mm, 16) / _MM_PER_PX * 0.5])
        self._darken_layers(
            cv2.warpAffine(cv2.blur(alpha, (5, 5)), shadow_transform, _SPRITE_SHAPE[::-1]) * self.style.shadow
        )
        gradients = [cv2.Sobel(blurred, -1, dx, 1 - dx, scale=rounding_px / 3) for dx in (1, 0)]
        facing = cv2.addWeighted(gradients[0], -self.light[0], gradients[1], -self.light[1], 0)
        shade = np.maximum(0.25 + 0.8 * blurred + 0.7 * facing, 0.1) * self.dirt * alpha
        glint = (np.clip(facing + 0.4 * (rounding_px > 1) * blurred**4, 0, 1) * self.style.gloss * alpha)[
            ..., None
        ]
        self.layers *= 1 - alpha[..., None]
        self.layers[..., :3] += apply_tint(shade, colour) + glint
        self.layers[..., 3] += alpha

    def _darken_layers(self, amount: Array) -> None:
        self.layers *= 1 - amount[..., None]
        self.layers[..., 3] += amount

    def paint_stain(self, path_mm: Sequence[Sequence[float]], width_mm: float, darkness: float) -> None:
        self._darken_layers(
            cv2.blur(self._rasterize_path(path_mm, width_mm, 0), (2, 2)) * np.float32(darkness / 255)
        )

    def paint_smudge(self, centre_mm: Sequence[float], width_mm: float, darkness: float) -> None:
        """Darken a round patch with a soft edge, as oil and rust do."""
        patch = cv2.blur(self._rasterize_path([centre_mm, centre_mm], width_mm, 0), (15, 15))
        self._darken_layers(patch * self.dirt.clip(0, 1) * np.float32(darkness / 255))

    def paint_plate(
        self,
        inner_mm: float,
        outer_mm: float,
        half_mm: float,
        colour: Sequence[float] | Array,
        height_mm: float,
    ) -> None:
        corners = [(inner_mm, -half_mm), (outer_mm, -half_mm), (outer_mm, half_mm), (inner_mm, half_mm)]
        self._paint_polygon(np.array(corners), colour, height_mm)

    def paint_bar(
        self, path_mm: Sequence[Sequence[float]], width_mm: float, colour: Sequence[float], height_mm: float
    ) -> None:
        self._composite_mask(
            self._rasterize_path(path_mm, width_mm, height_mm), colour, height_mm, width_mm / 8
        )

    def _paint_regular_polygon(
        self, centre_mm: Sequence[float], radius_mm: float, side_count: int, height_mm: float
    ) -> None:
        angles = np.arange(side_count) * 2 * np.pi / side_count + self.rng.uniform(0, 2)
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * radius_mm + centre_mm
        self._paint_polygon(outline, np.multiply(self.style.steel, self.rng.uniform(0.75, 1.35)), height_mm)

    def paint_nut(self, centre_mm: Sequence[float], radius_mm: float, height_mm: float) -> None:
        self._paint_regular_polygon(centre_mm, radius_mm, choose_item(self.rng, [4, 6, 6]), height_mm)

    def paint_bolt(self, centre_mm: Sequence[float], has_nut: bool, washer_mm: float) -> None:
        if has_nut:
            self._paint_regular_polygon(centre_mm, washer_mm, 16, 34)
            self.paint_nut(centre_mm, 18, 52)
            return
        self.paint_stain([centre_mm, centre_mm], 28, 0.92)
        if self.style.system == "bolted clip" and self.rng.random() < 0.5:
            self._paint_regular_polygon(centre_mm, 9, 12, 45)
