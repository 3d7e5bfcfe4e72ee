import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from rail_gis import InputError, record_decisions, review_queue
from rail_gis.cli import app
from rail_gis.inventory.repository import store_survey
from tests.support.survey_factories import OLD_MARK, execute_sql, make_flight, make_run

FASTENERS = {10.0: "missing_clip", 20.0: "missing_nut", 30.0: "normal", 40.0: "not_assessable"}


def create_run(year, fasteners=FASTENERS):
    """Return a run in which each unassessed fastener is suspected of a missing clip."""
    survey = make_run(f"run {year}", year, fasteners=fasteners, pieces=[(0, 50, OLD_MARK)])
    rows = survey.sightings["fasteners"].copy()
    rows["suspected_fault"] = rows["condition"].map({"not_assessable": "missing_clip"})
    rows["status"] = rows["condition"].map({"not_assessable": "review"}).fillna("detected")
    return replace(survey, sightings={**survey.sightings, "fasteners": rows})


@pytest.fixture(scope="module")
def inventory_bytes(tmp_path_factory, inventory_with_route):
    path = tmp_path_factory.mktemp("decisions") / "inventory.gpkg"
    path.write_bytes(inventory_with_route)
    store_survey(path, create_run(2025))
    store_survey(path, make_flight("flight", 2025, [50]))
    return path.read_bytes()


@pytest.fixture
def path(inventory, inventory_bytes):
    inventory.write_bytes(inventory_bytes)
    return inventory


def select_rows(path, layer, columns):
    return execute_sql(path, f"SELECT {columns} FROM {layer} ORDER BY measure_m")


def list_asset_ids(path, layer):
    return [asset_id for (asset_id,) in select_rows(path, layer, "asset_id")]


@pytest.mark.parametrize(
    ("action", "values", "expected"),
    [
        ("confirm", None, ("missing_clip", "confirmed", None)),
        ("No fault", None, ("normal", "confirmed", None)),
        ("reject", None, ("missing_clip", "rejected", None)),
        ("edit", {"Condition": " Missing nut"}, ("missing_nut", "confirmed", None)),
        ("site-visit", None, ("missing_clip", "detected", 1)),
    ],
)
def test_record_decisions_updates_asset_and_removes_it_from_queue(path, action, values, expected):
    asset_id = list_asset_ids(path, "fasteners")[0]
    record_decisions(path, asset_id, action, values=values, note="it's; --", reviewer="Zoë")
    rows = select_rows(path, "fasteners", "condition, status, site_visit, review_note, reviewed_by")
    assert rows[:2] == [(*expected, "it's; --", "Zoë"), ("missing_nut", "detected", None, None, None)]
    assert review_queue(path).total == 2


def test_record_decisions_confirm_turns_suspected_fault_into_condition(path):
    record_decisions(path, list_asset_ids(path, "fasteners")[3], "confirm")
    columns, expected = "condition, suspected_fault, status", ("missing_clip", None, "confirmed")
    assert select_rows(path, "fasteners", columns)[3] == expected
    store_survey(path, create_run(2026))
    assert select_rows(path, "fasteners", columns)[3] == expected


def test_record_decisions_applies_updates_that_queue_lists(path):
    items = [item for interval in review_queue(path).stretches for item in interval.items]
    updates = [action.updates for item in items for action in item.actions if action.name == "no_fault"]
    expected = {"status": "confirmed", "condition": "normal"}
    assert updates == [expected | {"suspected_fault": None}, expected, expected]
    record_decisions(path, [item.asset_id for item in items], "no_fault")
    assert set(select_rows(path, "fasteners", "condition, suspected_fault")) == {("normal", None)}


def test_record_decisions_reject_marks_missing_asset_as_present(path):
    execute_sql(path, "UPDATE fasteners SET presence = 'missing' WHERE condition = 'normal'")
    asset_ids = list_asset_ids(path, "fasteners")[1:3] * 2 + list_asset_ids(path, "poles")
    assert record_decisions(path, asset_ids, "reject").layers == {"poles": 1, "fasteners": 2}
    rows = select_rows(path, "fasteners", "status, presence")
    assert rows[1:3] == [("rejected", "present"), ("detected", "present")]


@pytest.mark.parametrize(
    ("layers", "extra_ids", "action", "values", "message"),
    [
        (["poles"], ["x' OR 1"], "confirm", None, 'no asset with the ID "x\' OR 1"'),
        ([], [], "confirm", None, "at least one"),
        (["poles"], [], "approve", None, "'approve' is unknown"),
        (["poles"], [], "edit", None, "requires --set"),
        (["poles"], [], "confirm", {"height_m": 8}, "no other action"),
        (["fasteners"], [], "no_fault", None, "no_fault does not apply to"),
        (["poles", "fasteners"], [], "edit", {"height_m": 8}, "fasteners has no editable field 'height_m'"),
        (["poles"], [], "edit", {"asset_id": "a"}, "no editable field 'asset_id'"),
        (["poles"], [], "edit", {"height_m": "nan"}, "height_m='nan' is invalid"),
        (["fasteners"], [], "edit", {"condition": "rusty"}, "'rusty' is invalid.*'missing_clip'"),
        (["rail_segments"], [], "edit", {"year": 95}, "year=95 is invalid.*1800"),
        (["rail_segments"], [], "edit", {"month": "3.5"}, "integer"),
    ],
)
def test_record_decisions_changes_nothing_on_invalid_input(path, layers, extra_ids, action, values, message):
    asset_ids = [asset_id for layer in layers for asset_id in list_asset_ids(path, layer)]
    content = path.read_bytes()
    with pytest.raises(InputError, match=message):
        record_decisions(path, asset_ids + extra_ids, action, values=values)
    assert path.read_bytes() == content


def test_decisions_persist_through_later_runs_without_hiding_new_faults(path):
    confirmed_id, _, _, suspected_id = list_asset_ids(path, "fasteners")
    record_decisions(path, confirmed_id, "confirm", note="seen on site")
    record_decisions(path, suspected_id, "no_fault")
    record_decisions(path, list_asset_ids(path, "rail_segments"), "edit", values={"year": 1999})
    columns = "condition, suspected_fault, status, review_note"

    store_survey(path, create_run(2026, FASTENERS | {40.0: "normal"}))
    assert select_rows(path, "fasteners", columns)[::3] == [
        ("missing_clip", None, "confirmed", "seen on site"),
        ("normal", None, "confirmed", None),
    ]
    store_survey(path, create_run(2027))
    assert select_rows(path, "fasteners", columns)[3] == ("not_assessable", "missing_clip", "review", None)
    assert select_rows(path, "rail_segments", "year, status") == [(1999, "confirmed")]


def test_decide_command_converts_values_and_sets_dependent_fields(path):
    arguments = ["decide", str(path), *list_asset_ids(path, "rail_segments"), "--action", "edit"]
    values = ["--set", "steel_grade=r350 ht", "--set", "year=2001", "--set", "mill="]
    result = CliRunner().invoke(app, [*arguments, *values, "--json"], env={"USER": "inspector"})
    assert json.loads(result.stdout)["layers"] == {"rail_segments": 1}
    rows = select_rows(path, "rail_segments", "steel_grade, grade_basis, year, mill, reviewed_by")
    assert rows == [("R350HT", "confirmed", 2001, None, "inspector")]


def test_decide_command_accepts_ids_that_review_prints(path):
    asset_id = CliRunner().invoke(app, ["review", str(path)]).stdout.splitlines()[2].split()[0]
    arguments = ["decide", str(path), asset_id, "--action", "confirm"]
    result = CliRunner().invoke(app, [*arguments, "WO-0012"])
    assert (result.exit_code, "'WO-0012'" in result.stderr) == (2, True)
    assert CliRunner().invoke(app, arguments).stdout.split()[-2:] == ["fasteners", "1"]
