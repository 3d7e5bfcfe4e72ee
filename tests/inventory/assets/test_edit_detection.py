from uuid import UUID

import pytest

from rail_gis.inventory.repository import store_survey
from tests.support.survey_factories import (
    NEW_MARK,
    OLD_MARK,
    execute_sql,
    make_flight,
    make_point_blob,
    make_run,
    read_column,
    read_rows,
)


@pytest.mark.parametrize(("name", "year"), [("a", 2025), ("b", 2026)], ids=["again", "later"])
def test_edits_persist_across_surveys(inventory, name, year):
    store_survey(inventory, make_flight("a", 2025, [50, 110, 170, 230, 290]))
    execute_sql(inventory, 'ALTER TABLE poles ADD COLUMN "owner\'s no." TEXT')
    execute_sql(
        inventory, "UPDATE poles SET status = 'confirmed', \"owner's no.\" = '12-1' WHERE measure_m = 50"
    )
    execute_sql(inventory, "UPDATE poles SET status = 'rejected' WHERE measure_m = 110")
    execute_sql(inventory, "UPDATE poles SET height_m = NULL WHERE measure_m = 170")
    execute_sql(inventory, "UPDATE poles SET geom = ? WHERE measure_m = 230", make_point_blob(235, 4, 100))
    execute_sql(inventory, "DELETE FROM poles WHERE measure_m = 290")
    execute_sql(inventory, "UPDATE poles SET asset_id = 'mine' WHERE measure_m = 50")

    store_survey(inventory, make_flight(name, year, [50.2, 110, 169.8, 230, 290], height_m=7.0))
    assert read_rows(inventory, "poles", "measure_m", "status", "height_m", "owner's no.", "edited") == [
        (50.2, "confirmed", 7.0, "12-1", "status"),
        (110, "rejected", 7.0, None, "status"),
        (169.8, "detected", None, None, "height_m"),
        (235, "detected", 7.0, None, "geom"),
    ]


def test_edit_persists_after_agreeing_survey(inventory):
    store_survey(inventory, make_flight("a", 2024, [50], height_m=7.0))
    execute_sql(inventory, "UPDATE poles SET height_m = 8")
    store_survey(inventory, make_flight("b", 2025, [50], height_m=8.0))
    store_survey(inventory, make_flight("c", 2026, [50], height_m=9.0))
    assert read_column(inventory, "poles", "height_m") == [8.0]


def test_reprocessing_deletes_only_unedited_assets(inventory):
    store_survey(inventory, make_flight("a", 2025, [50, 110, 170]))
    execute_sql(inventory, "ALTER TABLE poles ADD COLUMN note TEXT")
    execute_sql(inventory, "UPDATE poles SET status = 'confirmed' WHERE measure_m = 50")
    execute_sql(inventory, "UPDATE poles SET note = 'leans' WHERE measure_m = 110")
    store_survey(inventory, make_flight("a", 2025, [230]))
    assert read_column(inventory, "poles", "measure_m") == [50, 110, 230]


def test_user_asset_gets_id_address_and_sightings(inventory):
    execute_sql(inventory, "INSERT INTO poles (geom, height_m) VALUES (?, 9)", make_point_blob(80, 4, 0))
    (asset_id,) = read_column(inventory, "poles", "asset_id")
    assert (str(UUID(asset_id)), UUID(asset_id).version) == (asset_id, 4)
    fields = ("asset_id", "km", "height_m", "status", "presence", "last_seen")
    store_survey(inventory, make_flight("a", 2025, []))
    assert read_rows(inventory, "poles", *fields) == [(asset_id, 12.08, 9, "confirmed", "present", None)]
    store_survey(inventory, make_flight("b", 2026, [80.5]))
    assert read_rows(inventory, "poles", *fields) == [
        (asset_id, 12.08, 9, "confirmed", "present", "2026-05-12")
    ]


def test_pasted_asset_gets_new_id(inventory):
    store_survey(inventory, make_flight("a", 2025, [50]))
    copy = "INSERT INTO poles (geom, asset_id, survey_id) SELECT ?, asset_id, survey_id FROM poles"
    execute_sql(inventory, copy, make_point_blob(80, 4, 0))
    store_survey(inventory, make_flight("b", 2026, [50]))
    assert read_column(inventory, "poles", "measure_m") == [50, 80]
    assert len(set(read_column(inventory, "poles", "asset_id"))) == 2


CORRECT = "UPDATE fasteners SET condition = 'normal'"
CONFIRM = "UPDATE fasteners SET status = 'confirmed'"
REJECT = "UPDATE fasteners SET status = 'rejected'"


@pytest.mark.parametrize(
    ("then", "decision", "now", "expected"),
    [
        ("normal", CONFIRM, "normal", [("normal", "confirmed")]),
        ("normal", CONFIRM, "missing_clip", [("missing_clip", "detected")]),
        ("missing_clip", CONFIRM, "normal", [("normal", "detected")]),
        ("missing_clip", CORRECT, "missing_clip", [("missing_clip", "detected")]),
        ("missing_clip", CORRECT, "not_assessable", [("normal", "detected")]),
        ("normal", "UPDATE fasteners SET condition = 'missing_nut'", "normal", [("missing_nut", "detected")]),
        ("missing_clip", REJECT, "missing_clip", [("missing_clip", "detected")]),
        ("normal", REJECT, "missing_clip", [("missing_clip", "detected")]),
        ("normal", "DELETE FROM fasteners", "normal", []),
        ("normal", "DELETE FROM fasteners", "missing_clip", [("missing_clip", "detected")]),
    ],
)
def test_decision_expires_on_later_fault(inventory, then, decision, now, expected):
    store_survey(inventory, make_run("a", 2025, fasteners={10: then}))
    execute_sql(inventory, decision)
    store_survey(inventory, make_run("b", 2026, fasteners={10: now}))
    assert read_rows(inventory, "fasteners", "condition", "status") == expected


def test_grade_edit_is_not_inherited_by_renewal(inventory):
    store_survey(inventory, make_run("a", 2024, pieces=[(0, 60, OLD_MARK)]))
    execute_sql(inventory, "UPDATE rail_segments SET steel_grade = 'R260Mn'")
    store_survey(inventory, make_run("a", 2024, pieces=[(0, 60, OLD_MARK | {"year": 1993})]))
    store_survey(
        inventory, make_run("b", 2025, pieces=[(0, 60, OLD_MARK | {"year": 1993, "steel_grade": "R260Mn"})])
    )
    store_survey(inventory, make_run("c", 2026, pieces=[(0, 60, NEW_MARK)]))
    assert read_rows(inventory, "rail_segments", "steel_grade", "year", "presence") == [
        ("R260Mn", 1993, "replaced"),
        ("R350HT", 2024, "present"),
    ]


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [
        ("missing_clip", "normal", ("missing_clip", "confirmed")),
        ("normal", "missing_nut", ("missing_nut", "detected")),
    ],
)
def test_reprocessing_keeps_confirmed_faults_and_adds_new_ones(inventory, first, again, expected):
    store_survey(inventory, make_run("a", 2025, fasteners={10: first}))
    execute_sql(inventory, CONFIRM)
    store_survey(inventory, make_run("a", 2025, fasteners={10: again}))
    assert read_rows(inventory, "fasteners", "condition", "status") == [expected]


@pytest.mark.parametrize("decision", ["year = 1980", "laid_year = 1980", "status = 'rejected'"])
def test_decision_on_unread_segment_does_not_hide_renewal(inventory, decision):
    store_survey(inventory, make_run("a", 2025, pieces=[(0, 60, {})]))
    execute_sql(inventory, f"UPDATE rail_segments SET {decision}")
    store_survey(inventory, make_run("b", 2026, pieces=[(0, 60, NEW_MARK)]))
    segments = read_rows(inventory, "rail_segments", "presence", "status", "year", "laid_year")
    assert segments[1:] == [("present", "detected", 2024, None)]
    assert segments[0][0] == "replaced"


def test_rejected_segment_restores_predecessor(inventory):
    store_survey(inventory, make_run("a", 2024, pieces=[(0, 60, OLD_MARK)]))
    store_survey(inventory, make_run("b", 2025, pieces=[(20, 26, NEW_MARK)]))
    execute_sql(inventory, "UPDATE rail_segments SET status = 'rejected' WHERE year = 2024")
    assert store_survey(inventory, make_run("c", 2026, pieces=[(20, 26, NEW_MARK)])).changes == {}
    assert read_rows(inventory, "rail_segments", "length_m", "status") == [(6, "rejected"), (60, "detected")]


def test_renewal_from_reprocessing_drops_old_user_values(inventory):
    store_survey(inventory, make_run("a", 2025, pieces=[(0, 60, OLD_MARK)]))
    store_survey(inventory, make_run("b", 2026, pieces=[(0, 60, {})]))
    execute_sql(inventory, "UPDATE rail_segments SET laid_year = 1999, steel_grade = 'R260Mn'")
    store_survey(inventory, make_run("b", 2026, pieces=[(0, 60, NEW_MARK)]))
    assert read_rows(inventory, "rail_segments", "presence", "steel_grade", "laid_year") == [
        ("replaced", "R260Mn", 1999),
        ("present", "R350HT", None),
    ]
