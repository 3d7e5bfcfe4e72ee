"""Renders the track from above, with the rails along the image's y axis."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.alignment import RAIL_OFFSET_M
from rail_gis.simulation.textures import (
    apply_tint,
    choose_item,
    crop_tile,
    generate_ballast_tile,
    generate_noise,
    generate_noise_tile,
    get_overlapping_views,
    to_uint8,
)
from rail_gis.simulation.vehicle.fastener_renderer import CENTRE_MM, CONDITIONS, Fastening, paint_fastener

RAIL_MM = 1000 * RAIL_OFFSET_M
RAIL_HEIGHT_MM = 180
"""The top of the rail above the sleeper."""
SEATS = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
"""Each fastener of a sleeper from left to right: its rail, and its side of that rail. -1 is left."""
BURIED = "not_assessable"
_STONE_MM_PER_PX = 2.4


@dataclass(frozen=True)
class Trackbed:
    """The dimensions and appearance of the ballast, sleepers, rails and fasteners."""

    fastening: Fastening
    bearer: str  # "concrete", "timber" or "slab"
    bearer_colour: tuple[float, ...]
    ballast_colour: tuple[float, ...]
    ballast: int
    sleeper_mm: float
    spacing_mm: float
    rail_head: float
    rail_foot: float
    spill: float  # stones lying on a sleeper, on average
    grey: bool

    @classmethod
    def sample_random(cls, rng: Generator) -> Trackbed:
        bearer = choose_item(rng, ["concrete", "concrete", "concrete", "timber", "slab"])
        warm = np.array([0.75, 0.9, 1.08])
        colour = warm**2 * rng.uniform(55, 125) if bearer == "timber" else warm**0.4 * rng.uniform(125, 235)
        return cls(
            Fastening.sample_random(rng),
            bearer,
            tuple(colour),
            tuple(warm ** rng.uniform(0, 1.5) * rng.uniform(70, 140)),
            ballast=int(rng.integers(3)),
            sleeper_mm=rng.uniform(220, 290),
            spacing_mm=rng.uniform(580, 660),
            rail_head=rng.uniform(110, 235),
            rail_foot=rng.uniform(0.25, 0.8),
            spill=rng.uniform(0, 14),
            grey=bool(rng.random() < 0.5),
        )


def render_trackbed(
    bed: Trackbed,
    seed: int,
    get_condition: Callable[[int, int], str],
    corner_mm: tuple[float, float] | Array,
    size_px: tuple[int, int],
    mm_per_px: float,
    camera_mm: tuple[float, ...] | None = None,
) -> tuple[Array, Array, Array]:
    """Render a rectangular window of the track.

    Args:
        bed: The appearance of the track. Sleeper n lies at n times `bed.spacing_mm`.
        seed: The random seed. Overlapping windows with the same seed agree.
        get_condition: Returns a fastener's condition from its sleeper number and its index in `SEATS`.
        corner_mm: The window's top left corner: right of the track's axis, and along it.
        size_px: The window's width and height.
        mm_per_px: The scale.
        camera_mm: The camera's position: right of the axis, along it, and above the sleepers. Raised objects
            then lean away from it, as in an oblique image rectified to the sleeper plane.

    Returns:
        The (H, W, 3) BGR pixels, and the (N, 4) pixel boxes and (N,) indexes into `CONDITIONS` of the
        fasteners that are not buried.
    """
    left_mm, top_mm = corner_mm
    width, height = size_px
    image = _render_ground(bed, (left_mm, top_mm), size_px, mm_per_px)
    first, last = (int(mm // bed.spacing_mm) for mm in (top_mm - height * mm_per_px - 200, top_mm + 200))
    rows = {
        sleeper: (top_mm - sleeper * bed.spacing_mm) / mm_per_px for sleeper in range(first + 1, last + 1)
    }
    axis_px = -left_mm / mm_per_px
    for sleeper, row in rows.items():
        _paint_sleeper(np.random.default_rng([seed, sleeper % 2**32]), image, bed, (axis_px, row), mm_per_px)
    across_mm = left_mm + (np.arange(width) + 0.5) * mm_per_px
    _paint_rails(image, bed if camera_mm is None else replace(bed, rail_head=30), across_mm)
    boxes, classes = [], []
    for sleeper, row in rows.items():
        for seat, (rail, outward) in enumerate(SEATS):
            seat_px = np.array([axis_px + rail * RAIL_MM / mm_per_px, row])
            if not -300 < seat_px[0] * mm_per_px < width * mm_per_px + 300:
                continue
            rng = np.random.default_rng([seed, sleeper % 2**32, seat + 1])
            condition = get_condition(sleeper, seat)
            painted_condition = "normal" if condition == BURIED else condition
            style = bed.fastening
            if camera_mm:
                camera_offset_mm = (
                    rail * RAIL_MM + outward * CENTRE_MM - camera_mm[0],
                    camera_mm[1] - sleeper * bed.spacing_mm,
                )
                style = replace(style, slant=tuple(np.divide(camera_offset_mm, camera_mm[2])))
            box = paint_fastener(rng, image, style, painted_condition, seat_px, outward, mm_per_px)
            if condition == BURIED:
                scatter_stones(rng, image, bed, box + np.array([-6, -18, 6, 18]) / mm_per_px, 70, mm_per_px)
            else:
                scatter_stones(rng, image, bed, box, rng.poisson(bed.spill / 25), mm_per_px)
                boxes.append(box)
                classes.append(CONDITIONS.index(condition))
    if camera_mm:
        _paint_oblique_rails(image, bed, across_mm, camera_mm)
    pixels = to_uint8(image)
    if bed.grey:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    return pixels, np.array(boxes).reshape(-1, 4), np.array(classes, int)


def scatter_stones(
    rng: Generator, image: Array, bed: Trackbed, xyxy: Array, count: int, mm_per_px: float
) -> None:
    """Paint `count` ballast stones into `image`, at random positions in the pixel box `xyxy`."""
    for centre in rng.uniform(xyxy[:2], xyxy[2:], (count, 2)):
        angles = np.arange(6) + rng.uniform(0, 0.9, 6)
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(14, 28, 2) / mm_per_px
        stone = np.round(centre + outline).astype(np.int32)
        colour = np.multiply(bed.ballast_colour, rng.uniform(0.7, 1.7))
        cv2.fillConvexPoly(image, stone + 1, (colour * 0.2).tolist())
        cv2.fillConvexPoly(image, stone, colour.tolist())
        cv2.fillConvexPoly(image, stone[:4], (colour * rng.uniform(0.65, 1.15)).tolist())


def _render_ground(
    bed: Trackbed, corner_mm: tuple[float, float], size_px: tuple[int, int], mm_per_px: float
) -> Array:
    left, top = round(corner_mm[0] / _STONE_MM_PER_PX), round(-corner_mm[1] / _STONE_MM_PER_PX)
    width, height = (round(side * mm_per_px / _STONE_MM_PER_PX) for side in size_px)
    if bed.bearer == "slab":
        grey, colour = (
            0.8 + 0.08 * crop_tile(generate_noise_tile(1.0), left, top, width, height),
            bed.bearer_colour,
        )
    else:
        grey, colour = (
            crop_tile(generate_ballast_tile(bed.ballast), left, top, width, height),
            bed.ballast_colour,
        )
    return apply_tint(cv2.resize(grey, size_px), colour)


def _paint_sleeper(
    rng: Generator, image: Array, bed: Trackbed, centre_px: tuple[float, float], mm_per_px: float
) -> None:
    length, width = round(2600 / mm_per_px), round(bed.sleeper_mm / mm_per_px)
    if bed.bearer == "timber":
        face = 1 + 0.22 * cv2.resize(generate_noise(rng, 0.6, length // 14, width), (length, width))
    else:
        face = 1 + np.float32(rng.uniform(0.03, 0.1)) * generate_noise(rng, 0.8, length, width)
    bevel = np.interp(np.linspace(0, 1, width), [0, 0.03, 0.14, 0.86, 0.97, 1], [0.3, 0.7, 1, 1, 0.65, 0.3])
    face *= (bevel[:, None] * rng.uniform(0.88, 1.08)).astype(np.float32)
    left, top = round(centre_px[0] - length / 2), round(centre_px[1] - width / 2)
    target, source = get_overlapping_views(image, face, left, top)
    if source.size:
        target[:] = apply_tint(source, bed.bearer_colour)
    if bed.bearer != "slab":
        extent = np.array([left, top, left + length, top + width])
        scatter_stones(rng, image, bed, extent, rng.poisson(3 * bed.spill), mm_per_px)


def _paint_rails(image: Array, bed: Trackbed, across_mm: Array) -> None:
    from_rail_mm = np.abs(np.abs(across_mm) - RAIL_MM)
    near = np.flatnonzero(from_rail_mm < 110)
    distance_mm = from_rail_mm[near]
    rust = (
        np.interp(distance_mm, [34, 38, 55, 75], [1, 0.35, 0.8, 1])[:, None]
        * bed.fastening.steel
        * bed.rail_foot
    )
    shine = np.interp(distance_mm, [0, 14, 27, 36], [1, 0.85, 0.55, 0])[:, None]
    cover = np.interp(distance_mm, [74, 77], [1, 0])[:, None]
    shadow = np.interp(distance_mm, [76, 110], [0.6, 1])[:, None]
    image[:, near] = image[:, near] * shadow * (1 - cover) + cover * (
        rust * (1 - shine) + shine * bed.rail_head
    )


def _paint_oblique_rails(image: Array, bed: Trackbed, across_mm: Array, camera_mm: tuple[float, ...]) -> None:
    """Paint the rail webs and heads in perspective, over what they occlude."""
    at_top_mm = camera_mm[0] + (across_mm - camera_mm[0]) * (1 - RAIL_HEIGHT_MM / camera_mm[2])
    rust = np.multiply(bed.fastening.steel, bed.rail_foot)
    for rail_mm in (-RAIL_MM, RAIL_MM):
        image[:, (across_mm - rail_mm) * (at_top_mm - rail_mm) < 0] = 0.7 * rust
        head = np.flatnonzero(np.abs(at_top_mm - rail_mm) < 38)
        shine = np.interp(np.abs(at_top_mm[head] - rail_mm), [0, 14, 27, 36], [1, 0.85, 0.55, 0])[:, None]
        image[:, head] = rust * (1 - shine) + shine * bed.rail_head
