from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from rail_gis import RailGisError
from rail_gis.vehicle.frame_sources import FrameTransform, open_frames
from rail_gis.vision.video import DAMAGED, DROPPED, VideoReader

NOISE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (500, 160), np.uint8), (0, 0), 1.5)
GROUND = cv2.cvtColor(cv2.normalize(NOISE, None, 0, 255, cv2.NORM_MINMAX), cv2.COLOR_GRAY2BGR)
FORMATS = [("libx264", "mp4"), ("libx264", "mkv"), ("libx264", "ts"), ("libx265", "mp4"), ("libx265", "ts")]


def render_frame(number):
    return GROUND[8 * number : 8 * number + 128]


def write_video(path, codec, numbers, times_ms=None, rotation_deg=0):
    options = {"g": "12", "preset": "veryfast"} | (
        {"x265-params": "log-level=none:pools=1"} if codec == "libx265" else {}
    )
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        stream.cctx.width, stream.cctx.height, stream.cctx.time_base = 160, 128, Fraction(1, 1000)
        if rotation_deg:
            stream.set_display_rotation(rotation_deg)
        for index, number in enumerate(numbers):
            frame = av.VideoFrame.from_ndarray(render_frame(number), format="bgr24")
            frame.pts, frame.time_base = times_ms[index] if times_ms else 40 * number, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def classify_frames(reader, numbers):
    return [
        frame if isinstance(frame, str) else cv2.absdiff(frame, render_frame(number)).mean() < 12
        for number, frame in zip(numbers, reader.read_frames(numbers), strict=True)
    ]


@pytest.mark.parametrize(("codec", "suffix"), FORMATS)
def test_reader_keeps_frame_numbers_after_dropped_frames(tmp_path, codec, suffix):
    reader = VideoReader(write_video(tmp_path / f"a.{suffix}", codec, [*range(15), *range(20, 40)]))
    assert (reader.frame_count, reader.frame_rate) == (40, pytest.approx(25))
    assert classify_frames(reader, range(40)) == [True] * 15 + [DROPPED] * 5 + [True] * 20
    assert classify_frames(reader, [38, 3, 3, 27, 11, 40]) == [True] * 5 + [DROPPED]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_reader_keeps_frame_numbers_when_first_frames_are_dropped(tmp_path, suffix):
    reader = VideoReader(write_video(tmp_path / f"a.{suffix}", "libx264", range(5, 20)))
    assert classify_frames(reader, range(20)) == [DROPPED] * 5 + [True] * 15


@pytest.mark.parametrize(("codec", "suffix"), FORMATS)
@pytest.mark.parametrize("block", [bytes(600), np.random.default_rng(1).bytes(600)], ids=["zeros", "random"])
def test_reader_skips_damaged_frames_until_next_keyframe(tmp_path, codec, suffix, block):
    path = write_video(tmp_path / f"a.{suffix}", codec, range(40))
    with av.open(path) as container:
        offset = [packet.pos for packet in container.demux() if packet.is_keyframe][1] + 700
    data = path.read_bytes()
    path.write_bytes(data[:offset] + block + data[offset + len(block) :])
    results = classify_frames(VideoReader(path), range(40))
    assert DAMAGED in results
    assert False not in results
    assert results[:6] + results[-2:] == [True] * 8


@pytest.mark.parametrize(("codec", "suffix"), FORMATS)
def test_reader_skips_frames_predicted_from_lost_packets(tmp_path, codec, suffix):
    intact, path = write_video(tmp_path / f"a.{suffix}", codec, range(40)), tmp_path / f"b.{suffix}"
    with av.open(intact) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(source.demux()):
            if packet.size and not 14 <= index < 19:
                packet.stream = stream
                output.mux(packet)
    expected, frames = (list(VideoReader(video).read_frames(range(40))) for video in (intact, path))
    usable = [number for number, frame in enumerate(frames) if not isinstance(frame, str)]
    assert {*range(8), 38, 39} <= set(usable)
    assert all(np.array_equal(frames[number], expected[number]) for number in usable)


def test_reader_gives_times_of_variable_rate_video(tmp_path):
    times_ms = np.cumsum([0, *np.random.default_rng(0).integers(30, 75, 29)]).tolist()
    reader = VideoReader(write_video(tmp_path / "a.mp4", "libx264", range(30), times_ms))
    assert reader.is_variable_rate
    assert 1000 * reader.times_s == pytest.approx(times_ms, abs=1)
    assert classify_frames(reader, range(30)) == [True] * 30


def test_reader_applies_rotation(tmp_path):
    reader = VideoReader(write_video(tmp_path / "a.mp4", "libx264", range(3), rotation_deg=90))
    assert reader.size_px == (128, 160)
    assert cv2.absdiff(reader.read_frame(1), np.rot90(render_frame(1))).mean() < 12


def test_reader_raises_when_timestamps_restart(tmp_path):
    path = write_video(tmp_path / "a.ts", "libx264", range(20))
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(RailGisError, match="timestamps restart"):
        VideoReader(path)


def test_video_chunks_report_stale_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", "libx264", [0, 1, 1, 1, 4, 5], [0, 40, 80, 120, 160, 200])
    framing = FrameTransform((160, 128), (0, 128), 0, (160, 128), (1, 1))
    chunks = open_frames(path).iter_batches([np.arange(3), np.arange(3, 6)], framing)
    is_skipped = [isinstance(frame, str) for chunk in chunks for frame in chunk.frames]
    assert is_skipped == [False, False, True, True, False, False]
