"""A drone video, or a directory of them, as a `PhotoSource`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rail_gis.drone.sources.base import PhotoSource, SourceOptions
from rail_gis.drone.sources.video.frames import VideoKeyframes, read_keyframes
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.geo.photogrammetry.exif import read_tags
from rail_gis.geo.photogrammetry.exif_pose import read_position
from rail_gis.survey import Skipped
from rail_gis.telemetry.flight_log_reader import read_flight_log
from rail_gis.vision.images import iter_image_names
from rail_gis.vision.video import VideoReader
from rail_gis.vision.video_frames import VIDEO_SUFFIXES, open_video

_LOG_SUFFIXES = (".srt", ".gpx", ".csv")  # best first


@dataclass(frozen=True)
class VideoSet(PhotoSource):
    """The keyframes of one or more videos.

    Attributes:
        video_digests: The checksums of the videos' intra frames, which do not depend on the keyframes chosen.
    """

    video_digests: list[str]

    @property
    def image_digests(self) -> list[str]:
        return self.video_digests


def list_videos(directory: Path) -> list[str]:
    """Return the sorted relative paths of the videos in `directory` and its subdirectories."""
    return sorted(iter_image_names(directory, suffixes=VIDEO_SUFFIXES))


def read_videos(path: Path, options: SourceOptions) -> VideoSet | None:
    """Read the video or the directory of videos at `path`. Returns None for other input.

    In a directory, copies and videos that cannot be used are skipped.

    Raises:
        InputError: No video can be used.
    """
    is_file = path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()
    directory = path.parent if is_file else path
    names = [path.name] if is_file else list_videos(path) if path.is_dir() else []
    if not names or (not is_file and _has_survey_photos(path, options)):
        return None
    shared_log = options.pose_file and read_flight_log(options.pose_file)
    if shared_log and shared_log.is_video_clock and len(names) > 1:
        raise InputError(
            f"{shared_log.path}: its times count from the start of one video, but {path} has {len(names)}. "
            "Give that video, or put each video's log beside it."
        )
    videos: list[VideoKeyframes] = []
    name_by_digests: dict[tuple[str, ...], str] = {}
    skipped, errors = [], []
    for name in sorted(names, key=len):  # a copy has the longer name
        try:
            log = shared_log or read_flight_log(_find_log(directory / name))
            reader = open_video(directory / name)
            if original := name_by_digests.get(digests := _digest_video(reader)):
                skipped.append(Skipped(name, f"it is a copy of {original}, not another view"))
                continue
            videos.append(read_keyframes(reader, name, log, options))
            name_by_digests[digests] = name
        except InputError as error:
            errors.append(error)
            skipped.append(Skipped(name, str(error).removeprefix(f"{directory / name}: ").removesuffix(".")))
    if not videos:
        raise errors[0]
    videos.sort(key=lambda video: video.photos[0].path)
    return VideoSet(
        directory,
        [photo for video in videos for photo in video.photos],
        skipped + [entry for video in videos for entry in video.skipped],
        sorted({digest for digests in name_by_digests for digest in digests}),
        file_name=path.name if is_file else None,
        warnings=[warning for video in videos for warning in video.warnings],
    )


def _has_survey_photos(directory: Path, options: SourceOptions) -> bool:
    """Return whether an image has a position in its tags, or may have one as a GeoTIFF or in a pose table."""
    has_pose_table = options.pose_file and options.pose_file.suffix.lower() not in (".srt", ".gpx")
    for name in iter_image_names(directory):
        with suppress(UnusableImageError):
            if (
                has_pose_table
                or name.lower().endswith((".tif", ".tiff"))
                or read_position(read_tags(directory / name))
            ):
                return True
    return False


def _find_log(video: Path) -> Path:
    """Return the log with the name of `video`, or else the only GPX file beside it."""
    if not video.is_file():
        raise InputError(f"{video}: no such file. Check its name and directory.")
    files = {path.name.casefold(): path for path in video.parent.iterdir() if path.name[0] != "."}
    for suffix in _LOG_SUFFIXES:
        if path := files.get(video.stem.casefold() + suffix):
            return path
    tracks = [path for name, path in files.items() if name.endswith(".gpx")]
    if len(tracks) == 1:
        return tracks[0]
    raise InputError(
        f"{video}: there is no {video.stem}.srt, .gpx or .csv beside it. Copy the drone's SRT file there "
        "(DJI writes it when video subtitles are on), or give a track with --poses."
    )


def _digest_video(reader: VideoReader) -> tuple[str, ...]:
    return tuple(f"{checksum:08x}" for checksum in reader.checksums[reader.decode_counts == 1].tolist())
