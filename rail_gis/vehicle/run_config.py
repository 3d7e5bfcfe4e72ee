"""The schema of `run.toml`: a run's route, track and cameras. docs/runs.md describes each key."""

import datetime as dt
import difflib
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
    field_validator,
    model_validator,
)

from rail_gis.errors import InputError
from rail_gis.io.config import lowercase_keys, parse_toml, read_text

RUN_FILE = "run.toml"

_ALIGNMENT_ERROR_M = 1.9  # three sleepers
_START_TIME_ACCURACY_S = 2.0  # of a time that was read from a camera's clock

_Choice = TypeVar("_Choice")
CaseInsensitive = Annotated[
    _Choice, BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
]
Name = Annotated[str, Field(min_length=1, max_length=200)]
FileName = Annotated[
    str, Field(min_length=1), BeforeValidator(lambda v: v.replace("\\", "/") if isinstance(v, str) else v)
]
# The bounds catch millimetres given for metres.
FrameSize = Annotated[float, Field(ge=0.05, le=20)]
Slant = Annotated[float, Field(ge=-60, le=60)]
Offset = Annotated[float, Field(ge=-200, le=200)]


class _Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _lowercase_keys(cls, value: Any) -> Any:
        return lowercase_keys(value)


class StereoConfig(_Settings):
    """The right camera of a pair, whose frames are numbered like the left one's."""

    frames: FileName
    calibration: FileName


class CameraConfig(_Settings):
    """One camera. Left, right and ahead are the vehicle's, whichever way it faced."""

    name: Name
    frames: FileName  # a directory or a video, relative to the run's directory
    sees: CaseInsensitive[Literal["web", "fasteners"]]
    rail: CaseInsensitive[Literal["left", "right", "both"]]
    side: CaseInsensitive[Literal["field", "gauge"] | None] = None  # always set for a web camera
    forward: CaseInsensitive[Literal["up", "down", "left", "right"] | None] = None  # always set for fasteners
    frame_length_m: FrameSize
    frame_width_m: FrameSize | None = None
    offset_m: Offset = 0.0  # of the frame's centre, ahead of the odometer
    offset_accuracy_m: Annotated[float, Field(ge=0, le=200)] | None = None
    rows: tuple[NonNegativeInt, NonNegativeInt] | None = None
    # For fasteners. Heights are above the top of rail, and angles from straight down.
    height_m: Annotated[float, Field(ge=0.05, le=10)] | None = None
    fastener_height_m: Annotated[float, Field(ge=-0.3, le=0)] | None = None
    tilt_deg: Slant = 0.0  # towards the front
    lean_deg: Slant = 0.0  # towards the right
    stereo: StereoConfig | None = None
    # For a log by time: `times`, or `start_time`, which is the time of `start_frame`, with `fps`.
    times: FileName | None = None
    fps: Annotated[float, Field(gt=0)] | None = None
    start_time: float | str | dt.datetime | dt.time | None = None
    start_frame: NonNegativeInt = 0
    clock_accuracy_s: Annotated[float, Field(ge=0, le=60)] | None = None

    @property
    def is_side_view(self) -> bool:
        """Whether the camera looks at a rail from the side. Otherwise it looks down on the track."""
        return self.sees == "web"

    def get_clock_sigma_s(self) -> float:
        """Return the expected error of the frames' times in a log by time."""
        if self.clock_accuracy_s is not None:
            return self.clock_accuracy_s
        return 0.0 if self.times else _START_TIME_ACCURACY_S

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.sees == "web" and self.rail == "both":
            raise ValueError('a web camera sees one rail: set rail = "left" or "right"')
        if self.sees == "web" and self.side is None:
            raise ValueError('a web camera needs side = "field" or "gauge"')
        if self.sees == "fasteners" and self.forward is None:
            raise ValueError(
                'add forward = "up", "down", "left" or "right": where the vehicle\'s front is in the image'
            )
        needs_height = self.stereo or self.tilt_deg or self.lean_deg
        if self.sees == "web" and needs_height:
            raise ValueError("stereo, tilt_deg and lean_deg are for a camera that sees fasteners")
        if needs_height and self.height_m is None:
            raise ValueError("add height_m: the lens above the top of rail")
        if self.rows and self.rows[0] >= self.rows[1]:
            raise ValueError("rows are the rail head's pixel row and then the foot's, such as [160, 480]")
        if (self.fps and self.start_time is None) or (self.times and self.start_time is not None):
            raise ValueError("give both fps and start_time, or else times")
        return self


class TrackRange(_Settings):
    """The track that the vehicle was on between two addresses; a missing end is the route's."""

    name: Name
    km_from: str | None = None
    km_to: str | None = None
    offset_m: Offset | None = None  # of the track's axis from the route's


class RunConfig(_Settings):
    folder: Path  # the directory of the file; not one of its keys
    route: Name
    track: Name | None = None  # wherever no entry of `tracks` applies
    track_offset_m: Offset | None = None
    tracks: tuple[TrackRange, ...] = ()
    date: dt.date | None = None
    facing: CaseInsensitive[Literal["rising", "falling"]]
    odometry: FileName = "odometry.csv"
    accuracy_m: Annotated[float, Field(gt=0)] = 1.0  # of the log's km, fixes or positions
    simulated: bool = False
    cameras: tuple[CameraConfig, ...] = Field(alias="camera", min_length=1)

    @property
    def path(self) -> Path:
        return self.folder / RUN_FILE

    @property
    def ahead(self) -> int:
        """1 if the vehicle's front pointed to rising km, else -1."""
        return 1 if self.facing == "rising" else -1

    def get_offset_error_m(self, camera: CameraConfig) -> float:
        """Return the expected error of a camera's `offset_m`, which the images cannot show.

        By default it covers a wrong sign and, between fastener cameras, alignment to the wrong sleeper.
        """
        if camera.offset_accuracy_m is not None:
            return camera.offset_accuracy_m
        is_aligned = not camera.is_side_view and sum(not other.is_side_view for other in self.cameras) > 1
        return 2 * abs(camera.offset_m) + is_aligned * _ALIGNMENT_ERROR_M

    @field_validator("date", mode="before")
    @classmethod
    def _parse_date(cls, value: Any) -> Any:
        if isinstance(value, dt.datetime):
            return value.date()
        if value is None or isinstance(value, dt.date):
            return value
        if match := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", str(value).strip()):
            return dt.date(*map(int, match.groups()))
        if match := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})", str(value).strip()):
            return dt.date(*map(int, reversed(match.groups())))
        raise ValueError(f"write '{value}' as year-month-day, such as 2026-05-12")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.track is None and not self.tracks:
            raise ValueError('track is missing: name the track that the vehicle ran on, such as track = "1"')
        if len({camera.name.casefold() for camera in self.cameras}) < len(self.cameras):
            raise ValueError("two cameras have the same name: rename one")
        return self


def read_run_config(directory: Path) -> RunConfig:
    """Read and validate the `run.toml` in `directory`, which may also be the path of that file.

    Raises:
        InputError: The file is missing or invalid. The message lists every invalid key.
    """
    return validate_run_config(*read_run_settings(directory))


def read_run_settings(directory: Path) -> tuple[dict[str, Any], Path]:
    """Return the unvalidated content of `run.toml`, and the run's directory."""
    directory = directory.parent if directory.name == RUN_FILE else directory
    path = directory / RUN_FILE
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory. Give the directory that contains {RUN_FILE}.")
    if not path.is_file():
        raise InputError(f"{directory} has no {RUN_FILE}. Write one: docs/runs.md has an example.")
    advice = 'Put text in straight "quotes", write decimals with a point and paths with /'
    return parse_toml(read_text(path, "a run file"), path, advice), directory


def validate_run_config(settings: dict[str, Any], directory: Path) -> RunConfig:
    """Convert the result of `read_run_settings`. Raises `InputError` with every invalid key."""
    path = directory / RUN_FILE
    try:
        return RunConfig.model_validate({**settings, "folder": directory})
    except ValidationError as error:
        messages = [_describe_error(detail) for detail in error.errors() if detail["type"] != "too_short"]
        raise InputError(f"{path}: {'; '.join(messages) or 'add a [[camera]]'}. See docs/runs.md.") from error


def _describe_error(detail: Any) -> str:
    location = " ".join(str(item + 1 if isinstance(item, int) else item) for item in detail["loc"])
    if detail["type"] == "missing":
        hint = " (`rail-gis check-run` proposes it)" if detail["loc"][-1] == "frame_length_m" else ""
        return f"{location} is missing{hint}"
    if detail["type"] == "tuple_type" and location in ("camera", "tracks"):
        return f"head each entry with [[{location}]], in double brackets"
    if detail["type"] == "extra_forbidden":
        key = detail["loc"][-1]
        if key in RunConfig.model_fields and len(detail["loc"]) > 1:
            return f"{location} belongs at the top, above the first [[...]]"
        model: Any = {"camera": CameraConfig, "tracks": TrackRange}.get(detail["loc"][0], RunConfig)
        if detail["loc"][-2:-1] == ("stereo",):
            if key in CameraConfig.model_fields:
                return f"{location} belongs above [camera.stereo]"
            model = StereoConfig
        suggestions = difflib.get_close_matches(
            key, [field.alias or name for name, field in model.model_fields.items()], 1
        )
        return f"{location} is not a known key" + (
            f" (did you mean {suggestions[0]}?)" if suggestions else ""
        )
    if detail["type"] == "value_error":
        return f"{location}: {detail['ctx']['error']}".removeprefix(": ")
    return f"{location} is {detail['input']!r:.40} ({detail['msg']})"
