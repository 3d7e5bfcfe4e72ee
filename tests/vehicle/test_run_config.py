import datetime as dt
import re
from pathlib import Path

import pytest

from rail_gis.errors import RailGisError
from rail_gis.vehicle.run_config import read_run_config

MANUAL = (Path(__file__).parents[2] / "docs/runs.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]


def read_example(directory, old="", new=""):
    assert old in EXAMPLE
    (directory / "run.toml").write_text(EXAMPLE.replace(old, new, 1), encoding="utf-8")
    return read_run_config(directory)


def test_read_run_config_parses_documented_example(tmp_path):
    run = read_example(tmp_path)
    assert (run.route, run.track, run.date, run.ahead) == ("5830", "1", dt.date(2026, 5, 12), 1)
    assert [(camera.name, camera.sees) for camera in run.cameras] == [
        ("left_field", "web"),
        ("top", "fasteners"),
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "\ufeff"),
        ('route = "5830"', "Route = 5830"),
        ('"rising"', '"Rising "'),
        ("2026-05-12", '"12.5.2026"'),
        ("2026-05-12", "2026-05-12T22:10:00"),
    ],
)
def test_read_run_config_accepts_alternative_notations(tmp_path, old, new):
    assert read_example(tmp_path, old, new) == read_example(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('facing = "rising"', "", "facing is missing"),
        ('track = "1"', "", "track is missing"),
        ('"rising"', '"north"', "'rising' or 'falling'"),
        ("2026-05-12", '"05/12/2026"', "year-month-day"),
        ("= 0.34", "= 340", "camera 1 frame_length_m is 340"),
        ("= 0.34", "= 0,34", r"line \d+.*decimals with a point"),
        ("frame_length_m", "frame_lenght_m", "did you mean frame_length_m"),
        ('side = "field"', "", "needs side"),
        ('forward = "up"', "", "camera 2: add forward"),
        ('forward = "up"', 'forward = "up"\nfps = 25', "start_time"),
        ('forward = "up"', 'forward = "up"\nsimulated = true', "belongs at the top"),
        ('name = "top"', 'name = "left_field"', "same name"),
    ],
)
def test_read_run_config_raises_when_key_invalid(tmp_path, old, new, cause):
    with pytest.raises(RailGisError, match=cause):
        read_example(tmp_path, old, new)


def test_read_run_config_raises_when_directory_or_file_missing(tmp_path):
    with pytest.raises(RailGisError, match="no such directory"):
        read_run_config(tmp_path / "absent")
    with pytest.raises(RailGisError, match=r"has no run\.toml"):
        read_run_config(tmp_path)
