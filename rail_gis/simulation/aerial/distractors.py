"""Unlabelled trackside objects: trees, lamp posts, fences, cabinets, cars and houses."""

import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.aerial.primitives import UP, GeometryBuilder
from rail_gis.simulation.textures import choose_item


def _sample_horizontal_axes(rng: Generator) -> tuple[Array, Array]:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle), 0]), np.array([-np.sin(angle), np.cos(angle), 0])


def add_tree(rng: Generator, shapes: GeometryBuilder, foot: Array, leaves: Array | None) -> None:
    """Add a tree with foliage of the BGR colour `leaves`, or leafless if that is None."""
    height_m = rng.uniform(2, 11)
    bark = np.multiply(choose_item(rng, [(55, 70, 85), (55, 70, 85), (190, 195, 195)]), rng.uniform(0.6, 1.2))
    trunk = np.linspace(foot, foot + UP * height_m * 0.8, 5) + rng.normal(0, 0.08, (5, 3)) * (1, 1, 0)
    shapes.add_path(trunk, np.linspace(0.02, 0.006, 4) * height_m, bark)
    spread = rng.normal(0, 1, (40 if leaves is None else 220, 3))
    spread *= rng.uniform(0.5, 1, (len(spread), 1)) / np.linalg.norm(spread, axis=1, keepdims=True)
    crown = foot + UP * height_m * 0.68 + spread * height_m * (0.26, 0.26, 0.34)
    if leaves is None:
        shapes.add_rod(trunk[rng.integers(1, 5, len(crown))], crown, 0.02, bark)
    else:
        brightness = (0.9 + 0.35 * spread[:, 2:]) * rng.uniform(0.6, 1.3, (len(crown), 1))
        shapes.add_rod(crown, crown, rng.uniform(0.015, 0.045, len(crown)) * height_m, leaves * brightness)


def add_lamp_post(rng: Generator, shapes: GeometryBuilder, foot: Array) -> None:
    out, across = _sample_horizontal_axes(rng)
    top = foot + UP * rng.uniform(4, 9)
    colour = [rng.uniform(60, 200)] * 3
    lamp = top + out * rng.uniform(0, 1.3) + UP * 0.2
    shapes.add_path(np.vstack([np.linspace(foot, top, 5), lamp]), rng.uniform(0.04, 0.075), colour)
    shapes.add_box(lamp, [out * 0.35, across * 0.14, UP * 0.06], [rng.uniform(120, 230)] * 3)


def add_fence(rng: Generator, shapes: GeometryBuilder, feet: Array) -> None:
    height_m, colour = rng.uniform(1, 2.2), np.multiply((0.9, 1, 0.95), rng.uniform(50, 190))
    shapes.add_rod(feet, feet + UP * height_m, rng.uniform(0.025, 0.06), colour)
    for level in (0.5, 0.95):
        shapes.add_path(feet + UP * height_m * level, 0.015, colour)


def add_box_object(rng: Generator, shapes: GeometryBuilder, foot: Array, size_m: float) -> None:
    """Add a cabinet, a car or a house, depending on `size_m`."""
    out, across = _sample_horizontal_axes(rng)
    length, width, height = rng.uniform([0.35, 0.2, 0.15], [0.6, 0.35, 0.3]) * size_m
    colour = rng.uniform(70, 220) * rng.uniform(0.85, 1.15, 3)
    shapes.add_box(foot + UP * height, [out * length, across * width, UP * height], colour)
    if size_m > 6:
        ridge = foot + UP * (2 * height + width * 0.6) + np.outer([-1, 1], out * length)
        tiles = choose_item(rng, [(60, 80, 160), (80, 80, 85), (150, 150, 150)])
        for side in (-1, 1):
            eaves = ridge + side * across * width * 1.1 - UP * width * 0.6
            shapes.add_face(np.vstack([ridge, eaves[::-1]]), tiles)
