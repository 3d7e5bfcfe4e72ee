"""A run's settings against its images, and its identity, on rendered ground with known fasteners."""

import re
from datetime import date
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from pyproj import CRS

from rail_gis import RailGisError, check_run, process_run, save_frame
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer, store_routes
from rail_gis.simulation.vehicle.trackbed_renderer import Trackbed, render_trackbed
from rail_gis.vehicle import pipeline

PX_PER_M, FRAME_PX, STEP_PX = 200, 440, 280
FAULTY_SLEEPER, FAULTY_SEAT = 7, 0
SETTINGS = {"frames": "top", "sees": "fasteners", "rail": "both", "forward": "up", "frame_length_m": 2.2}


def render_strip(seed):
    """Render 11 m of track with one missing clip, km rising upwards."""

    def get_condition(sleeper, seat):
        return "missing_clip" if (sleeper, seat) == (FAULTY_SLEEPER, FAULTY_SEAT) else "normal"

    bed = Trackbed.sample_random(np.random.default_rng(3))
    strip = render_trackbed(bed, seed, get_condition, (-1100, 11_000), (FRAME_PX, 2200), 1000 / PX_PER_M)[0]
    return strip, FAULTY_SLEEPER * bed.spacing_mm / 1000


@pytest.fixture(scope="module")
def track():
    return render_strip(0)


@pytest.fixture
def inventory(tmp_path):
    route = Route.from_line("A", CRS(25832), [(500_000, 5_600_000), (500_000, 5_601_000)], km_from=7.0)
    store_routes(tmp_path / "inventory.gpkg", [route])
    return tmp_path / "inventory.gpkg"


def cut_frames(strip, step_px=STEP_PX):
    """Return the frames and the km of their centres; the strip starts at km 7.1."""
    starts = np.arange(len(strip) - FRAME_PX, -1, -step_px)
    km = 7.1 + (len(strip) - starts - FRAME_PX / 2) / PX_PER_M / 1000
    return [strip[start : start + FRAME_PX] for start in starts], km


def write_settings(directory, facing="rising", track="1", date="2026-05-12", **camera):
    lines = ['route = "A"', f'track = "{track}"', "track_offset_m = 0", f"date = {date}"]
    lines += [f'facing = "{facing}"', "[[camera]]", 'name = "top"']
    lines += [f"{key} = {value!r}" for key, value in (SETTINGS | camera).items() if value is not None]
    (directory / "run.toml").write_text("\n".join(lines))
    return directory


def write_run(directory, frames, km, **settings):
    (directory / "top").mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        cv2.imwrite(str(directory / f"top/{number}.bmp"), frame)
    (directory / "odometry.csv").write_text(
        "frame,km\n" + "".join(f"{n},{k:.6f}\n" for n, k in enumerate(km))
    )
    return write_settings(directory, **settings)


def write_video(path, frames_by_time_ms):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "20", "preset": "ultrafast"})
        height, width = next(iter(frames_by_time_ms.values())).shape[:2]
        stream.cctx.width, stream.cctx.height, stream.cctx.time_base = width, height, Fraction(1, 1000)
        for time_ms, pixels in frames_by_time_ms.items():
            frame = av.VideoFrame.from_ndarray(pixels, format="bgr24")
            frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_timed_run(directory, strip, times_ms, fps=25):
    """Write a video of a vehicle at 5 px a millisecond, with a log by time."""
    directory.mkdir()
    frames, km = cut_frames(strip, step_px=5)
    write_video(directory / "top.mp4", {time_ms: frames[time_ms] for time_ms in times_ms})
    (directory / "odometry.csv").write_text(f"time,km\n0,{km[0]:.6f}\n1,{km[0] + 0.025:.6f}\n")
    return write_settings(directory, frames="top.mp4", fps=fps, start_time=0, clock_accuracy_s=0)


def read_faults(inventory):
    fasteners = read_layer(inventory, "fasteners")
    return fasteners[~fasteners["condition"].isin(["normal", "not_assessable"])]


def assert_true_fault(inventory, track):
    (fault,) = read_faults(inventory).itertuples()
    assert (fault.rail, fault.side, fault.condition) == ("left", "field", "missing_clip")
    assert fault.measure_m == pytest.approx(100 + track[1], abs=0.1)
    assert fault.accuracy_m == 1


@pytest.mark.parametrize("seed", range(16))
def test_process_run_rejects_or_corrects_one_wrong_setting(tmp_path, inventory, track, seed):
    rng, key = np.random.default_rng(seed), ["facing", "forward", "rail", "frame_length_m"][seed % 4]
    frames, km = cut_frames(track[0], int(rng.integers(150, 350)))
    quarter_turns, is_falling, order = int(rng.integers(4)), bool(rng.integers(2)), int(rng.choice([1, -1]))
    directions, facings = ["up", "left", "down", "right"], ["rising", "falling"]
    settings = {"facing": facings[is_falling], "forward": directions[quarter_turns]}
    frames = [np.rot90(frame, quarter_turns + 2 * is_falling) for frame in frames[::order]]
    run = write_run(tmp_path / "run", frames, km[::order], **settings)
    assert check_run(run, inventory).warnings == []

    wrong_values = {
        "facing": facings[not is_falling],
        "forward": directions[(quarter_turns + rng.integers(1, 4)) % 4],
        "rail": str(rng.choice(["left", "right"])),
        "frame_length_m": 2.2 * [0.5, 0.85, 1.2, 1.5][seed // 4],
    }
    write_settings(run, **settings | {key: wrong_values[key]})
    if key == "frame_length_m" and 1.8 < wrong_values[key] < 2.7:
        assert "`frame_length_m`" in process_run(run, inventory).warnings[0]
        assert_true_fault(inventory, track)
    else:
        with pytest.raises(RailGisError, match=f"`{key}`"):
            process_run(run, inventory)
        assert read_layer(inventory, "fasteners").empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frame_length_m": 3.3}, r"`frame_length_m` is 3.3, but the frames' overlap gives 2\.(19|2)"),
        ({"forward": "left"}, 'Set forward = "up"'),
        ({"frame_width_m": 3.2}, "`frame_width_m`"),
    ],
)
def test_check_run_without_inventory_names_contradicted_key(tmp_path, track, settings, message):
    with pytest.raises(RailGisError, match=message):
        check_run(write_run(tmp_path, *cut_frames(track[0]), **settings))


@pytest.mark.parametrize(
    ("step_px", "forward"), [(STEP_PX, 'forward = "left"'), (FRAME_PX, "`forward` is missing")]
)
def test_check_run_proposes_missing_scale_and_direction(tmp_path, track, step_px, forward):
    frames, km = cut_frames(track[0], step_px)
    frames = [np.rot90(frame[:300]) if step_px == FRAME_PX else np.rot90(frame[:400]) for frame in frames]
    run = write_run(tmp_path, frames, km, forward=None, frame_length_m=None)
    with pytest.raises(RailGisError, match=forward) as error:
        check_run(run)
    length_m = float(re.search(r"frame_length_m = (\S+) \(from the rails", str(error.value))[1])
    assert length_m == pytest.approx(frames[0].shape[1] / PX_PER_M, rel=0.02)


def test_check_run_raises_when_both_rails_expected_in_frames_of_one(tmp_path, track):
    frames, km = cut_frames(track[0])
    with pytest.raises(RailGisError, match="the frames show one rail"):
        check_run(write_run(tmp_path, [frame[:, :150] for frame in frames], km))


@pytest.mark.parametrize("wrong_setting", [{"facing": "falling"}, {"rail": "right"}, {"side": "gauge"}])
def test_check_run_raises_when_web_moves_against_log(tmp_path, wrong_setting):
    web = cv2.blur(np.random.default_rng(0).integers(0, 256, (100, 1600), np.uint8), (3, 3))
    frames = [web[:, start : start + 340] for start in range(1250, -1, -250)]
    settings = {"sees": "web", "rail": "left", "side": "field", "frame_length_m": 0.34}
    run = write_run(tmp_path, frames, 7 + 0.00025 * np.arange(6), **settings)
    assert check_run(run).warnings == []
    with pytest.raises(RailGisError, match=f"`{next(iter(wrong_setting))}`"):
        check_run(write_settings(run, **settings | wrong_setting))


def test_process_run_widens_accuracy_without_overlap(tmp_path, inventory, track):
    run = write_run(tmp_path / "run", *cut_frames(track[0], FRAME_PX), forward="down")
    assert "not verified" in check_run(run, inventory).warnings[0]
    process_run(run, inventory)
    (fault,) = read_faults(inventory).itertuples()
    assert np.hypot(fault.measure_m - 100 - track[1], 1.75) < fault.accuracy_m


@pytest.mark.parametrize(
    ("times_ms", "skipped"),
    [
        ([0, 40, 160, 200, 240, 280, 320], ["top.mp4#2", "top.mp4#3"]),
        ([0, 31, 85, 127, 190, 222, 280, 329], []),
    ],
    ids=["dropped frames", "variable rate"],
)
def test_process_run_locates_video_frames_by_timestamp(tmp_path, inventory, track, times_ms, skipped):
    result = process_run(write_timed_run(tmp_path / "run", track[0], times_ms), inventory)
    assert [skip.item for skip in result.skipped] == skipped
    assert_true_fault(inventory, track)


@pytest.mark.parametrize("settings", [{"start_time": 0.2}, {"offset_m": -3, "clock_accuracy_s": 0}])
def test_process_run_covers_unverifiable_shift_with_accuracy(tmp_path, inventory, track, settings):
    run = write_timed_run(tmp_path / "run", track[0], range(0, 330, 40))
    process_run(write_settings(run, frames="top.mp4", **{"start_time": 0} | settings), inventory)
    (fault,) = read_faults(inventory).itertuples()
    assert 2.9 < abs(fault.measure_m - 100 - track[1]) < fault.accuracy_m


def test_process_run_leaves_inventory_unchanged_when_frames_are_black(tmp_path, inventory, track):
    frames, km = cut_frames(track[0])
    process_run(write_run(tmp_path / "run", frames[:3], km[:3]), inventory)
    expected = inventory.read_bytes()
    black_frames = np.random.default_rng(0).integers(0, 6, np.shape(frames[:3]), np.uint8)
    with pytest.raises(RailGisError, match=r"no frame can be used.*dark or blank"):
        process_run(write_run(tmp_path / "run", black_frames, km[:3], date="2026-06-12"), inventory)
    assert inventory.read_bytes() == expected


def test_check_run_raises_when_fps_is_wrong(tmp_path, track):
    with pytest.raises(RailGisError, match="`fps`, from 30 to about 25"):
        check_run(write_timed_run(tmp_path / "run", track[0], range(0, 330, 40), fps=30))


def test_save_frame_raises_when_output_cannot_be_written(tmp_path, track):
    run = write_timed_run(tmp_path / "run", track[0], [0, 40])
    (tmp_path / "file").touch()
    with pytest.raises(RailGisError) as error:
        save_frame(run, "top.mp4#1", tmp_path / "file" / "frame.png")
    assert "Errno" not in str(error.value)


def list_surveys(inventory):
    return read_layer(inventory, "surveys")["surveyed_on"].astype(str).str[:10].tolist()


def test_process_run_distinguishes_runs_of_equal_file_sizes(tmp_path, inventory, track):
    frames, km = cut_frames(track[0])
    first = process_run(write_run(tmp_path / "run", frames[:2], km[:2]), inventory)
    second = process_run(write_run(tmp_path / "run", frames[3:5], km[:2], track="2"), inventory)
    assert first.survey_id != second.survey_id
    assert set(read_layer(inventory, "fasteners")["track"]) == {"1", "2"}


def test_process_run_replaces_survey_when_settings_corrected(tmp_path, inventory, track):
    frames, km = cut_frames(track[0])
    first = process_run(write_run(tmp_path / "run", frames[:3], km[:2]), inventory)
    second = process_run(
        write_run(tmp_path / "moved", frames[:3], km[:3], track="2", date="2026-06-12"), inventory
    )
    assert first.survey_id == second.survey_id
    assert list_surveys(inventory) == ["2026-06-12"]
    assert set(read_layer(inventory, "fasteners")["track"]) == {"2"}


def test_process_run_keeps_full_survey_when_excerpt_processed(tmp_path, inventory, track):
    frames, km = cut_frames(track[0])
    process_run(write_run(tmp_path / "run", frames[:3], km[:3]), inventory)
    process_run(write_run(tmp_path / "trial", frames[:1], km[:2]), inventory)
    assert len(list_surveys(inventory)) == 2


@pytest.mark.parametrize(("is_same_run", "expected"), [(True, []), (False, ["2026-05-12"])])
def test_process_run_replaces_format_2_survey_only_for_same_frames(
    tmp_path, inventory, track, monkeypatch, is_same_run, expected
):
    frames, km = cut_frames(track[0])
    run = write_run(tmp_path / "run", frames[:2], km[:2])
    frames_id = compute_fingerprint(np.arange(2).tobytes(), [(run / "top/0.bmp").stat().st_size])
    with monkeypatch.context() as patch:
        patch.setattr(
            pipeline,
            "compute_fingerprint",
            lambda _: compute_fingerprint("A", date(2026, 5, 12), [frames_id]),
        )
        patch.setattr(pipeline, "digest_frames", lambda *_: [])
        process_run(run, inventory)
    if not is_same_run:
        run = write_run(tmp_path / "other", frames[3:5], km[:2])
    process_run(write_settings(run, date="2026-06-12"), inventory)
    assert list_surveys(inventory) == [*expected, "2026-06-12"]


def test_process_run_stores_fasteners_from_video_of_real_frames(tmp_path, inventory, real_data):
    data = real_data / "fasteners-topdown"
    paths = sorted((data / "images/val").iterdir())
    write_video(tmp_path / "top.mp4", {40 * n: cv2.imread(str(path)) for n, path in enumerate(paths)})
    # The frames do not follow each other, so the log sets them 10 m apart.
    (tmp_path / "odometry.csv").write_text("frame,km\n0,7.1\n50,7.6\n")
    write_settings(tmp_path, frames="top.mp4", frame_length_m=2.0, frame_width_m=3.4)

    result = process_run(tmp_path, inventory)

    fasteners = read_layer(inventory, "fasteners").query("condition != 'not_assessable'")
    label_count = sum(
        (np.loadtxt(path, ndmin=2)[:, 0] == 0).sum() for path in (data / "labels/val").iterdir()
    )
    assert (result.images, result.skipped) == (len(paths), [])
    assert len(fasteners) == pytest.approx(label_count, rel=0.1)
    assert (fasteners["condition"] == "normal").mean() > 0.95
    assert fasteners["accuracy_m"].min() > 2
