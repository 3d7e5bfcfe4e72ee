import json

import pytest
from typer.testing import CliRunner

from rail_gis import review_queue
from rail_gis.cli import app
from rail_gis.inventory.repository import store_survey
from tests.support.survey_factories import NEW_MARK, OLD_MARK, execute_sql, make_flight, make_run

FASTENERS = {
    10.0: "missing_nut",
    20.0: "missing_nut",
    30.0: "normal",
    250.0: "missing_nut",
    400.0: "missing_clip",
}


@pytest.fixture(scope="module")
def inventory_bytes(tmp_path_factory, inventory_with_route):
    inventory = tmp_path_factory.mktemp("queue") / "inventory.gpkg"
    inventory.write_bytes(inventory_with_route)
    segments = [
        (0, 100, OLD_MARK | {"sign": "[SL]"}),
        (100, 130, NEW_MARK | {"sign": "[SL+S]", "status": "review"}),
    ]
    store_survey(inventory, make_run("run", 2025, fasteners=FASTENERS, pieces=segments, covers=(0, 500)))
    store_survey(inventory, make_flight("flight", 2025, [50, 100]))
    execute_sql(
        inventory, "UPDATE fasteners SET confidence = 0.9, consecutive_faults = iif(measure_m > 300, 3, 1)"
    )
    execute_sql(inventory, "UPDATE fasteners SET confidence = 0.6 WHERE round(measure_m) = 20")
    execute_sql(
        inventory,
        "UPDATE fasteners SET status = 'review', review_reason = 'dark' WHERE round(measure_m) = 250",
    )
    execute_sql(inventory, "UPDATE poles SET status = 'review', confidence = 0.1 WHERE fid = 1")
    return inventory.read_bytes()


@pytest.fixture
def queued_inventory(inventory, inventory_bytes):
    inventory.write_bytes(inventory_bytes)
    return inventory


def list_queued_chainages(inventory, layer):
    intervals = review_queue(inventory).stretches
    return [item.km_text for interval in intervals for item in interval.items if item.layer == layer]


def test_review_queue_sorts_by_consequence_then_uncertainty(queued_inventory):
    queue = review_queue(queued_inventory)
    assert [
        (interval.consequence, interval.title, [item.km_text for item in interval.items])
        for interval in queue.stretches
    ] == [
        ("safety", "R1 track 1, km 12.400", ["12.400"]),
        ("fault", "R1 track 1, km 12.250", ["12.250"]),
        ("fault", "R1 track 1, km 12.010 to 12.020", ["12.020", "12.010"]),
        ("planning", "R1 track 1, km 12.115", ["12.115"]),
        ("record", "R1, km 12.050", ["12.050"]),
    ]
    first = queue.stretches[0].items[0]
    assert (first.title, first.why) == (
        "Missing clip, left rail, field side",
        "faults on 3 sleepers in a row",
    )
    assert [(sign.sign, sign.steel_grade, sign.length_m) for sign in queue.signs] == [
        ("[SL+S]", "R350HT", 30)
    ]


def test_review_command_limits_items_but_not_counts(queued_inventory):
    output = (
        CliRunner()
        .invoke(app, ["review", str(queued_inventory), "--limit", "2", "--route", "r1", "--json"])
        .stdout
    )
    queue = json.loads(output.splitlines()[-1])
    assert (queue["total"], queue["listed"], len(queue["stretches"]), queue["counts"]["fault"]) == (
        6,
        2,
        2,
        3,
    )


@pytest.mark.parametrize("decision", ["status = 'confirmed'", "status = 'rejected'", "site_visit = 1"])
def test_review_queue_omits_decided_items(queued_inventory, decision):
    execute_sql(queued_inventory, f"UPDATE fasteners SET {decision} WHERE measure_m > 100")
    assert list_queued_chainages(queued_inventory, "fasteners") == ["12.020", "12.010"]


def test_review_queue_lists_missing_asset_despite_earlier_decision(queued_inventory):
    execute_sql(
        queued_inventory, "UPDATE poles SET status = 'confirmed', reviewed_at = '2025-08-01T10:00:00Z'"
    )
    store_survey(queued_inventory, make_flight("later", 2026, [50]))
    assert list_queued_chainages(queued_inventory, "poles") == ["12.100"]
    execute_sql(queued_inventory, "UPDATE poles SET reviewed_at = '2026-06-01T10:00:00Z'")
    assert list_queued_chainages(queued_inventory, "poles") == []


def test_review_queue_is_empty_for_empty_inventory(inventory):
    queue = review_queue(inventory)
    assert (queue.total, queue.stretches, queue.signs) == (0, [], [])
