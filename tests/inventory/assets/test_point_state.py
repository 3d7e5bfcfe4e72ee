from itertools import permutations

import pytest

from rail_gis.inventory.repository import read_layer, store_survey
from tests.support.survey_factories import NEW_MARK, OLD_MARK, make_flight, make_run, read_column, read_rows


@pytest.mark.parametrize("order", [1, -1], ids=["by date", "newest first"])
def test_presence_is_missing_only_within_coverage(inventory, order):
    surveys = [make_flight("a", 2025, [50, 110, 170]), make_flight("b", 2026, [50, 80], covers=(0, 150))]
    for survey in surveys[::order]:
        store_survey(inventory, survey)
    assert read_rows(inventory, "poles", "measure_m", "presence", "survey_id") == [
        (50, "present", "b"),
        (80, "present", "b"),
        (110, "missing", "a"),
        (170, "present", "a"),
    ]


def test_condition_comes_from_last_assessable_sighting(inventory):
    earlier = {10: "normal", 10.6: "missing_clip", 11.2: "normal", 60: "missing_nut"}
    store_survey(inventory, make_run("a", 2025, fasteners=earlier))
    ids = read_column(inventory, "fasteners", "asset_id")
    store_survey(
        inventory,
        make_run("b", 2026, fasteners={10.1: "missing_clip", 10.7: "not_assessable"}, covers=(0, 50)),
    )
    assert read_column(inventory, "fasteners", "asset_id") == ids
    assert read_rows(inventory, "fasteners", "condition", "presence", "survey_id") == [
        ("missing_clip", "present", "b"),
        ("missing_clip", "present", "a"),
        ("normal", "missing", "a"),
        ("missing_nut", "present", "a"),
    ]


@pytest.mark.parametrize(
    "position", [{"track": "2"}, {"track": "2", "track_offset_m": 4.0}, {"rail": "right"}]
)
def test_state_ignores_other_tracks_and_rails(inventory, position):
    store_survey(
        inventory, make_run("a", 2025, fasteners={10: "normal", 20: "normal"}, pieces=[(0, 100, OLD_MARK)])
    )
    before = {layer: read_layer(inventory, layer) for layer in ("fasteners", "rail_segments")}
    store_survey(
        inventory,
        make_run("b", 2026, fasteners={10: "missing_clip"}, pieces=[(0, 100, NEW_MARK)], **position),
    )
    for layer, frame in before.items():
        after = read_layer(inventory, layer)
        assert len(after) == len(frame) + 1
        assert after.iloc[:-1].equals(frame)


def _read_segments(path):
    """(from, to, year, presence, the predecessor's year) of each segment."""
    years = dict(read_rows(path, "rail_segments", "asset_id", "year"))
    fields = ("measure_from_m", "measure_to_m", "year", "presence", "predecessor_id")
    return {(*row[:-1], years.get(row[-1])) for row in read_rows(path, "rail_segments", *fields)}


MID = OLD_MARK | {"year": 2011}
PLUGGED = {
    (0, 10, 1998, "present", None),
    (10, 16, 2024, "present", 1998),
    (16, 60, 1998, "present", None),
    (60, 100, 2011, "present", None),
}
BOTH_AS_BEFORE = {(0, 60, 1998, "present", None), (60, 100, 2011, "present", None)}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([(20, 60, OLD_MARK), (60, 80, MID)], BOTH_AS_BEFORE),
        ([(0, 100, {})], BOTH_AS_BEFORE),
        ([(0, 60, {"mill": "THYSSEN"})], BOTH_AS_BEFORE),
        (
            [(2, 62, OLD_MARK), (62, 102, MID)],
            {(0, 62, 1998, "present", None), (62, 102, 2011, "present", None)},
        ),
        (
            [(2, 62, NEW_MARK), (62, 100, MID)],
            {
                (0, 60, 1998, "replaced", None),
                (2, 62, 2024, "present", 1998),
                (62, 100, 2011, "present", None),
            },
        ),
        ([(0, 10, OLD_MARK), (10, 16, NEW_MARK), (16, 60, OLD_MARK)], PLUGGED),
        ([(5, 10, OLD_MARK), (10, 16, NEW_MARK), (16, 25, OLD_MARK)], PLUGGED),
        ([(10, 16, NEW_MARK)], PLUGGED),
        ([(0, 20, OLD_MARK), (20, 30, {}), (30, 60, OLD_MARK)], BOTH_AS_BEFORE),
    ],
    ids=[
        "part",
        "unread",
        "partly read",
        "offset",
        "renewed",
        "plug",
        "part with plug",
        "plug alone",
        "marks hidden",
    ],
)
def test_rail_segments_after_second_run(inventory, later, expected):
    store_survey(inventory, make_run("a", 2025, pieces=[(0, 60, OLD_MARK), (60, 100, MID)]))
    ids = read_column(inventory, "rail_segments", "asset_id")
    store_survey(inventory, make_run("b", 2026, pieces=later))
    assert _read_segments(inventory) == expected
    segments = read_layer(inventory, "rail_segments")
    assert segments["asset_id"].tolist()[:2] == ids
    assert segments.length.tolist() == pytest.approx((segments["km_to"] - segments["km_from"]) * 1000)


def test_rail_segments_survive_missed_joint(inventory):
    store_survey(inventory, make_run("a", 2025, pieces=[(0, 60, OLD_MARK), (60, 100, OLD_MARK)]))
    store_survey(inventory, make_run("b", 2026, pieces=[(0, 100, OLD_MARK)]))
    assert _read_segments(inventory) == {(0, 60, 1998, "present", None), (60, 100, 1998, "present", None)}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_state_is_independent_of_load_order(inventory, order):
    surveys = [
        make_run("a", 2020, pieces=[(0, 60, OLD_MARK)], fasteners={5: "missing_clip"}),
        make_run("b", 2023, pieces=[(0, 60, MID)], fasteners={5: "normal"}),
        make_run("c", 2026, pieces=[(0, 60, NEW_MARK)], fasteners={5: "missing_nut"}),
    ]
    for at in order:
        store_survey(inventory, surveys[at])
    assert _read_segments(inventory) == {
        (0, 60, 1998, "replaced", None),
        (0, 60, 2011, "replaced", 1998),
        (0, 60, 2024, "present", 2011),
    }
    assert read_rows(inventory, "fasteners", "condition", "first_seen") == [("missing_nut", "2020-05-12")]
