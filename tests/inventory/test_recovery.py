import json

import pytest
from typer.testing import CliRunner

import rail_gis
from rail_gis.cli import app
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.repository import read_layer, store_routes, store_survey
from rail_gis.inventory.storage.snapshots import list_snapshots, take_snapshot
from tests.support.survey_factories import (
    EAST,
    NEW_MARK,
    NORTH,
    OLD_MARK,
    UTM,
    execute_sql,
    make_flight,
    make_run,
    read_column,
    read_rows,
)


def _run_command(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    return json.loads(done.stdout.splitlines()[-1])


def test_remove_keeps_edited_assets_and_can_be_restored(inventory):
    store_survey(inventory, make_flight("a", 2025, [50, 110, 170]))
    store_survey(inventory, make_flight("Süd 2", 2026, [50, 110, 140, 230], height_m=7.0))
    execute_sql(inventory, "UPDATE poles SET site_visit = 1 WHERE measure_m = 230")
    fields = ("measure_m", "height_m", "presence", "survey_id")
    before = read_rows(inventory, "poles", "asset_id", *fields)

    removed = _run_command("remove", inventory, "süd 2")
    assert (removed["assets"], removed["kept"]) == ({"poles": 1, "insulators": 4, "equipment": 2}, 1)
    assert read_rows(inventory, "poles", *fields) == [(at, 8, "present", "a") for at in (50, 110, 170)] + [
        (230, 7, "present", None)
    ]
    listed = _run_command("info", inventory)
    assert ([survey["name"] for survey in listed["surveys"]], listed["snapshots"]) == (
        ["a"],
        [removed["snapshot"]],
    )
    assert [listed["layers"][name] for name in ("changes", "observations", "photos")] == [0, 12, 1]

    assert _run_command("restore", inventory)["snapshot"] == removed["snapshot"]
    assert read_rows(inventory, "poles", "asset_id", *fields) == before


def test_interrupted_restore_retries_same_snapshot(inventory, monkeypatch):
    store_survey(inventory, make_flight("a", 2025, [50, 110]))
    removed = rail_gis.remove_survey(inventory, "a")

    def snapshot_and_stop(*arguments, **keywords):
        take_snapshot(*arguments, **keywords)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("rail_gis.inventory.recovery.take_snapshot", snapshot_and_stop)
        with pytest.raises(KeyboardInterrupt):
            rail_gis.restore(inventory)
    restored = rail_gis.restore(inventory)
    assert (restored.snapshot, len(read_rows(inventory, "poles", "asset_id"))) == (removed.snapshot, 2)
    assert rail_gis.restore(inventory, discard_changes=True).discarded == {"surveys": 1}
    assert not read_rows(inventory, "poles", "asset_id")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["remove", "b"], "has no survey 'b'"),
        (["restore"], "has no snapshot"),
        (["confirm-sign", "R260"], "is not a grade mark"),
        (["confirm-sign", "SS"], "specify the steel grade of [SS]"),
    ],
)
def test_invalid_arguments_change_nothing(inventory, arguments, message):
    before = inventory.read_bytes()
    assert message in _run_command(arguments[0], inventory, *arguments[1:])["message"]
    assert (inventory.read_bytes(), list_snapshots(inventory)) == (before, [])


def test_remove_restores_expired_decision(inventory):
    store_survey(inventory, make_run("a", 2025, fasteners={10: "missing_clip"}))
    execute_sql(
        inventory,
        "UPDATE fasteners SET condition = 'normal', status = 'confirmed', reviewed_by = 'A', owner_id = '7'",
    )
    fields = ("condition", "status", "reviewed_by", "owner_id")
    store_survey(inventory, make_run("b", 2026, fasteners={10: "missing_clip"}))
    assert read_rows(inventory, "fasteners", *fields) == [("missing_clip", "detected", None, "7")]
    assert read_rows(inventory, "changes", "old_value", "new_value") == [("normal", "missing_clip")]
    assert read_layer(inventory, "past_decisions")["reviewed_by"].tolist() == ["A"]
    rail_gis.remove_survey(inventory, "b")
    assert read_rows(inventory, "fasteners", *fields) == [("normal", "confirmed", "A", "7")]


def test_survey_date_edit_and_deletion_are_applied(inventory):
    store_survey(inventory, make_flight("a", 2025, [50, 110]))
    assert "no date" in store_survey(inventory, make_flight("b", None, [50])).warnings[0]
    execute_sql(inventory, "UPDATE surveys SET surveyed_on = '2026-06-01' WHERE survey_id = 'b'")
    store_survey(inventory, make_flight("b", None, [50], height_m=7.0))
    assert read_rows(inventory, "poles", "presence", "last_seen") == [
        ("present", "2026-06-01"),
        ("missing", "2025-05-12"),
    ]
    execute_sql(inventory, "DELETE FROM surveys WHERE survey_id = 'b'")
    assert rail_gis.info(inventory).layers["changes"] == 0
    assert read_rows(inventory, "poles", "presence", "height_m") == [("present", 8)] * 2


def test_confirm_sign_applies_to_existing_and_later_rail(inventory):
    signed = NEW_MARK | {"sign": "[SL+S]"}
    store_survey(inventory, make_run("a", 2025, pieces=[(0, 30, signed), (30, 60, OLD_MARK)]))
    assert _run_command("confirm-sign", inventory, "sl+s")["steel_grade"] == "R350HT"
    assert read_column(inventory, "rail_segments", "grade_basis") == ["confirmed", "sourced"]
    assert rail_gis.confirm_sign(inventory, "[SL+S]", grade="r370 crht").rail_segments == 1
    result = store_survey(inventory, make_run("b", 2026, pieces=[(0, 30, signed), (60, 90, signed)]))
    assert result.changes == {}
    assert read_rows(inventory, "rail_segments", "steel_grade", "grade_basis", "edited") == [
        ("R370CrHT", "confirmed", None),
        ("R260", "sourced", None),
        ("R370CrHT", "confirmed", None),
    ]


def test_user_columns_persist_across_reprocessing_and_route_replacement(inventory):
    store_survey(inventory, make_flight("a", 2025, [50]))
    for layer in ("photos", "routes", "observations", "surveys"):
        execute_sql(inventory, f'ALTER TABLE {layer} ADD COLUMN "my ""note""" TEXT')
        execute_sql(inventory, f'UPDATE {layer} SET "my ""note""" = ?', layer)
    store_survey(inventory, make_flight("a", 2025, [50.3]))
    store_routes(inventory, [Route.from_line("R1", UTM, [(EAST, NORTH + 1), (EAST + 900, NORTH)])])
    for layer in ("photos", "routes", "observations", "surveys"):
        assert set(read_layer(inventory, layer)['my "note"']) == {layer}
    assert [path.stem.split("before-")[1] for path in list_snapshots(inventory)] == ["reprocessing", "route"]
