import pytest

from rail_gis import RailGisError
from rail_gis.handheld.photo_labels import PhotoLabel, read_labels


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("track 1/left", PhotoLabel("1", "left")),
        ("Track_2-Right", PhotoLabel("2", "right")),
        ("Gleis 3a/links", PhotoLabel("3a", "left")),
        ("track left 1/right rail", PhotoLabel("left 1", "right")),
        ("track left 1", PhotoLabel("left 1")),
        ("track up/left", PhotoLabel("up", "left")),
        ("trackside/left and right", PhotoLabel()),
    ],
)
def test_read_labels_parses_directory_names(tmp_path, name, expected):
    path = tmp_path / name / "a.jpg"
    assert read_labels(tmp_path, [path], None) == {path: expected}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("c.jpg,left", "names 0 photos"), ("a.jpg,north", "left or right"), ("a,left\na.jpg,left", "twice")],
)
def test_read_labels_raises_when_row_invalid(tmp_path, rows, cause):
    (tmp_path / "photos.csv").write_text(f"photo,rail\n{rows}\n")
    with pytest.raises(RailGisError, match=cause):
        read_labels(tmp_path, [tmp_path / "a.jpg"], tmp_path / "photos.csv")
