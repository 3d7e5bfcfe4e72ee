"""The data frames of a flight's `Survey`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from rail_gis.drone.block_fusion import FusionResult
from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.drone.ground_estimation import compute_aim_points
from rail_gis.drone.image_block import ImageBlock
from rail_gis.drone.position_accuracy import compute_pose_sigma_m
from rail_gis.drone.validation import ValidatedObject
from rail_gis.geo.crs import from_lonlat
from rail_gis.geo.photogrammetry.camera import rotate_about_vertical, rotation_to_gimbal_angles
from rail_gis.geo.photogrammetry.exif_pose import compute_true_north_deg
from rail_gis.geo.photogrammetry.stored_cameras import SHIFT_FIELDS, serialize_lens
from rail_gis.survey import OBSERVATION_COLUMNS

LAYERS = ("poles", "insulators", "equipment")
_CROPS_PER_ASSET = 3


def build_sighting_tables(validated: Sequence[ValidatedObject], crs: CRS) -> dict[str, gpd.GeoDataFrame]:
    """Return `Survey.sightings`. An object's key is its index in `validated`."""
    keys = {id(item.fused): key for key, item in enumerate(validated)}
    rows: dict[str, dict[int, dict[str, Any]]] = {layer: {} for layer in LAYERS}
    for key, item in enumerate(validated):
        fused, layer = item.fused, CLASS_PRIORS[item.fused.label].layer
        row = rows[layer][key] = {
            "geometry": shapely.Point(fused.location.point.round(3)),
            "status": "review" if item.review_reasons else "detected",
            "review_reason": "; ".join(item.review_reasons) or None,
            "confidence": round(item.confidence, 3),
            "accuracy_m": round(item.accuracy_m, 2),
            "views": len(fused.rays) + len(fused.extra_rays),
        }
        if layer == "poles":
            row["height_m"] = fused.location.height_m and round(fused.location.height_m, 2)
        else:
            row["pole_key"] = keys.get(id(item.pole))
        if layer == "equipment":
            row["kind"] = fused.label
    return {
        layer: gpd.GeoDataFrame(
            list(by_key.values()) or {"geometry": []}, index=pd.Index(by_key, dtype=int), crs=crs
        )
        for layer, by_key in rows.items()
    }


def build_observation_table(validated: Sequence[ValidatedObject], fusion: FusionResult) -> pd.DataFrame:
    """Return `Survey.observations`: one row per box, with crops for each object's highest scoring boxes."""
    rays, by_photo = fusion.rays, defaultdict(list)
    for key, item in enumerate(validated):
        best_first = item.fused.rays[np.argsort(-rays.score[item.fused.rays])].tolist()
        for rank, row in enumerate(best_first + item.fused.extra_rays):
            by_photo[rays.photo[row]].append((key, row, rank < _CROPS_PER_ASSET))
    rows = []
    for index, observations in sorted(by_photo.items()):
        photo, crops = fusion.block.photos[index], fusion.block.photo_results[index].load_crops()
        for key, row, has_crop in observations:
            label, box = validated[key].fused.label, photo.to_file_pixels(rays.xyxy[row]).round(1)
            crop = crops[rays.box[row]] if has_crop else None
            rows.append(
                (CLASS_PRIORS[label].layer, key, photo.name, label, round(rays.score[row], 3), *box, crop)
            )
    return pd.DataFrame(rows, columns=OBSERVATION_COLUMNS)


def build_photo_table(block: ImageBlock, crs: CRS) -> gpd.GeoDataFrame:
    """Return `Survey.photos`: each photo at its recorded position, with its adjusted camera."""
    photos, cameras, is_adjusted, yaw_corrections_deg = (
        block.photos,
        block.cameras,
        block.has_tie_points,
        block.yaw_corrections_deg,
    )
    aim_points = compute_aim_points(block.ground, cameras)
    lon, lat, height_m = np.array([(p.position.lon, p.position.lat, p.position.height_m) for p in photos]).T
    rows = []
    for index, (photo, north_deg) in enumerate(
        zip(photos, compute_true_north_deg(crs, lon, lat), strict=True)
    ):
        angles = np.round(
            rotation_to_gimbal_angles(rotate_about_vertical(cameras[index].rotation, -north_deg)), 3
        )
        notes = []
        if not is_adjusted[index]:
            notes += ["looking straight down"] * photo.attitude.is_assumed
            notes += ["a 24 mm equivalent lens"] * (not photo.has_focal_length)
            notes.append("the recorded pose, for want of matches")
        if index in yaw_corrections_deg:
            notes.append(
                f"a yaw {yaw_corrections_deg[index]:+.0f} degrees from the recorded one, as the photos show"
            )
        has_angles = is_adjusted[index] or not cameras[index].has_uncertain_tilt
        has_lens = is_adjusted[index] or not cameras[index].lens.is_uncertain
        pose_sigma_m = compute_pose_sigma_m(aim_points[index], [cameras[index]], block.shift_sigma_m[[index]])
        rows.append(
            {
                "name": photo.name,
                "taken_at": photo.taken_at and photo.taken_at.isoformat(),
                **dict(zip(("yaw", "pitch", "roll"), angles if has_angles else [np.nan] * 3, strict=True)),
                "focal_px": round(cameras[index].lens.focal_px[0], 1) if has_lens else np.nan,
                "assumed": "; ".join(notes) or None,
                "lens": serialize_lens(cameras[index].lens) if has_lens else None,
                "is_adjusted": bool(is_adjusted[index]),
                "ground_m": round(aim_points[index, 2], 2),
                "ground_sigma_m": round(np.hypot(pose_sigma_m, photo.position.sigma_m), 3),
            }
        )
    recorded = np.column_stack([from_lonlat(crs, lon, lat), height_m])
    frame = gpd.GeoDataFrame(rows, geometry=shapely.points(recorded), crs=crs)
    shifts_m = np.array([camera.position for camera in cameras]) - recorded
    frame[SHIFT_FIELDS] = shifts_m.round(3)
    return frame


def build_coverage_table(areas: dict[str, Any], crs: CRS) -> gpd.GeoDataFrame:
    """Return `Survey.coverage`: one row per polygon of each layer's area."""
    rows = [
        (layer, polygon)
        for layer, area in areas.items()
        for polygon in shapely.get_parts(area)
        if polygon.area > 0
    ]
    return gpd.GeoDataFrame(rows, columns=["layer", "geometry"], geometry="geometry", crs=crs)
