"""A simulated run with fastener cameras only: over both rails or one, vertical, tilted or stereo."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from shapely import Point

from rail_gis.array_types import Array
from rail_gis.io.atomic_write import write_directory_atomically
from rail_gis.simulation.alignment import ROUTE_ID, Alignment
from rail_gis.simulation.output import SURVEY_DATE, SimulationResult, write_ground_truth
from rail_gis.simulation.textures import add_sensor_noise
from rail_gis.simulation.vehicle.fastener_renderer import CENTRE_MM
from rail_gis.simulation.vehicle.run import write_frames
from rail_gis.simulation.vehicle.trackbed_renderer import (
    RAIL_HEIGHT_MM,
    RAIL_MM,
    SEATS,
    Trackbed,
    render_trackbed,
)

_CLIP_HEIGHT_MM = 35  # above the sleeper
_OVERLAP = 0.3


@dataclass(frozen=True)
class Mount:
    """The camera geometry: orthographic over both rails, or with `height_m` a pinhole over the right rail."""

    side_px: int = 800
    frame_m: float = 2.2  # the frame's side length at zero tilt
    height_m: float | None = None  # above the top of rail
    tilt_deg: float = 0
    baseline_m: float = 0  # the offset of a second camera to the right; 0 for none


def simulate_fastener_run(
    output_directory: Path,
    seed: int,
    bed: Trackbed,
    mount: Mount,
    length_m: float,
    fault_fraction: float = 0.02,
) -> SimulationResult:
    """Write the same files as `simulate_run`, and for a stereo pair its true calibration, `rig.json`.

    Args:
        output_directory: A new or empty directory.
        seed: The random seed.
        bed: The appearance of the track.
        mount: The camera geometry.
        length_m: The length of the run.
        fault_fraction: The probability that a fastener has a fault.
    """
    rng, alignment, camera = (
        np.random.default_rng([seed, 3]),
        Alignment(seed, length_m),
        _FastenerCamera(mount),
    )
    sleeper_count = int(1000 * (length_m + 3 * mount.frame_m) / bed.spacing_mm)
    conditions = np.where(
        rng.random((sleeper_count, 4)) < fault_fraction,
        rng.choice(bed.fastening.faults, (sleeper_count, 4)),
        "normal",
    )
    centres_mm = 1000 * np.arange(mount.frame_m, length_m + mount.frame_m, (1 - _OVERLAP) * mount.frame_m)
    with write_directory_atomically(output_directory) as staging_directory:
        alignment.write_route(staging_directory / "route.geojson")
        for name, right_mm in [("left", 0), ("right", 1000 * mount.baseline_m)][: 1 + bool(mount.baseline_m)]:
            frames = (
                camera.render_frame(bed, seed, conditions, right_mm, centre_mm) for centre_mm in centres_mm
            )
            write_frames(staging_directory / name, (add_sensor_noise(rng, frame, 2) for frame in frames))
        camera.write_run_config(staging_directory)
        log = [f"{number},{km:.6f}" for number, km in enumerate(alignment.to_km(centres_mm / 1000))]
        (staging_directory / "odometry.csv").write_text("\n".join(["frame,km", *log, ""]))
        behind_mm, ahead_mm = camera.extent_mm
        truth = []
        for (sleeper, seat), condition in np.ndenumerate(conditions):
            (rail, outward), along_mm = SEATS[seat], sleeper * bed.spacing_mm
            if centres_mm[0] + behind_mm < along_mm < centres_mm[-1] + ahead_mm and (
                rail > 0 or not mount.height_m
            ):
                lateral_m = (rail * RAIL_MM + outward * CENTRE_MM) / 1000
                truth.append(
                    {
                        "km": float(alignment.to_km(along_mm / 1000)),
                        "rail": "right" if rail > 0 else "left",
                        "side": "field" if rail == outward else "gauge",
                        "condition": condition,
                        "lateral_m": lateral_m,
                        "height_m": (_CLIP_HEIGHT_MM - RAIL_HEIGHT_MM) / 1000,
                        "geometry": Point(alignment.to_grid(along_mm / 1000, lateral_m)),
                    }
                )
        return write_ground_truth(staging_directory, output_directory, len(centres_mm), {"fasteners": truth})


class _FastenerCamera:
    def __init__(self, mount: Mount) -> None:
        self.mount, self.tilt = mount, np.radians(mount.tilt_deg)
        self.mm_per_px = 1000 * mount.frame_m / mount.side_px
        self.height_mm = 1000 * (mount.height_m or 0) + RAIL_HEIGHT_MM
        self.focal_px = self.height_mm / self.mm_per_px
        half_angles = np.arctan(mount.side_px / 2 / self.focal_px) * np.array([-1, 1])
        self.clip_distance_mm = self.height_mm - (_CLIP_HEIGHT_MM if mount.height_m else 0)
        self.extent_mm = self.clip_distance_mm * (np.tan(self.tilt + half_angles) - np.tan(self.tilt))

    def render_frame(
        self, bed: Trackbed, seed: int, conditions: Array, right_mm: float, centre_mm: float
    ) -> Array:
        def get_condition(sleeper: int, seat: int) -> str:
            return str(conditions[sleeper % len(conditions), seat])

        side, step = self.mount.side_px, self.mm_per_px
        if not self.mount.height_m:
            corner = (-side * step / 2, centre_mm + side * step / 2)
            return render_trackbed(bed, seed, get_condition, corner, (side, side), step)[0]
        position_mm = np.array([RAIL_MM + right_mm, centre_mm - self.clip_distance_mm * np.tan(self.tilt)])
        corners_px = np.array([[0, 0], [side, 0], [side, side], [0, side]])
        x, y = ((corners_px - side / 2) / self.focal_px).T
        ahead, down = np.sin(self.tilt) - y * np.cos(self.tilt), np.cos(self.tilt) + y * np.sin(self.tilt)
        ground = (position_mm + self.height_mm * np.column_stack([x, ahead]) / down[:, None]) * (1, -1) / step
        # All frames are sampled from one grid on the sleeper plane, so stereo pairs agree to sub-pixel level.
        low, high = np.floor(ground.min(axis=0)), np.ceil(ground.max(axis=0))
        width, height = (high - low).astype(int).tolist()
        plan = render_trackbed(
            bed,
            seed,
            get_condition,
            low * (step, -step),
            (width, height),
            step,
            (*position_mm, self.height_mm),
        )[0]
        warp = cv2.getPerspectiveTransform(
            *(np.float32(corners - 0.5) for corners in (ground - low, corners_px))
        )
        return np.asarray(cv2.warpPerspective(plan, warp, (side, side), borderMode=cv2.BORDER_REPLICATE))

    def write_run_config(self, directory: Path) -> None:
        mount = self.mount
        text = (
            f'route = "{ROUTE_ID}"\ntrack = "1"\ntrack_offset_m = 0\ndate = {SURVEY_DATE}\n'
            'facing = "rising"\nsimulated = true\n\n[[camera]]\nname = "top"\nframes = "left"\n'
            f'sees = "fasteners"\nforward = "up"\nrail = "{"right" if mount.height_m else "both"}"\n'
            f"frame_length_m = {np.ptp(self.extent_mm) / 1000:.4f}\n"
        )
        if mount.height_m:
            text += f"height_m = {mount.height_m}\ntilt_deg = {mount.tilt_deg}\n"
        if mount.baseline_m:
            text += 'stereo = { frames = "right", calibration = "rig.json" }\n'
            values = {
                "size_px": mount.side_px,
                "focal_px": self.focal_px,
                "centre_px": (mount.side_px - 1) / 2,
            }
            lens = {name: [value] * 2 for name, value in values.items()}
            rig = {"left": lens, "right": lens, "translation_m": [-mount.baseline_m, 0, 0]}
            (directory / "rig.json").write_text(json.dumps(rig))
        (directory / "run.toml").write_text(text)
