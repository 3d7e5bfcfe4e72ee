import cv2
import numpy as np
import pytest

from rail_gis import RailGisError
from rail_gis.geo.linear_referencing import intervals
from rail_gis.vehicle.frame_sources import FrameTransform, open_frames
from rail_gis.vehicle.run_config import CameraConfig
from rail_gis.vision.images import resize_image


def make_camera(**settings):
    defaults = {"name": "top", "frames": "top", "sees": "fasteners", "rail": "both", "frame_length_m": 2.0}
    return CameraConfig(**{**defaults, "forward": "up", **settings})


@pytest.mark.parametrize("forward", ["up", "down", "left", "right"])
def test_to_stored_inverts_frame_transform(forward):
    stored = np.zeros((200, 300, 3), np.uint8)
    stored[60:100, 30:90] = 255
    framing = FrameTransform.from_camera(
        make_camera(forward=forward, frame_width_m=3.0, rows=(20, 180)), (300, 200), 0.005
    )
    left, top, width, height = cv2.boundingRect(
        resize_image(framing.crop_and_rotate(stored), *framing.size)[..., 0] // 128
    )
    box = framing.to_stored(np.array([[left, top, left + width, top + height]]))
    assert box[0] == pytest.approx([30, 60, 90, 100], abs=1)


def test_frame_transform_raises_when_rows_exceed_frame():
    with pytest.raises(RailGisError, match="only 200 pixels high"):
        FrameTransform.from_camera(make_camera(rows=(20, 480)), (300, 200), 0.005)


def test_video_iter_batches_returns_requested_frames(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "top.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 48))
    for number in range(40):
        writer.write(np.full((48, 64, 3), 5 * number, np.uint8))
    writer.release()
    video = open_frames(tmp_path / "top.avi")
    batches = [np.array([0, 1, 7]), np.array([20, 39])]
    decoded = video.iter_batches(
        batches, FrameTransform.from_camera(make_camera(), video.read_stored_size(), 0.05)
    )
    assert len(video.numbers) == 40
    assert [round(frame.mean() / 5) for batch in decoded for frame in batch.frames] == [0, 1, 7, 20, 39]


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ([], "top", "no such directory or video"),
        (["top.mp4"], "top.mp4", "not a video"),
        (["top/a_1.jpg", "top/b_001.jpg"], "top", "frame number 1"),
        (["top/first.jpg"], "top", "has a number"),
    ],
)
def test_open_frames_raises_when_source_unusable(tmp_path, files, path, message):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"text")
    with pytest.raises(RailGisError, match=message):
        open_frames(tmp_path / path)


def test_intervals_merge_subtract_and_contain():
    merged = intervals.merge_intervals(np.array([[8, 9], [0, 5], [1, 2], [5.5, 6]]), bridge_m=1)
    assert merged.tolist() == [[0, 6], [8, 9]]
    assert intervals.subtract_intervals(merged, np.array([[-1, 1], [2, 3], [7, 10]])).tolist() == [
        [1, 2],
        [3, 6],
    ]
    assert intervals.is_in_intervals(merged, np.array([-1, 3, 7, 8.5])).tolist() == [False, True, False, True]
