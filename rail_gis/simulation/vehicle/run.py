"""A simulated run of a measuring vehicle: web cameras on both rails, and one camera above the track."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from shapely import LineString, Point

from rail_gis.array_types import Array
from rail_gis.execution.executor import get_cpu_count
from rail_gis.io.atomic_write import write_directory_atomically
from rail_gis.progress import Progress, ignore_progress
from rail_gis.simulation.alignment import RAIL_OFFSET_M, ROUTE_ID, TRACK_OFFSET_M, Alignment
from rail_gis.simulation.output import LATER_DATE, SURVEY_DATE, SimulationResult, Truth, write_ground_truth
from rail_gis.simulation.textures import add_sensor_noise, choose_item
from rail_gis.simulation.vehicle.change_scenarios import (
    change_fastener_conditions,
    get_unsurveyed_interval_m,
    insert_segment,
    renew_rail,
)
from rail_gis.simulation.vehicle.fastener_renderer import CENTRE_MM
from rail_gis.simulation.vehicle.rail_segments import SimulatedRailSegment, build_web, generate_rail
from rail_gis.simulation.vehicle.trackbed_renderer import BURIED, SEATS, Trackbed, render_trackbed
from rail_gis.simulation.vehicle.web_renderer import Lighting, Web, add_background, render_web

WEB_PX, WEB_FRAME_M, WEB_STEP_M = 640, 0.34, 0.25
WEB_ROWS = (160, 480)
TOP_PX, TOP_FRAME_M, TOP_STEP_M = (960, 800), 2.0, 1.5
_STRIP_FRAMES = 4  # a strip this short stays in the processor's cache
_RAILS = {-1: "left", 1: "right"}
_FAULT_FRACTION = 0.02


@dataclass(frozen=True)
class _CameraStream:
    name: str
    settings: str  # its lines in run.toml
    along_m: Array  # of each frame's centre
    frames: Iterator[Array]


def simulate_run(
    folder: Path,
    seed: int = 0,
    *,
    length_m: float = 100,
    both_sides: bool = True,
    later: bool = False,
    next_track: bool = False,
    odometry_offset_m: float = 0,
    progress: Progress = ignore_progress,
) -> SimulationResult:
    """Render a measuring vehicle's run with its ground truth.

    Writes a directory of frames for each camera, `run.toml`, `odometry.csv`, `route.geojson` and
    `truth.gpkg`.

    Args:
        folder: The output directory, which must be new or empty.
        seed: The random seed. The same seed gives the same run, on the same route as `simulate_flight`.
        length_m: The length of the run, in metres.
        both_sides: Whether to record both sides of each rail. If False, only the field sides are recorded,
            and every mark is on that side.
        later: Whether to simulate the same track one year later, in the opposite direction, with renewed
            rail, changed fastener conditions and one unrecorded interval.
        next_track: Whether to run on the route's other track.
        odometry_offset_m: A constant error added to every chainage in the odometry log, in metres.
        progress: Called with the stage, the number of frames rendered and their total.

    Returns:
        The output directory, the frame count and the row counts of the ground truth.

    Raises:
        InputError: If `folder` is not empty.
    """
    folder = Path(folder)
    run = _RunBuilder(seed, length_m, later, next_track)
    sides = ["field", "gauge"] if both_sides else ["field"]
    cameras = [
        *(camera for rail in _RAILS for camera in run.build_web_cameras(rail, sides)),
        run.build_top_camera(),
    ]
    with write_directory_atomically(folder) as staging_directory:
        run.alignment.write_route(staging_directory / "route.geojson")
        run.write_config_and_odometry(staging_directory, cameras, odometry_offset_m)
        totals = list(accumulate(len(camera.along_m) for camera in cameras))
        with ThreadPoolExecutor(get_cpu_count()) as executor:
            writes = executor.map(
                lambda camera: write_frames(staging_directory / camera.name, camera.frames), cameras
            )
            for done, _ in zip(totals, writes, strict=True):
                progress("Rendering frames", done, totals[-1])
        return write_ground_truth(staging_directory, folder, totals[-1], run.truth)


def write_frames(directory: Path, frames: Iterable[Array]) -> None:
    """Create `directory`, and write the BGR `frames` into it as numbered JPEG files."""
    directory.mkdir()
    for number, pixels in enumerate(frames):
        (directory / f"{number:06d}.jpg").write_bytes(simplejpeg.encode_jpeg(pixels, 82, "BGR", "420"))


class _RunBuilder:
    """Builds a run's cameras and ground truth.

    `rng` generates the railway, with the same sequence of draws in every year. `survey_rng` generates all
    that differs between surveys.
    """

    def __init__(self, seed: int, length_m: float, later: bool, next_track: bool) -> None:
        self.seed, self.length_m, self.later = seed, length_m, later
        self.rng = np.random.default_rng([seed, 2])
        self.alignment = Alignment(seed, length_m)
        self.direction = choose_item(self.rng, [1, -1])  # 1 towards rising km
        self.track, self.track_offset_m = choose_item(
            self.rng, [("1", TRACK_OFFSET_M), ("2", -TRACK_OFFSET_M)]
        )
        if next_track:
            self.track, self.track_offset_m = "21"[int(self.track) - 1], -self.track_offset_m
            self.rng = np.random.default_rng([seed, 4])
        self.survey_rng = np.random.default_rng([seed, 5, next_track]) if later else self.rng
        self.direction *= -1 if later else 1
        layers = ("rail_segments", "rail_joints", "rolling_marks", "fasteners", "changes")
        self.truth: Truth = {layer: [] for layer in layers}
        if later:
            km_from, km_to = self.alignment.to_km(get_unsurveyed_interval_m(length_m))
            row = self._build_row(
                float(np.mean(get_unsurveyed_interval_m(length_m))), 1, km_from=km_from, km_to=km_to
            )
            self.truth["changes"].append(row | {"change": "not_covered", "asset_id": None, "rail": None})

    def _build_row(self, along_m: float, rail: int, lateral_m: float = 0, **fields: Any) -> dict[str, Any]:
        offset_m = self.track_offset_m + rail * RAIL_OFFSET_M + lateral_m
        location = {"km": float(self.alignment.to_km(along_m)), "offset_m": offset_m, "rail": _RAILS[rail]}
        point = Point(self.alignment.to_grid(along_m, offset_m))
        # The ID derives from the position, so an unchanged asset has the same ID in every year.
        names = self.track, _RAILS[rail], fields.get("side"), fields.get("year"), f"{along_m:.2f}"
        asset_id = "/".join(str(name) for name in names if name)
        return {
            "asset_id": asset_id,
            "route": ROUTE_ID,
            "track": self.track,
            "geometry": point,
            **location,
            **fields,
        }

    def _record_change(self, change: str, layer: str, row: dict[str, Any], **values: str) -> None:
        names = ("asset_id", "route", "track", "geometry", "km", "km_from", "km_to", "rail")
        location = {name: row[name] for name in names if name in row}
        self.truth["changes"].append({"change": change, "layer": layer, **location, **values})

    def _compute_frame_centres(self, step_m: float) -> list[Array]:
        """Return the frame centres in metres, in driving order, as one array for each recorded interval."""
        along_m = np.arange(step_m * (self.survey_rng.random() if self.later else 0.5), self.length_m, step_m)
        from_m, to_m = get_unsurveyed_interval_m(self.length_m)
        intervals = [along_m[along_m < from_m], along_m[along_m > to_m]] if self.later else [along_m]
        return [interval[:: self.direction] for interval in intervals[:: self.direction]]

    def build_web_cameras(self, rail: int, sides: list[str]) -> list[_CameraStream]:
        original_segments = generate_rail(self.rng, self.length_m, sides)
        fishplates = [bool(self.rng.random() < 0.15) for _ in original_segments[1:]]
        segments = (
            renew_rail(self.survey_rng, original_segments, self.length_m, sides, plug=rail > 0)
            if self.later
            else original_segments
        )
        self._record_segments(rail, original_segments, segments)
        cameras = []
        for side in sides:
            # Seen from the right of a rail, km rise to the right.
            rightward = rail if side == "field" else -rail
            web, marks = build_web(self.rng, original_segments, fishplates, side, rightward)
            for new in filter(_is_new, segments):
                web, marks = insert_segment(self.survey_rng, web, marks, new, side, rightward)
            self.truth["rolling_marks"] += [
                self._build_row(along_m, rail, side=side, text=segment.text, **_get_mark_fields(segment))
                for along_m, segment in marks
            ]
            vehicle_side = _RAILS[rail * self.direction]
            settings = (
                f'sees = "web"\nrail = "{vehicle_side}"\nside = "{side}"\nframe_length_m = {WEB_FRAME_M}\n'
            )
            intervals = self._compute_frame_centres(WEB_STEP_M)
            frames = _render_web_frames(
                self.survey_rng.spawn(1)[0], web, [rightward * along_m for along_m in intervals]
            )
            settings += f"rows = {list(WEB_ROWS)}\n"
            cameras.append(
                _CameraStream(f"{vehicle_side}_{side}", settings, np.concatenate(intervals), frames)
            )
        return cameras

    def _record_segments(
        self, rail: int, original_segments: list[SimulatedRailSegment], segments: list[SimulatedRailSegment]
    ) -> None:
        for segment in segments:
            along_m = np.linspace(segment.from_m, segment.to_m, 20)
            line = LineString(self.alignment.to_grid(along_m, self.track_offset_m + rail * RAIL_OFFSET_M))
            km_from, km_to = self.alignment.to_km(along_m[[0, -1]])
            extent = {"km_from": km_from, "km_to": km_to, "is_repair": segment.is_repair}
            row = self._build_row(along_m.mean(), rail, **_get_mark_fields(segment), **extent)
            self.truth["rail_segments"].append(row | {"geometry": line})
            if _is_new(segment):
                self._record_change("changed", "rail_segments", row)
        for segment in segments[1:]:
            self.truth["rail_joints"].append(self._build_row(segment.from_m, rail))
            if segment.from_m not in [old.from_m for old in original_segments]:
                self._record_change("new", "rail_joints", self.truth["rail_joints"][-1])

    def _generate_conditions(self, bed: Trackbed, along_m: Array) -> Array:
        """Return the (sleeper, seat) conditions, and add the recorded fasteners to the ground truth."""
        rng = self.rng
        conditions = np.full((int(1000 * self.length_m / bed.spacing_mm) + 8, 4), "normal", object)
        is_faulty = rng.random(conditions.shape) < _FAULT_FRACTION
        conditions[is_faulty] = rng.choice(bed.fastening.faults, is_faulty.sum())
        if bed.bearer != "slab":
            for first in rng.integers(8, len(conditions) + 8, rng.poisson(self.length_m / 150)):
                conditions[first : first + rng.integers(1, 5), rng.integers(4)] = BURIED
        sleepers_m = np.arange(len(conditions)) * bed.spacing_mm / 1000
        frame_distance_m = np.array([np.abs(along_m - sleeper_m).min() for sleeper_m in sleepers_m])
        earlier = conditions
        if self.later:
            is_recorded = (
                (frame_distance_m < TOP_STEP_M / 2)
                & (sleepers_m > 0)
                & (sleepers_m < self.length_m - TOP_STEP_M)
            )
            conditions = change_fastener_conditions(
                self.survey_rng, earlier, list(bed.fastening.faults), is_recorded
            )
        for (sleeper, seat), condition in np.ndenumerate(conditions):
            rail, outward = SEATS[seat]
            if frame_distance_m[sleeper] < TOP_FRAME_M / 2:
                side, lateral_m = "field" if rail == outward else "gauge", outward * CENTRE_MM / 1000
                row = self._build_row(
                    float(sleepers_m[sleeper]), rail, lateral_m, side=side, condition=condition
                )
                self.truth["fasteners"].append(row)
                if condition != earlier[sleeper, seat]:
                    self._record_change(
                        "changed",
                        "fasteners",
                        row,
                        old_value=str(earlier[sleeper, seat]),
                        new_value=condition,
                    )
        return conditions

    def build_top_camera(self) -> _CameraStream:
        rng, bed = self.survey_rng, Trackbed.sample_random(self.rng)
        along_m = np.concatenate(self._compute_frame_centres(TOP_STEP_M))
        conditions = self._generate_conditions(bed, along_m)
        mm_per_px = 1000 * TOP_FRAME_M / TOP_PX[1]

        def render_frames() -> Iterator[Array]:
            for centre_m in along_m:
                corner_mm = (
                    -TOP_PX[0] / 2 * mm_per_px + rng.normal(0, 4),
                    1000 * (centre_m + TOP_FRAME_M / 2),
                )
                pixels, _, _ = render_trackbed(
                    bed, self.seed, lambda *location: str(conditions[location]), corner_mm, TOP_PX, mm_per_px
                )
                yield add_sensor_noise(
                    rng, np.ascontiguousarray(pixels[:: self.direction, :: self.direction]), 2
                )

        settings = f'sees = "fasteners"\nrail = "both"\nframe_length_m = {TOP_FRAME_M}\nforward = "up"\n'
        return _CameraStream("top", settings, along_m, render_frames())

    def write_config_and_odometry(
        self, directory: Path, cameras: list[_CameraStream], offset_m: float
    ) -> None:
        text = (
            f'route = "{ROUTE_ID}"\ntrack = "{self.track}"\ntrack_offset_m = {self.track_offset_m}\n'
            f"date = {LATER_DATE if self.later else SURVEY_DATE}\n"
            f'facing = "{"rising" if self.direction > 0 else "falling"}"\n'
            'odometry = "odometry.csv"\nsimulated = true\n'
        )
        log = ["camera,frame,km"]
        phase = self.survey_rng.uniform(0, 6)
        for camera in cameras:
            text += f'\n[[camera]]\nname = "{camera.name}"\nframes = "{camera.name}"\n{camera.settings}'
            # The wheel slips a little between fixes, and the trigger jitters.
            error_m = 0.08 * np.sin(camera.along_m / 70 + phase) + self.survey_rng.normal(
                0, 0.001, len(camera.along_m)
            )
            logged = self.alignment.to_km(camera.along_m + offset_m + error_m)
            log += [f"{camera.name},{number},{km:.6f}" for number, km in enumerate(logged)]
        (directory / "run.toml").write_text(text)
        (directory / "odometry.csv").write_text("\n".join(log) + "\n")


def _is_new(segment: SimulatedRailSegment) -> bool:
    return segment.year >= SURVEY_DATE.year


def _get_mark_fields(segment: SimulatedRailSegment) -> dict[str, Any]:
    return {
        name: getattr(segment, name) for name in ("mill", "sign", "steel_grade", "year", "month", "profile")
    }


def _render_web_frames(rng: np.random.Generator, web: Web, intervals_m: list[Array]) -> Iterator[Array]:
    light = Lighting.sample_random(rng, held_out=True, kind="red-green")
    mm_per_px = 1000 * WEB_FRAME_M / WEB_PX
    strips = (
        np.split(interval, range(_STRIP_FRAMES, len(interval), _STRIP_FRAMES)) for interval in intervals_m
    )
    for centres_m in chain.from_iterable(strips):
        lefts_mm = 1000 * (centres_m - WEB_FRAME_M / 2)
        columns = np.round((lefts_mm - lefts_mm.min()) / mm_per_px).astype(int)
        band, _, _ = render_web(rng, web, light, lefts_mm.min(), columns.max() + WEB_PX, mm_per_px)
        top = WEB_ROWS[0] - 2 + round(rng.normal(0, 2))
        strip = add_background(rng, add_sensor_noise(rng, band, 2), light, top, WEB_PX)
        for column in columns:
            yield np.ascontiguousarray(strip[:, column : column + WEB_PX])
