"""Domain randomization of the rail web: joints, wear, clutter, lighting and steel texture."""

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import apply_tint, choose_item, generate_noise, to_uint8
from rail_gis.simulation.vehicle.web_renderer import (
    HELD_OUT_AZIMUTH_DEG,
    RAIL_HEIGHT_MM,
    WEB_CENTRE_MM,
    Lighting,
    WebCanvas,
)

_RED, _GREEN = np.array([0.05, 0.1, 1.0]), np.array([0.1, 1.0, 0.1])


def add_wear(rng: Generator, canvas: WebCanvas) -> None:
    """Let the relief fade in patches, and add pits and scratches."""
    rows, columns = canvas.albedo.shape
    canvas.height_mm *= np.clip(1 + rng.uniform(0, 0.3) * generate_noise(rng, 1.4, columns, rows), 0.35, 1.3)
    marks = np.zeros_like(canvas.height_mm)
    for x, y in rng.integers((columns, rows), size=(choose_item(rng, [0, 0, 10, 60]), 2)).tolist():
        cv2.circle(marks, (x, y), int(rng.integers(3)), rng.normal(0, 0.3), -1)
    for start in rng.integers((columns, rows), size=(choose_item(rng, [0, 0, 2, 6]), 2)):
        end = start + rng.normal(0, (90, choose_item(rng, [1, 25]))).astype(int)
        cv2.line(marks, start.tolist(), end.tolist(), rng.normal(0, 0.2))
    canvas.height_mm += marks


def add_smooth_weld(rng: Generator, canvas: WebCanvas, position_mm: float) -> None:
    """Add a weld that is a straight bead, flat or round."""
    rows, columns = canvas.albedo.shape
    across = (canvas.left_mm + np.arange(columns) * canvas.mm_per_px - position_mm) / rng.uniform(11, 36)
    bead = np.exp(-(np.minimum(np.abs(across), 3) ** choose_item(rng, [2, 4, 12]))).astype(np.float32)
    bead = bead * (np.arange(rows)[:, None] * canvas.mm_per_px > choose_item(rng, [-1, 30, 42]))
    lumps = 1 + rng.uniform(0, 0.12) * generate_noise(rng, choose_item(rng, [0.8, 1.4]), columns, rows)
    canvas.height_mm += bead * (rng.uniform(2, 7) * lumps - canvas.height_mm)
    canvas.albedo *= 1 + bead * np.float32(rng.uniform(-0.4, 0.8))
    canvas.hidden[bead > 0.4] = 1
    canvas.label_joint(position_mm)


def add_flat_fishplate(rng: Generator, canvas: WebCanvas, position_mm: float) -> None:
    """Add a plate with four or six round bolts. The gap between the rails may cross it."""
    half_mm, half_height_mm, bolts = rng.uniform(200, 450), rng.uniform(28, 52), choose_item(rng, [4, 4, 6])
    plate = [
        canvas.mm_to_pixel(position_mm + sign * half_mm, WEB_CENTRE_MM + sign * half_height_mm)
        for sign in (-1, 1)
    ]
    surfaces = (canvas.height_mm, canvas.albedo, canvas.hidden)
    for layer, value in zip(surfaces, (rng.uniform(3, 9), rng.uniform(0.6, 1.6), 1), strict=True):
        cv2.rectangle(layer, plate[0], plate[1], value, -1)
    radius, shine = round(rng.uniform(10, 22) / canvas.mm_per_px), rng.uniform(0.5, 1.8)
    for bolt_mm in np.linspace(-1, 1, bolts) * half_mm * rng.uniform(0.65, 0.85) + position_mm:
        for layer, value in ((canvas.height_mm, 13), (canvas.albedo, shine)):
            cv2.circle(layer, canvas.mm_to_pixel(bolt_mm, WEB_CENTRE_MM), radius, value, -1)
    gap_mm, free_mm = rng.uniform(1.5, 6), choose_item(rng, [0, half_height_mm])
    for top_mm, bottom_mm in ((0, WEB_CENTRE_MM - free_mm), (WEB_CENTRE_MM + free_mm, RAIL_HEIGHT_MM)):
        gap = (
            canvas.mm_to_pixel(position_mm - gap_mm, top_mm),
            canvas.mm_to_pixel(position_mm + gap_mm, bottom_mm),
        )
        for layer, value in ((canvas.height_mm, -2), (canvas.albedo, 0.15)):
            cv2.rectangle(layer, *gap, value, -1)
    canvas.label_joint(position_mm)


def add_wire(rng: Generator, canvas: WebCanvas) -> None:
    """Lay a straight wire across the rail or along it. It is neither a weld nor a grade line."""
    rows, columns = canvas.albedo.shape
    angle = choose_item(rng, [0, np.pi / 2, np.pi / 2]) + rng.normal(0, choose_item(rng, [0.03, 0.4]))
    centre, half_length = rng.uniform(0, (columns, rows)), 400 * np.array([np.cos(angle), np.sin(angle)])
    ends = [(centre + sign * half_length).astype(int).tolist() for sign in (-1, 1)]
    thickness = round(rng.uniform(3, 14) / canvas.mm_per_px)
    surfaces = (canvas.height_mm, canvas.albedo, canvas.hidden)
    for layer, value in zip(
        surfaces, (rng.uniform(0, 4), choose_item(rng, [0.1, 0.3, 1, 1.7]), 1), strict=True
    ):
        cv2.line(layer, ends[0], ends[1], value, thickness)


def shade_with_random_lights(rng: Generator, canvas: WebCanvas, light: Lighting, steel: Array) -> Array:
    """Shade with lamps of any colour and height, on steel whose brightness is `steel`, about 1."""
    rows, columns = canvas.albedo.shape
    mm_per_px = canvas.mm_per_px
    relief = cv2.GaussianBlur(canvas.height_mm, (0, 0), rng.uniform(0.4, 1.5) / mm_per_px)
    raised = np.clip(relief, 0, 1)
    relief += generate_noise(rng, choose_item(rng, [0.0, 0.8]), columns, rows) * np.float32(
        light.roughness * mm_per_px
    )
    slope_x, slope_y = (cv2.Sobel(relief, -1, dx, 1 - dx, scale=1 / (8 * mm_per_px)) for dx in (1, 0))
    steep = cv2.magnitude(slope_x, slope_y)
    # Tops are polished or caked with dirt, which in flat light is all that shows a character.
    flat = rng.random() < 0.15
    tops = choose_item(rng, [rng.uniform(-0.75, -0.35), rng.uniform(0.5, 3)]) if flat else rng.normal(0, 0.15)
    level = rng.uniform(45, 150) if flat or light.kind == "daylight" else light.ambient
    profile = light.compute_brightness(np.arange(rows) * mm_per_px) ** np.float32(
        choose_item(rng, [0, 0.5, 1])
    )
    tint = np.array(light.tint) if light.kind == "daylight" else rng.uniform(0.5, 1.1, 3)
    image = apply_tint(profile * np.float32(level) * (1 + np.float32(tops) * raised), tint)
    gain = light.gain * (rng.uniform(0, 0.25) if flat else rng.uniform(0.7, 2.2))
    for azimuth_deg, colour in _sample_lamps(rng, light):
        angle = np.radians(azimuth_deg)
        facing = cv2.addWeighted(slope_x, np.cos(angle), slope_y, np.sin(angle), 0)
        irradiance = (
            np.maximum(facing, -0.6 * level / gain * choose_item(rng, [0, 1])) if azimuth_deg >= 0 else steep
        )
        image += apply_tint(irradiance / (1 + steep), colour * gain)
    image *= cv2.merge([canvas.albedo * steel] * 3)
    if light.kind == "grey":
        image = cv2.transform(image, np.tile([0.1, rng.uniform(0.4, 1), rng.uniform(0.4, 1)], (3, 1)))
    pixels = to_uint8(image)
    return np.asarray(cv2.blur(pixels, (choose_item(rng, [1, 1, 1, 2, 3, 4]), 1)))


def shade_casting(rng: Generator, canvas: WebCanvas, steel: Array) -> Array:
    """Shade as a rough, dirty casting under one diffuse light: rounded relief, low contrast, little detail.

    `steel` is the surface's brightness, about 1. The result is BGR, with the canvas's shape.
    """
    rows, columns = canvas.albedo.shape
    x, y = np.meshgrid(np.arange(columns, dtype=np.float32), np.arange(rows, dtype=np.float32))
    wobble = [generate_noise(rng, 2.0, columns, rows) * np.float32(rng.uniform(0, 1)) for _ in range(2)]
    relief = cv2.remap(
        canvas.height_mm, x + wobble[0] - wobble[0].mean(), y + wobble[1] - wobble[1].mean(), cv2.INTER_LINEAR
    )
    relief = cv2.GaussianBlur(np.minimum(relief, 3), (0, 0), rng.uniform(0.7, 1.7))
    tops = np.clip(relief, 0, 1)
    relief += generate_noise(rng, choose_item(rng, [0.8, 1.4]), columns, rows) * np.float32(
        rng.uniform(0.01, 0.09)
    )
    slope_x, slope_y = (cv2.Sobel(relief, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    azimuth = choose_item(rng, [1, 1, 1, -1]) * np.pi / 2 + rng.normal(0, choose_item(rng, [0.25, 0.8]))
    facing = cv2.addWeighted(slope_x, np.cos(azimuth), slope_y, np.sin(azimuth), 0)
    irradiance = np.maximum(facing, 0) * rng.uniform(0.2, 1) + np.minimum(facing, 0) * rng.uniform(0.6, 1.4)
    irradiance -= cv2.magnitude(slope_x, slope_y) * rng.uniform(0.05, 0.5)
    streaks = cv2.blur(generate_noise(rng, 0.8, columns, rows), (choose_item(rng, [1, 5, 15]), 1))
    shading = (
        1 + rng.uniform(0.8, 3) * irradiance + rng.normal(0.03, 0.08) * tops + rng.uniform(0, 0.06) * streaks
    )
    grey = shading * canvas.albedo * steel ** rng.uniform(0.2, 0.8) * rng.uniform(35, 160)
    colour = np.array([0.7, 0.88, 1.1]) ** choose_item(rng, [0, rng.uniform(0, 1.5)])
    return np.asarray(
        cv2.blur(to_uint8(apply_tint(grey.astype(np.float32), colour)), (choose_item(rng, [1, 1, 2, 3]), 1))
    )


def _sample_lamps(rng: Generator, light: Lighting) -> list[tuple[float, Array]]:
    """Return each lamp's azimuth and colour. A negative azimuth is a ring of light."""
    # Rigs are mostly built square to the rail.
    azimuth_deg = choose_item(rng, [light.azimuth_deg, 90 * int(rng.integers(4))])
    if light.kind == "daylight":
        return [(azimuth_deg, np.array(light.tint) * 0.6)]
    if rng.random() < 0.15:
        return [(-1, choose_item(rng, [_RED, _GREEN, _RED + _GREEN, np.ones(3)]))]
    low, high = HELD_OUT_AZIMUTH_DEG
    other_deg = azimuth_deg + choose_item(rng, [180, 180, 180, 90])
    other_deg += (high - low) * (low <= other_deg % 180 <= high)
    return [(azimuth_deg, _RED), (other_deg, _GREEN * rng.uniform(0.6, 1.2))]
