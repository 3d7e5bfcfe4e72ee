"""A simulated trolley run: a video of both rails at walking pace, and a GPX track from another device."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from pathlib import Path

import av
import cv2
import numpy as np
from gpxpy.gpx import GPX, GPXTrack, GPXTrackPoint, GPXTrackSegment
from numpy.random import Generator
from scipy.signal import lfilter
from shapely import Point

from rail_gis.array_types import Array
from rail_gis.io.atomic_write import write_directory_atomically
from rail_gis.simulation.alignment import ROUTE_ID, Alignment, to_lonlat
from rail_gis.simulation.output import SURVEY_DATE, SimulationResult, write_ground_truth
from rail_gis.simulation.vehicle.fastener_renderer import CENTRE_MM
from rail_gis.simulation.vehicle.trackbed_renderer import RAIL_MM, SEATS, Trackbed, render_trackbed

_SIZE_PX, _MM_PER_PX = (640, 360), 3.5
_FRAME_LENGTH_M = _SIZE_PX[1] * _MM_PER_PX / 1000
_TILE_PX, _MARGIN_PX = 1000, 30
_START_M = 5.0
_LOG_MARGIN_S = 15  # the receiver records before and after the camera
_GNSS_CORRELATION_S, _CORRELATED_FRACTION = 30.0, 0.8  # of the variance
_START_TIME = datetime.combine(SURVEY_DATE, time(9, 30), UTC)


def simulate_trolley_run(
    output_directory: Path,
    seed: int,
    length_m: float,
    gnss_noise_m: float = 3.0,
    clock_error_s: float = 2.0,
    frame_rate: int = 15,
) -> SimulationResult:
    """Write `top.mp4`, `track.gpx`, `run.toml`, `route.geojson` and `truth.gpkg`.

    The trolley changes speed and stops. The camera sways, and a part of the trolley is in view.

    Args:
        output_directory: A new or empty directory.
        seed: The random seed.
        length_m: The length of the run.
        gnss_noise_m: The standard deviation of each horizontal coordinate of a fix.
        clock_error_s: How much `start_time` is later than the true start.
        frame_rate: Frames per second.
    """
    rng, alignment = np.random.default_rng([seed, 4]), Alignment(seed, length_m)
    bed, along_m = Trackbed.sample_random(rng), sample_walk(rng, length_m, frame_rate)
    with write_directory_atomically(output_directory) as directory:
        alignment.write_route(directory / "route.geojson")
        _write_video(directory / "top.mp4", _render_frames(rng, bed, seed, along_m), frame_rate)
        write_gpx(directory / "track.gpx", rng, alignment, along_m, frame_rate, gnss_noise_m)
        (directory / "run.toml").write_text(
            f'route = "{ROUTE_ID}"\ntrack = "1"\ntrack_offset_m = 0\ndate = {SURVEY_DATE}\n'
            'facing = "rising"\nodometry = "track.gpx"\nsimulated = true\n\n[[camera]]\nname = "top"\n'
            'frames = "top.mp4"\nsees = "fasteners"\nrail = "both"\nforward = "up"\n'
            f"frame_length_m = {_FRAME_LENGTH_M:g}\n"
            f"start_time = {(_START_TIME + timedelta(seconds=clock_error_s)).isoformat()}\n"
        )
        first, last = (along_m[[0, -1]] + np.array([-0.5, 0.5]) * _FRAME_LENGTH_M) * 1000 / bed.spacing_mm
        truth = [
            {
                "km": float(alignment.to_km(sleeper_m)),
                "rail": "right" if rail > 0 else "left",
                "side": "field" if rail == outward else "gauge",
                "condition": "normal",
                "geometry": Point(
                    alignment.to_grid(sleeper_m, (rail * RAIL_MM + outward * CENTRE_MM) / 1000)
                ),
            }
            for sleeper_m in np.arange(np.ceil(first), last) * bed.spacing_mm / 1000
            for rail, outward in SEATS
        ]
        return write_ground_truth(directory, output_directory, len(along_m), {"fasteners": truth})


def sample_walk(rng: Generator, length_m: float, frame_rate: int) -> Array:
    """Return the distance along the route at each frame. The speed changes every 2 to 10 s, at times to 0."""
    knots_s = np.cumsum(rng.uniform(2, 10, int(length_m) + 10))
    speeds = rng.uniform(0.8, 1.8, len(knots_s)) * (rng.random(len(knots_s)) > 0.2)
    times_s = np.arange(knots_s[0], knots_s[-1], 1 / frame_rate)
    travelled_m = np.cumsum(np.interp(times_s, knots_s, speeds)) / frame_rate
    return np.asarray(_START_M + travelled_m[travelled_m < length_m])


def write_gpx(
    path: Path, rng: Generator, alignment: Alignment, along_m: Array, frame_rate: int, noise_m: float
) -> None:
    """Write a fix each second for frames at `along_m`, with an error that mostly changes slowly."""
    frame_times_s = np.arange(len(along_m)) / frame_rate
    times_s = np.arange(-_LOG_MARGIN_S, frame_times_s[-1] + _LOG_MARGIN_S)
    true_m = np.interp(times_s, frame_times_s, along_m)
    decay, (innovations, white) = np.exp(-1 / _GNSS_CORRELATION_S), rng.normal(size=(2, len(times_s), 2))
    innovations[1:] *= np.sqrt(1 - decay**2)
    correlated = lfilter([1], [1, -decay], innovations, axis=0)
    error = np.sqrt(_CORRELATED_FRACTION) * correlated + np.sqrt(1 - _CORRELATED_FRACTION) * white
    document, track = GPX(), GPXTrack()
    points = [
        GPXTrackPoint(lat, lon, time=_START_TIME + timedelta(seconds=time_s))
        for time_s, lon, lat in zip(
            times_s, *to_lonlat(alignment.to_grid(true_m) + noise_m * error), strict=True
        )
    ]
    track.segments.append(GPXTrackSegment(points))
    document.tracks.append(track)
    path.write_text(document.to_xml())


def _render_frames(rng: Generator, bed: Trackbed, seed: int, along_m: Array) -> Iterator[Array]:
    width, height = _SIZE_PX
    tile_size = (width + 2 * _MARGIN_PX, _TILE_PX + height + 2 * _MARGIN_PX)

    @lru_cache(1)
    def render_tile(top_px: float) -> Array:
        corner_mm = (-tile_size[0] / 2 * _MM_PER_PX, top_px * _MM_PER_PX)
        return render_trackbed(bed, seed, lambda *_: "normal", corner_mm, tile_size, _MM_PER_PX)[0]

    bracket = cv2.resize(
        rng.integers(0, 120, (8, 20, 3), np.uint8), (160, 64), interpolation=cv2.INTER_NEAREST
    )
    for frame_m in along_m:
        centre_px = 1000 * frame_m / _MM_PER_PX
        top_px = (centre_px // _TILE_PX + 1) * _TILE_PX + height / 2 + _MARGIN_PX
        sway = np.sin(frame_m * np.array([1.3, 2.1, 0.7, 0.3]))
        centre = np.array([tile_size[0] / 2 + 5 * sway[0], top_px - centre_px])
        transform = cv2.getRotationMatrix2D(tuple(centre), 0.7 * sway[1], 1 + 0.01 * sway[2])
        transform[:, 2] += np.array(_SIZE_PX) / 2 - centre
        frame = cv2.convertScaleAbs(
            cv2.warpAffine(render_tile(top_px), transform, _SIZE_PX), alpha=1 + 0.1 * sway[3]
        )
        frame[-64:, 240:400] = bracket
        yield frame


def _write_video(path: Path, frames: Iterator[Array], frame_rate: int) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", frame_rate, {"crf": "23", "preset": "ultrafast", "g": "30"})
        stream.cctx.width, stream.cctx.height = _SIZE_PX
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24")))
        container.mux(stream.encode())
