import numpy as np
import pandas as pd
import pytest
from pyproj import CRS

from rail_gis.errors import RailGisError
from rail_gis.geo.crs import to_lonlat
from rail_gis.geo.linear_referencing.chainage import Chainage, Section
from rail_gis.geo.linear_referencing.polyline import Polyline
from rail_gis.geo.linear_referencing.route import Route, Track
from rail_gis.vehicle.odometry.frame_positions import locate_frames
from rail_gis.vehicle.run_config import RunConfig

NAN = np.nan
AXIS = Polyline(np.array([(500_000.0, 5_600_000), (503_000, 5_600_000)]))
# A gap from km 11 to 11.1, and an over-length in which km 12 to 12.1 comes twice.
SECTIONS = [(0, 1000, 10, 11), (1000, 1900, 11.1, 12), (1900, 2000, 12, 12.1, 11.9), (2000, 3000, 12, 13)]
TRACKS = [Track("drawn", AXIS.measure_to_point([0, 1500], 4.5))]
ROUTE = Route("R", CRS.from_epsg(25832), AXIS, Chainage(Section(*s) for s in SECTIONS), tracks=TRACKS)
CAMERA = {"name": "top", "frames": "top", "sees": "fasteners", "rail": "both", "forward": "up"}


@pytest.fixture
def locate(tmp_path):
    def locate(log, frames, camera=(), **settings):
        text = log.replace(" | ", "\n") if isinstance(log, str) else pd.DataFrame(log).to_csv(index=False)
        (tmp_path / "odometry.csv").write_text(text)
        defaults = {"route": "R", "track": "1", "track_offset_m": -2, "facing": "rising", "folder": tmp_path}
        run = RunConfig.model_validate(
            defaults | settings | {"camera": [CAMERA | {"frame_length_m": 2} | dict(camera)]}
        )
        return next(locate_frames(run, [frames], ROUTE))

    return locate


def approx_m(values, tolerance_m=1e-3):
    return pytest.approx(np.asarray(values), abs=tolerance_m, nan_ok=True)


@pytest.mark.parametrize(
    ("log", "frames", "expected_m"),
    [
        ("frame,km | 4,10.104 | 0,10.1 | 0,10.1", [0, 1, 4, 5], [100, 101, 104, NAN]),
        ("frame,km | 0,10.99 | 1, | 2,11.11", [1, 2], [1000, 1010]),
        ("frame,km | 0,10.5 | 1,10.49 | 2,10.49 | 3,10.5", [0, 1, 2, 3], [500, 490, 490, 500]),
        ("Frame;KM | 0;11,9 + 150 | 1;12,0 + 50", [0, 1], [1950, 2050]),
        ("camera,frame,km | side,0,10.9 | TOP,0,10.1", [0], [100]),
        ("image,km | cam2_007.jpg,10.1 | cam2_009.jpg,10.102", [8], [101]),
        ("frame,distance_m,km | 0,50, | 1,60,10.1 | 2,80,", [0, 2], [90, 120]),
        ("frame,distance_m,km | 0,0,10.9 | 1,202, | 2,404,10.5 | 3,505,", [1, 3], [700, 400]),
        ("frame,distance_m,km | 0,0,10.1 | 1,10,99 | 2,20,", [1, 2], [NAN, 120]),
        ("frame,distance_m,km | 0,,10.1 | 1,3, | 2,6,10.106 | 3,9,", [0, 1], [NAN, 103]),
        ("frame,distance,direction,km | 0,0,1,10.1 | 1,30,1, | 2,40,-1,", [1, 2], [130, 120]),
    ],
)
def test_locate_frames_interpolates_log_by_frame(locate, log, frames, expected_m):
    assert locate(log, frames).measure_m == approx_m(expected_m)


@pytest.mark.parametrize("true_m", [np.arange(1800, 2200, 0.25), np.arange(2050, 1800, -7.0)])
def test_locate_frames_resolves_repeated_km_by_motion(locate, true_m):
    frames = np.arange(len(true_m))
    assert locate({"frame": frames, "km": ROUTE.measure_to_km(true_m)}, frames).measure_m == approx_m(true_m)


def test_locate_frames_smooths_km_with_metre_resolution(locate):
    frames = np.arange(200)
    true_m = 100.1 + frames / 4
    positions = locate({"frame": frames, "km": ROUTE.measure_to_km(true_m).round(3)}, frames)
    assert positions.measure_m[4:-4] == approx_m(true_m[4:-4], 0.13)


@pytest.mark.parametrize(
    ("km", "cause"),
    [("99", "runs from 10.000 to 13.000"), ("11.05", "jump"), ("10.9", "far"), ("?", "not a km")],
)
def test_locate_frames_skips_only_frames_next_to_invalid_km(locate, km, cause):
    values = [10.1 + i / 500 for i in range(8)]
    values[3] = km
    positions = locate({"frame": np.arange(8) * 2, "km": values}, np.arange(15))
    assert np.flatnonzero(~positions.is_located).tolist() == [5, 6, 7]
    assert all(cause in reason for reason in positions.reason[5:8])
    assert not any(positions.reason[positions.is_located])


def test_locate_frames_corrects_wheel_drift_through_stop_and_reversing(locate):
    true_m = np.r_[np.arange(100, 900), np.full(50, 900), np.arange(900, 850, -1), np.arange(850, 1700)]
    frames = np.arange(len(true_m))
    km = np.where(np.isin(frames, [50, 700, 1600]), ROUTE.measure_to_km(true_m), NAN)
    positions = locate({"frame": frames, "distance_m": true_m * 1.02 + 7, "km": km}, frames)
    assert positions.measure_m == approx_m(true_m)
    assert positions.accuracy_m[1150] > positions.accuracy_m[700]


def test_locate_frames_skips_frames_next_to_wrong_fix(locate):
    log = "frame,distance_m,km | 0,0,10.1 | 1,100, | 2,200,10.3 | 3,300, | 4,400,10.9"
    assert locate(log, range(5)).measure_m == approx_m([100, 200, 300, NAN, NAN])


@pytest.mark.parametrize(
    ("first", "last", "start"),
    [
        ("100", "110", 102),
        ("2026-05-12T23:59:55", "2026-05-13T00:00:05.0", "2026-05-12 23:59:57"),
        ("12.05.2026 09:00:00", "12.05.2026 09:00:10", "2026-05-12 09:00:02"),
        ("2026-05-12T07:00:00Z", "2026-05-12T07:00:10Z", "2026-05-12T09:00:02+02:00"),
        ("5/13/2026 09:00:00", "5/13/2026 09:00:10", "13/05/2026 09:00:02"),
        ("5/13/2026 11:59:55 AM", "5/13/2026 12:00:05 PM", "2026-05-13 11:59:57"),
        ("11:59:55 pm", "12:00:05 am", "23:59:57"),
        ("13 May 2026 09:00:00", "13-MAY-2026 09:00:10", "13-05-2026, 09:00:02"),
        ("2026-05-12 07:00:00 UTC", "2026-05-12 07:00:10 UTC", "2026-05-12T07:00:02Z"),
        ("23:59:55", "00:00:05", "23:59:57"),
        ("23:59:59", "00:00:09", "00:00:01"),
    ],
)
def test_locate_frames_interpolates_log_by_time(locate, first, last, start):
    positions = locate(
        {"time": [first, last], "km": [10.1, 10.2]}, [0, 25, 999], {"fps": 25, "start_time": start}
    )
    assert positions.measure_m == approx_m([120, 130, NAN])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("time,km | 2026-05-13 09:32:10,10.1 | 0000-05-13 09:32:25,10.2", "line 3.*is not a time"),
    ],
)
def test_locate_frames_raises_when_year_out_of_range(locate, log, cause):
    with pytest.raises(RailGisError, match=cause):
        locate(log, [0])


def test_locate_frames_reads_frame_times_file(locate, tmp_path):
    (tmp_path / "times.csv").write_text("frame,time\n1,0.5\n2,7\n")
    assert locate("time,km | 0,10.1 | 10,10.2", [1, 2, 3], {"times": "times.csv"}).measure_m == approx_m(
        [105, 170, NAN]
    )


@pytest.mark.parametrize(("facing", "expected_m"), [("rising", 103), ("falling", 97)])
def test_locate_frames_applies_camera_offset_in_facing_direction(locate, facing, expected_m):
    assert locate("frame,km | 0,10.1", [0], {"offset_m": 3}, facing=facing).measure_m == approx_m(
        [expected_m]
    )


def test_locate_frames_assigns_tracks_by_range_and_geometry(locate):
    tracks = [
        {"name": "3", "km_to": 10.2, "offset_m": 9},
        {"name": "drawn", "km_from": 11.8, "km_to": "10+500"},
    ]
    positions = locate("frame,km | 0,10.1 | 2,10.3 | 5,10.6 | 15,11.7", [0, 2, 5, 15], tracks=tracks)
    assert positions.track.tolist() == ["3", "1", "drawn", None]
    assert positions.track_offset_m == approx_m([9, -2, 4.5, NAN])
    assert "no line for track drawn" in positions.reason[3]


def make_gnss_log(true_m, errors_m):
    lon, lat = to_lonlat(ROUTE.crs, ROUTE.measure_to_point(true_m, -2) + errors_m).T
    return {"frame": np.arange(len(true_m)), "time": np.arange(len(true_m)) / 2, "lon": lon, "lat": lat}


def test_locate_frames_bridges_gnss_outliers_when_reversing(locate):
    frames = np.arange(400)
    true_m = 200 + 900 * np.sin(frames / 150)
    errors_m = np.random.default_rng(0).normal(0, 0.3, (400, 2))
    errors_m[100:130] += (40, 150)
    errors_m[300:305] += (60, 0)  # along the track, where only the motion shows it
    positions = locate(make_gnss_log(true_m, errors_m), frames)
    assert positions.measure_m == approx_m(true_m, 1)
    assert positions.bridged[np.r_[100:130, 300:305]].all()
    assert positions.bridged.sum() < 42
    assert (np.abs(positions.measure_m - true_m) < positions.accuracy_m).all()


@pytest.mark.parametrize(
    ("column", "valid", "invalid"),
    [
        ("position_type", "NARROW_INT3", "PROPAGATED"),
        ("Solution Status", "SOL_COMPUTED", "INSUFFICIENT_OBS"),
        ("GPS Quality", 1, 6),
        ("fix_quality", "4 - RTK fixed", "6 - estimated"),
        ("fixType", 3, 1),
        ("fix_type", 6, 0),
        ("fix", 1, 6),
        ("fix", "3d", "Dead reckoning"),
        ("fix_mode", "GNSS+DR", "DR"),
        ("status", "A", "V"),
        ("status", 0, -1),
        ("valid", True, False),
        ("numSV", 9, 0),
        ("HDOP", 0.9, 99.9),
    ],
)
def test_locate_frames_bridges_invalid_fixes(locate, column, valid, invalid):
    frames = np.arange(200)
    true_m, is_invalid = 100 + 4.0 * frames, (frames >= 60) & (frames < 140)
    drift_m = is_invalid * 60 * np.sin((frames - 60) * np.pi / 80) ** 2  # too smooth to be an outlier
    log = make_gnss_log(true_m + drift_m, 0) | {column: [invalid if flag else valid for flag in is_invalid]}
    positions = locate(log, frames)
    assert positions.measure_m == approx_m(true_m, 0.5)
    assert positions.bridged.tolist() == is_invalid.tolist()


def test_locate_frames_raises_when_no_fix_is_valid(locate):
    with pytest.raises(RailGisError, match="fix quality marks every position"):
        locate(make_gnss_log(np.arange(100, 200, 10), 0) | {"position_type": "PROPAGATED"}, [0])


def test_locate_frames_raises_when_lon_and_lat_swapped(locate):
    log = make_gnss_log(np.arange(100, 200, 10), 0)
    with pytest.raises(RailGisError, match="swapped"):
        locate(log | {"lon": log["lat"], "lat": log["lon"]}, [0])


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        ("frame,km | 0,10100 | 1,10101", {}, "look like metres"),
        ("frame,km | 0,50", {}, "line 2: km 50 is off route R"),
        ("frame,km | 0,12.05", {}, "repeats"),
        ("frame,km | 0,10.1 | 0,10.2", {}, "line 3.*twice"),
        ("frame,km | first,10.1", {}, "not a frame number"),
        ("frame,km", {}, "no rows"),
        ("frame,distance_m | 0,1", {}, "at least one fix"),
        ("frame,distance_m,km | 0,0,10.1 | 1,0.1, | 2,0.2,10.3", {}, "200 m from the fix before"),
        ("camera,frame,km | side,0,10.1", {}, "no rows for camera top"),
        ("time,km | 0,10.1", {}, "fps and start_time"),
        ("time,km | 05/12/2026 09:00,10.1", {}, "not a time"),
        (
            "time,km | 2026-05-12T09:00Z,10.1",
            {"camera": {"fps": 1, "start_time": "2026-05-12 09:00"}},
            "zone",
        ),
        ("frame,km | 0,10.1", {"track_offset_m": None}, "track_offset_m = 0"),
        ("frame,km | 0,10.1", {"tracks": [{"name": "a"}, {"name": "b", "km_from": 10.5}]}, "overlaps"),
    ],
)
def test_locate_frames_raises_when_log_invalid(locate, log, options, cause):
    with pytest.raises(RailGisError, match=cause):
        locate(log, [0], **options)
