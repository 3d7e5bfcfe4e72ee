"""Renders a scene: a warped ground texture, cast shadows, then polygons from far to near."""

from dataclasses import dataclass

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.simulation.aerial.camera import SimulatedCamera
from rail_gis.simulation.aerial.primitives import SceneObject
from rail_gis.simulation.aerial.scene import Scene
from rail_gis.simulation.aerial.terrain import Landscape
from rail_gis.simulation.textures import generate_ballast_tile, generate_noise_tile, to_uint8

_BAND_ROWS = 768
_GRID_PX = 8
_HILLS_M = 400
_NEAR_M = 1.5
_ON_GROUND_M = 0.2  # lower primitives receive shadows and cast none
_SUBPIXEL_BITS = 4  # of OpenCV's fixed-point drawing coordinates
_GRAIN_M_PER_PX = 0.018
_BALLAST_M_PER_PX = 0.0035


@dataclass(frozen=True)
class _Polygons:
    """Polygons in the image."""

    corners: Array  # (N, 8, 2)
    depth_m: Array
    colours: Array
    height_m: Array


def render_scene(scene: Scene, camera: SimulatedCamera) -> Array:
    """Return the (H, W, 3) BGR photo of `scene` from `camera`. Rendering in bands bounds the memory use."""
    return np.vstack(
        [
            _render_band(scene, camera.crop_rows(top, _BAND_ROWS))
            for top in range(0, camera.size_px[1], _BAND_ROWS)
        ]
    )


def render_overlay(scene: Scene, camera: SimulatedCamera, backdrop: Array) -> Array:
    """Draw the above-ground objects of `scene` over a copy of `backdrop`, a BGR image of `camera.size_px`."""
    image = backdrop.copy()
    _draw_above_ground(image, scene, camera, _project_polygons(scene, camera))
    return image


def project_boxes(scene: Scene, camera: SimulatedCamera) -> list[tuple[SceneObject, Array]]:
    """Return each object of `scene` that intersects the frame of `camera`, with its unclipped pixel box."""
    boxes = []
    pixels, depth_m = camera.world_to_pixel(np.array([scene_object.point for scene_object in scene.objects]))
    for row in np.flatnonzero(_is_in_frame(camera, pixels, depth_m, 14)):
        corners, depths_m = camera.world_to_pixel(scene.objects[row].outline)
        low, high = corners.min(axis=0), corners.max(axis=0)
        if depths_m.min() > _NEAR_M and (high > 0).all() and (low < camera.size_px).all():
            boxes.append((scene.objects[row], np.concatenate([low, high])))
    return boxes


def compute_visible_fractions(scene: Scene, camera: SimulatedCamera, objects: list[SceneObject]) -> Array:
    """Return the unoccluded fraction of each of `objects` of `scene`, as seen from `camera`."""
    polygons = _project_polygons(scene, camera)
    above_ground = np.flatnonzero(polygons.height_m >= _ON_GROUND_M)
    order = above_ground[np.argsort(-polygons.depth_m[above_ground])]
    nearest_m = np.full(camera.size_px[::-1], 1e6, np.float32)
    for polygon, depth_m in zip(
        _to_fixed_point(polygons.corners[order]), polygons.depth_m[order].tolist(), strict=True
    ):
        cv2.fillConvexPoly(nearest_m, polygon, depth_m, cv2.LINE_8, _SUBPIXEL_BITS)
    fractions = []
    for scene_object in objects:
        pixels, depths_m = camera.world_to_pixel(scene_object.outline)
        columns, rows = np.clip(pixels, 0, np.array(camera.size_px) - 1).astype(int).T
        fractions.append(np.mean(nearest_m[rows, columns] > depths_m.min() - 0.3))
    return np.array(fractions)


def render_track_mask(scene: Scene, camera: SimulatedCamera, half_width_m: float = 1.3) -> Array:
    """Return an (H, W) mask for `camera` that is 255 within `half_width_m` of a track axis of `scene`."""
    mask = np.zeros(camera.size_px[::-1], np.uint8)
    for axis in scene.track_axes:
        across = np.gradient(axis, axis=0)[:, [1, 0, 2]] * (1, -1, 0)
        across *= half_width_m / np.linalg.norm(across, axis=1, keepdims=True)
        left, right = axis - across, axis + across
        corners, depth_m = camera.world_to_pixel(
            np.stack([left[:-1], left[1:], right[1:], right[:-1]], axis=1)
        )
        _fill_mask(mask, corners[_is_in_frame(camera, corners[:, 0], depth_m.min(axis=1), 8)])
    return mask


def _render_band(scene: Scene, camera: SimulatedCamera) -> Array:
    landscape = scene.landscape
    image = _render_ground(scene, camera)
    polygons = _project_polygons(scene, camera)
    low = polygons.height_m < _ON_GROUND_M
    _paint_polygons(
        image, landscape, polygons, np.flatnonzero(low)[np.argsort(polygons.height_m[low], kind="stable")]
    )
    if landscape.shadow < 0.9:
        shadows = np.zeros(image.shape[:2], np.uint8)
        _fill_mask(shadows, _project_shadows(scene, camera))
        _darken_image(image, cv2.blur(shadows, (3, 3)), (1 - landscape.shadow) * np.array([0.85, 1, 1.05]))
    _draw_above_ground(image, scene, camera, polygons)
    return image


def _draw_above_ground(image: Array, scene: Scene, camera: SimulatedCamera, polygons: _Polygons) -> None:
    above_ground = np.flatnonzero(polygons.height_m >= _ON_GROUND_M)
    _paint_polygons(
        image, scene.landscape, polygons, above_ground[np.argsort(-polygons.depth_m[above_ground])]
    )
    wires = np.zeros(image.shape[:2], np.uint8)
    for wire in scene.wires:
        pixels, depth_m = camera.world_to_pixel(wire)
        if (ahead := depth_m > _NEAR_M).sum() > 1:
            width_px = 0.014 * camera.focal_px / np.median(depth_m[ahead])
            strength = 255 * min(1, width_px / 1.4)
            cv2.polylines(
                wires,
                [_to_fixed_point(pixels[ahead])],
                False,
                strength,
                max(1, int(width_px)),
                cv2.LINE_AA,
                _SUBPIXEL_BITS,
            )
    _darken_image(image, wires, np.full(3, 0.6))


def _darken_image(image: Array, mask: Array, darkening: Array) -> None:
    light = cv2.transform(cv2.merge([mask] * 3), np.column_stack([np.diag(-darkening), [255] * 3]))
    cv2.multiply(image, light, image, 1 / 255)


def _render_ground(scene: Scene, camera: SimulatedCamera) -> Array:
    landscape, (width, height) = scene.landscape, camera.size_px
    # One extra grid cell on every side, because resizing clamps the outermost values.
    x, y = ((np.arange(-1, side // _GRID_PX + 2) + 0.5) * _GRID_PX for side in (width, height))
    rays = camera.pixel_to_ray(np.stack(np.meshgrid(x, y), axis=-1))
    range_m = camera.position[2] / np.maximum(-rays[..., 2], camera.position[2] / 1500)
    ground = camera.position[:2] + rays[..., :2] * range_m[..., None]
    bearing = np.arctan2(rays[..., 0], rays[..., 1])
    skyline = landscape.hills_rad * (0.6 + 0.3 * np.sin(5 * bearing) + 0.1 * np.sin(31 * bearing))
    hill = (range_m > _HILLS_M) & (rays[..., 2] < skyline)
    ground[hill], range_m[hill] = np.stack([bearing, rays[..., 2]], axis=-1)[hill] * _HILLS_M, _HILLS_M
    ground_m_per_px = min(float(np.median(range_m)), _HILLS_M / 2) / camera.focal_px

    def upsample_grid(grid: Array) -> Array:
        full = cv2.resize(grid, None, fx=_GRID_PX, fy=_GRID_PX)
        return np.ascontiguousarray(full[_GRID_PX : _GRID_PX + height, _GRID_PX : _GRID_PX + width])

    positions_m = upsample_grid(ground.astype(np.float32))

    def map_texture(texture: Array, m_per_px: float, border: int) -> Array:
        while m_per_px < 0.7 * ground_m_per_px and len(texture) > 48:
            texture, m_per_px = (
                cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
                2 * m_per_px,
            )
        # cv2.remap is limited to 32,767 px, so a multiple of the texture's period is subtracted.
        period = 2 * np.array(texture.shape[1::-1])
        start = np.median(ground, axis=(0, 1)) / m_per_px // period * period
        texels = cv2.transform(positions_m, np.column_stack([np.eye(2) / m_per_px, -start]))
        return np.asarray(cv2.remap(texture, texels, None, cv2.INTER_LINEAR, borderMode=border))

    image = map_texture(landscape.cover, landscape.cover_m_per_px, cv2.BORDER_REFLECT)
    grain = map_texture(
        to_uint8(128 + np.float32(128 * landscape.grain) * generate_noise_tile(0.7)),
        _GRAIN_M_PER_PX,
        cv2.BORDER_WRAP,
    )
    bed = render_track_mask(scene, camera, 2.3)
    if bed.any():
        soft = cv2.resize(
            cv2.blur(bed[::4, ::4], (max(1, int(0.15 / ground_m_per_px)),) * 2), (width, height)
        )
        edge = cv2.addWeighted(soft, 1, grain, 0.25 / landscape.grain, -32 / landscape.grain) > 128
        stones = map_texture(to_uint8(48 + 80 * generate_ballast_tile(0)), _BALLAST_M_PER_PX, cv2.BORDER_WRAP)
        ballast = cv2.merge(
            [cv2.convertScaleAbs(stones, alpha=channel / 128) for channel in landscape.ballast]
        )
        cv2.copyTo(cv2.addWeighted(ballast, 0.85, image, 0.15, 0), (edge & (soft > 0)).view(np.uint8), image)
    image = cv2.multiply(image, cv2.merge([grain] * 3), scale=1 / 128)
    haze = np.where(range_m > 1400, 1, 1 - np.exp(-range_m / landscape.visibility_m))[..., None]
    transmittance = upsample_grid(to_uint8(np.repeat(255 * (1 - haze), 3, axis=2)))
    return np.asarray(
        cv2.add(
            cv2.multiply(image, transmittance, scale=1 / 255), upsample_grid(to_uint8(haze * landscape.sky))
        )
    )


def _is_in_frame(camera: SimulatedCamera, pixels: Array, depth_m: Array, radius_m: Array | float) -> Array:
    margin_px = (1.5 * radius_m * camera.focal_px / np.maximum(depth_m, _NEAR_M))[:, None] + 2
    return np.asarray(
        (depth_m > _NEAR_M) & ((pixels > -margin_px) & (pixels < camera.size_px + margin_px)).all(axis=1)
    )


def _project_polygons(scene: Scene, camera: SimulatedCamera) -> _Polygons:
    sun, contrast = scene.landscape.sun, 1.1 - scene.landscape.shadow
    pixels, depth_m = camera.world_to_pixel(scene.face_centres)
    is_visible = _is_in_frame(camera, pixels, depth_m - scene.face_radius_m, scene.face_radius_m)
    faces = scene.faces[is_visible]
    normals = np.cross(faces[:, 2] - faces[:, 0], faces[:, 4] - faces[:, 0])
    normals *= np.sign(((camera.position - faces[:, 0]) * normals).sum(axis=1, keepdims=True))
    irradiance = np.maximum(normals @ sun, 0) / np.maximum(np.linalg.norm(normals, axis=1), 1e-9)
    face_colours = scene.face_colours[is_visible] * (1 + contrast * (irradiance - 0.65))[:, None]

    rods, ends, radius_px, rod_depth_m = _project_rods(camera, scene.rods)
    # A narrower stripe on the sunny side makes a rod look round.
    sunward = camera.axes[:2] @ sun * 0.4 * radius_px[:, None]
    stripes = _compute_rod_outlines(ends + sunward[:, None], radius_px * 0.5)
    wide = radius_px > 1.3
    brightness = 1 - 0.25 * contrast * (camera.axes[2] @ sun)
    rod_colours = rods[:, 7:] * brightness * np.where(wide, 0.95 - 0.35 * contrast, 1)[:, None]
    return _Polygons(
        np.concatenate(
            [camera.world_to_pixel(faces)[0], _compute_rod_outlines(ends, radius_px), stripes[wide]]
        ),
        np.concatenate([depth_m[is_visible], rod_depth_m, rod_depth_m[wide] - 1e-3]),
        np.concatenate([face_colours, rod_colours, rods[wide, 7:] * brightness * (1 + 0.25 * contrast)]),
        np.concatenate(
            [faces[..., 2].max(axis=1), *(subset[:, [2, 5]].max(axis=1) for subset in (rods, rods[wide]))]
        ),
    )


def _project_rods(camera: SimulatedCamera, rods: Array) -> tuple[Array, Array, Array, Array]:
    half_m = np.linalg.norm(rods[:, 3:6] - rods[:, :3], axis=1) / 2 + rods[:, 6]
    pixels, depth_m = camera.world_to_pixel((rods[:, :3] + rods[:, 3:6]) / 2)
    is_visible = _is_in_frame(camera, pixels, depth_m - half_m, half_m)
    rods, depth_m = rods[is_visible], depth_m[is_visible]
    return (
        rods,
        camera.world_to_pixel(rods[:, :6].reshape(-1, 2, 3))[0],
        rods[:, 6] * camera.focal_px / depth_m,
        depth_m,
    )


def _compute_rod_outlines(ends: Array, radius_px: Array) -> Array:
    """Return the (N, 8, 2) outlines of rods. A rod's ends are nearly flat, and a sphere's are round."""
    axis = ends[:, 1] - ends[:, 0]
    length = np.linalg.norm(axis, axis=1, keepdims=True)
    # Anti-aliasing widens a polygon by about 0.6 px.
    along = (
        np.where(length > 1e-6, axis / np.maximum(length, 1e-6), (1, 0))
        * np.maximum(radius_px - 0.6, 0)[:, None]
    )
    across = along[:, ::-1] * (1, -1)
    along *= np.where(length > 1e-6, 0.25, 1)
    angles = (np.arange(8) - 1.5) * np.pi / 4
    rim = 1.08 * (np.cos(angles)[:, None] * along[:, None] + np.sin(angles)[:, None] * across[:, None])
    return np.asarray(ends[:, [1, 1, 1, 1, 0, 0, 0, 0]] + rim)


def _project_shadows(scene: Scene, camera: SimulatedCamera) -> Array:
    shadow_direction = scene.landscape.sun / scene.landscape.sun[2]
    rods = scene.rods[scene.rods[:, [2, 5]].max(axis=1) > _ON_GROUND_M].copy()
    for end in (0, 3):
        rods[:, end : end + 3] -= rods[:, end + 2, None] * shadow_direction
    _, ends, radius_px, _ = _project_rods(camera, rods)
    faces = scene.faces[scene.face_centres[:, 2] > _ON_GROUND_M]
    corners, depth_m = camera.world_to_pixel(faces - faces[..., 2:] * shadow_direction)
    is_visible = _is_in_frame(camera, corners[:, 0], depth_m.min(axis=1), 12)
    return np.concatenate([_compute_rod_outlines(ends, radius_px)[radius_px > 0.4], corners[is_visible]])


def _to_fixed_point(pixels: Array) -> Array:
    return np.asarray(np.clip(pixels - 0.5, -30000, 30000) * 2**_SUBPIXEL_BITS + 0.5, np.int32)


def _fill_mask(mask: Array, polygons: Array) -> None:
    for polygon in _to_fixed_point(polygons):
        cv2.fillConvexPoly(mask, polygon, 255, cv2.LINE_8, _SUBPIXEL_BITS)


def _paint_polygons(image: Array, landscape: Landscape, polygons: _Polygons, order: Array) -> None:
    haze = 1 - np.exp(-polygons.depth_m[order, None] / landscape.visibility_m)
    colours = polygons.colours[order] * (1 - haze) + landscape.sky * haze
    for polygon, colour in zip(_to_fixed_point(polygons.corners[order]), colours.tolist(), strict=True):
        cv2.fillConvexPoly(image, polygon, colour, cv2.LINE_AA, _SUBPIXEL_BITS)
