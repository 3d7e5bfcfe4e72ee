"""The ground cover, illumination and atmosphere of a scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import choose_item, generate_noise, to_uint8

SEASONS = ("summer", "spring", "autumn", "winter")
_FIELD_COLOURS = {
    "summer": [(55, 120, 85), (45, 95, 62), (95, 155, 170), (70, 135, 115)],
    "spring": [(70, 140, 100), (85, 115, 135), (60, 112, 88), (95, 130, 140)],
    "autumn": [(70, 110, 130), (75, 100, 120), (70, 118, 108), (105, 140, 160)],
    "winter": [(232, 225, 220), (215, 205, 198), (236, 232, 230), (130, 140, 150)],
}
_LEAF_COLOURS = {"summer": (42, 92, 58), "spring": (62, 135, 98), "autumn": (42, 98, 140)}
_COVER_PX = 1024


@dataclass(frozen=True)
class Landscape:
    cover: Array  # BGR, mirrored at its edges
    cover_m_per_px: float
    grain: float  # the contrast of the detail texture over `cover`
    leaves: Array | None
    ballast: Array
    sun: Array  # unit vector towards the sun
    shadow: float  # the relative brightness in shadow; near 1 when overcast
    visibility_m: float
    sky: Array
    hills_rad: float  # the elevation angle of the skyline, for cameras near the ground

    @classmethod
    def sample_random(
        cls, rng: Generator, photos: Sequence[Array] = (), seasons: Sequence[str] = SEASONS
    ) -> Landscape:
        """Sample a landscape in one of `seasons`.

        The ground cover is one of the BGR aerial `photos`. In winter, or without photos, it is procedural.
        """
        season = choose_item(rng, seasons)
        azimuth, elevation = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(20, 65))
        stone = np.array([0.72, 0.88, 1.05]) ** rng.uniform(0, 1.1) * rng.uniform(80, 165)
        uses_photo = len(photos) > 0 and season != "winter"
        return cls(
            choose_item(rng, photos) if uses_photo else _render_fields(rng, season),
            rng.uniform(0.04, 0.08) if uses_photo else 0.14,
            grain=rng.uniform(0.02, 0.06) if season == "winter" else rng.uniform(0.06, 0.2),
            leaves=np.array(_LEAF_COLOURS[season]) if season in _LEAF_COLOURS else None,
            ballast=0.5 * stone + 105 if season == "winter" and rng.random() < 0.6 else stone,
            sun=np.array(
                [*np.cos(elevation) * np.array([np.sin(azimuth), np.cos(azimuth)]), np.sin(elevation)]
            ),
            shadow=rng.uniform(0.35, 0.65) if rng.random() < 0.65 else rng.uniform(0.85, 1),
            visibility_m=float(np.exp(rng.uniform(np.log(300), np.log(3000)))),
            hills_rad=0.4 * np.sin(7 * azimuth) ** 2,
            sky=np.multiply(
                choose_item(rng, [(235, 205, 170), (225, 222, 218), (245, 240, 235)]), rng.uniform(0.85, 1)
            ),
        )


def _render_fields(rng: Generator, season: str) -> Array:
    cover = np.full((_COVER_PX, _COVER_PX, 3), _FIELD_COLOURS[season][0], np.uint8)
    for _ in range(25):
        plot = cv2.boxPoints((rng.uniform(0, _COVER_PX, 2), rng.uniform(80, 450, 2), rng.uniform(0, 90)))
        colour = np.multiply(choose_item(rng, _FIELD_COLOURS[season]), rng.uniform(0.85, 1.1))
        cv2.fillConvexPoly(cover, plot.astype(np.int32), colour.tolist(), cv2.LINE_AA)
    for _ in range(3):
        road = rng.uniform(-200, _COVER_PX + 200, (3, 2)).astype(np.int32)
        cv2.polylines(cover, [road], False, [rng.uniform(90, 180)] * 3, int(rng.integers(3, 32)), cv2.LINE_AA)
    mottle = 1 + 0.1 * generate_noise(rng, 1.0, _COVER_PX, _COVER_PX)
    patches = generate_noise(rng, 1.3, _COVER_PX, _COVER_PX)[..., None] * np.array([3, 0, 9], np.float32)
    return to_uint8(cover * mottle[..., None] + patches)
