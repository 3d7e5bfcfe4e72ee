"""Videos of level ground, seen straight down from 40 m while flying north."""

import json
import shutil
from datetime import UTC, date, datetime, timedelta

import av
import cv2
import numpy as np
import pytest

import rail_gis
from rail_gis.drone.sources.base import SourceOptions
from rail_gis.drone.sources.registry import read_source
from rail_gis.errors import InputError
from rail_gis.inventory.photo_cameras import read_stored_photos
from rail_gis.inventory.repository import read_layer
from rail_gis.labeling.aerial.photo_index import PhotoIndex
from rail_gis.vision.video import VideoReader
from rail_gis.vision.video_frames import read_image_or_frame

FRAME_RATE, HEIGHT_M, WIDTH_PX, HEIGHT_PX = 5, 40, 320, 180
PX_PER_M = 24 * 400 / 43.27 / HEIGHT_M  # a 24 mm equivalent lens
START = datetime(2026, 5, 12, 9, tzinfo=UTC)


def fly_steadily(times_s):
    return 10.0 * times_s


def fly_with_stop(times_s):
    return np.interp(times_s, [-100, 5, 9, 13, 100], [-1000, 50, 50, 70, 940])


def write_video(path, duration_s, fly=fly_steadily, blurred=(), gop=FRAME_RATE, seed=0, created_at=None):
    noise = np.random.default_rng(seed).integers(0, 255, (180, 36, 3), np.uint8)
    ground = cv2.resize(noise, (WIDTH_PX, 1600), interpolation=cv2.INTER_NEAREST)
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w", "mp4") as container:
        if created_at:
            container.metadata["creation_time"] = created_at.isoformat()
        stream = container.add_stream("libx264", FRAME_RATE, {"g": str(gop), "preset": "ultrafast"})
        stream.cctx.width, stream.cctx.height = WIDTH_PX, HEIGHT_PX
        for number in range(duration_s * FRAME_RATE):
            top = len(ground) - HEIGHT_PX - round(fly(number / FRAME_RATE) * PX_PER_M)
            pixels = cv2.blur(ground[top : top + HEIGHT_PX], (1, 15 if number in blurred else 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        container.mux(stream.encode())
    return path


def to_latitude(north_m):
    return 48 + north_m / 111_190


def write_srt(video, duration_s, fly=fly_steadily):
    cues = [
        f"{number + 1}\n00:00:{time_s:06.3f} --> 00:00:59.000\n".replace(".", ",")
        + f"2026-05-12 09:00:{time_s:06.3f}\n[focal_len: 24.00] [latitude: {to_latitude(fly(time_s)):.7f}] "
        f"[longitude: 9.000001] [rel_alt: {HEIGHT_M} abs_alt: 440] [gb_yaw: 0 gb_pitch: -90 gb_roll: 0]"
        for number, time_s in enumerate(np.arange(duration_s * FRAME_RATE) / FRAME_RATE)
    ]
    video.with_suffix(".SRT").write_text("\n\n".join(cues))
    return video


def write_gpx(path, times_s, fly):
    points = "".join(
        f'<trkpt lat="{to_latitude(fly(time_s))}" lon="9.000001"><ele>440</ele>'
        f"<time>{(START + timedelta(seconds=time_s)).isoformat()}</time></trkpt>"
        for time_s in times_s
    )
    path.write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')


def read_numbers(path):
    return [photo.number for photo in read_source(path, SourceOptions()).photos]


def test_read_source_chooses_intra_frames_and_none_while_hovering(tmp_path):
    video = write_srt(write_video(tmp_path / "a.mp4", 12, fly_with_stop), 12, fly_with_stop)
    numbers = np.array(read_numbers(video))
    assert numbers[:5].tolist() == [0, 5, 10, 15, 20]
    assert np.diff(fly_with_stop(numbers / FRAME_RATE)) == pytest.approx(9, abs=3)


def test_read_source_replaces_blurred_keyframe(tmp_path):
    video = write_srt(write_video(tmp_path / "a.mp4", 6, blurred=(14, 15)), 6)
    assert read_numbers(video)[:5] == [0, 5, 10, 16, 20]


def test_read_source_spaces_keyframes_by_distance_in_long_group_of_pictures(tmp_path):
    video = write_srt(write_video(tmp_path / "a.mp4", 12, gop=250), 12)
    numbers = read_numbers(video)
    assert set(np.diff(numbers[:-1])) <= {5, 6}  # 0.3 flying heights take 6 frames
    for number in (numbers[-2], numbers[-1], numbers[-3]):
        assert np.array_equal(read_image_or_frame(video, number), VideoReader(video).read_frame(number))


def test_read_source_solves_clock_offset_from_changes_of_speed(tmp_path):
    video = write_video(
        tmp_path / "a.mp4", 16, fly_with_stop, created_at=START + timedelta(hours=2, seconds=3)
    )
    write_gpx(tmp_path / "track.gpx", range(-40, 60), fly_with_stop)
    source = read_source(video, SourceOptions())
    expected = [to_latitude(fly_with_stop(photo.number / FRAME_RATE)) for photo in source.photos]
    assert [photo.position.lat for photo in source.photos] == pytest.approx(expected, abs=1e-5)
    assert "by its changes of speed" in source.warnings[0]


def test_read_source_widens_sigma_when_only_creation_time_gives_offset(tmp_path):
    video = write_video(tmp_path / "a.mp4", 12, created_at=START + timedelta(seconds=2))
    write_gpx(tmp_path / "a.gpx", range(-40, 60), fly_steadily)
    position = read_source(video, SourceOptions()).photos[2].position
    assert position.sigma_m == pytest.approx(20, abs=1)


def test_read_source_raises_when_offset_is_undetermined(tmp_path):
    write_gpx(tmp_path / "a.gpx", range(-40, 60), fly_steadily)
    with pytest.raises(InputError, match="neither its creation time nor its changes of speed"):
        read_source(write_video(tmp_path / "a.mp4", 12), SourceOptions())


def test_read_source_skips_copy_and_video_without_log(tmp_path):
    video = write_srt(write_video(tmp_path / "a.MP4", 2), 2)
    write_srt(shutil.copy(video, tmp_path / "a (1).MP4"), 2)
    write_video(tmp_path / "b.mp4", 1, seed=1)
    source = read_source(tmp_path, SourceOptions())
    assert {photo.path for photo in source.photos} == {video}
    assert {entry.item: entry.reason[:17] for entry in source.skipped} == {
        "a (1).MP4": "it is a copy of a",
        "b.mp4": "there is no b.srt",
    }
    with pytest.raises(InputError, match=r"no b\.srt"):
        read_source(tmp_path / "b.mp4", SourceOptions())
    with pytest.raises(InputError, match="start of one video"):
        read_source(tmp_path, SourceOptions(video.with_suffix(".SRT")))


def test_process_flight_stores_frames_and_identifies_video_by_content(tmp_path):
    inventory, coco_path = tmp_path / "a.gpkg", tmp_path / "boxes.json"

    def process_video(path, name, **options):
        images = [{"id": 1, "file_name": f"{name}#0"}]
        coco_path.write_text(
            json.dumps({"images": images, "categories": [{"id": 1, "name": "pole"}], "annotations": []})
        )
        return rail_gis.process_flight(path, inventory, detections=coco_path, **options).survey_id

    video = write_srt(write_video(tmp_path / "card" / "a.mp4", 4), 4)
    survey_id = process_video(video, "a.mp4")
    assert read_layer(inventory, "surveys")[["name", "surveyed_on"]].astype(str).to_numpy().tolist() == [
        ["a.mp4", "2026-05-12"]
    ]
    photo = read_stored_photos(inventory)[1]
    assert (photo.name, photo.is_adjusted) == ("a.mp4#5", True)
    assert photo.ground_m == pytest.approx(400, abs=1)
    index = PhotoIndex(inventory, [])
    assert index.read_pixels(1, index.compute_metres_per_px(1)).shape == (HEIGHT_PX, WIDTH_PX, 3)

    renamed = write_srt(video.rename(video.with_name("b.mp4")), 4)
    assert process_video(renamed, "b.mp4", focal_length_35mm=25, date=date(2026, 5, 13)) == survey_id
    assert read_layer(inventory, "surveys")["surveyed_on"].astype(str).tolist() == ["2026-05-13"]

    # One video of a directory does not replace the survey of all.
    write_srt(write_video(tmp_path / "card" / "c.mp4", 5, seed=1), 5)
    assert process_video(video.parent, "b.mp4") == survey_id
    assert process_video(renamed, "b.mp4") != survey_id
