import json
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

from rail_gis.cli import app
from rail_gis.errors import RailGisError
from rail_gis.geo.linear_referencing.chainage import Chainage, Section
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.inventory.qgis_project.styles import read_styles
from rail_gis.inventory.repository import store_routes, store_survey
from rail_gis.planning.pipeline import plan
from rail_gis.reporting.band_data import band
from rail_gis.reporting.html_report import report
from rail_gis.review.spot_checks.error_rates import spot_check
from tests.support.planning_fixtures import PATCHED_RAIL_SEGMENTS, make_rail, make_segments, query_orders
from tests.support.survey_factories import ROUTE, UTM, execute_sql, make_flight, make_run

MARKUP_TEXT = "<script>alert(1)</script>\"'><img src=//example.org/x>{{ 7 * 7 }}"


class ParsedReport(HTMLParser):
    def __init__(self, inventory):
        super().__init__()
        self.tags, self.addresses, self.ids, self.texts = set(), set(), set(), []
        self.warnings = report(inventory, inventory.with_suffix(".html")).warnings
        self.feed(inventory.with_suffix(".html").read_text("utf-8"))
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses |= {value for name, value in attributes if name in ("src", "href")}
        self.ids |= {f"#{value}" for name, value in attributes if name == "id"}

    def handle_data(self, data):
        self.texts.append(data)


def test_report_is_self_contained_and_escapes_user_text(inventory):
    faults = {10.0: "missing_clip", 10.6: "missing_clip"}
    store_survey(
        inventory,
        make_run(
            "a", 2026, pieces=PATCHED_RAIL_SEGMENTS, fasteners=faults, covers=(0, 300), track=MARKUP_TEXT
        ),
    )
    store_survey(inventory, make_flight("b", 2025, [0, 50, 100], simulated=True))
    store_survey(inventory, make_flight(MARKUP_TEXT, 2026, [0, 100]))
    plan(inventory)
    execute_sql(inventory, "UPDATE work_orders SET notes = ?", MARKUP_TEXT)
    execute_sql(inventory, "INSERT INTO work_orders (notes) VALUES ('added since the plan')")
    before = inventory.read_bytes()
    page = ParsedReport(inventory)
    for expected in (
        f"Notes: {MARKUP_TEXT}",
        "added since the plan",
        "Inspect now: 2 orders, 15,050 EUR",
        "the THYSSEN 1998 rail has 3 later repair plugs",
        "The images of some surveys were simulated",
        "The limits and the prices are examples",
        "not yet checked on this railway",
        "Rail by steel grade",
        "12.300 to 13.000",  # not surveyed
        "R1, 12.050 poles missing",
    ):
        assert expected in page.text
    assert "script" not in page.tags
    assert {address[:15] for address in page.addresses - page.ids} == {"data:,", "data:image/jpeg"}
    assert (page.warnings, inventory.read_bytes() == before) == ([], True)


def test_report_warns_of_absent_or_stale_plan(inventory):
    store_survey(inventory, make_run("a", 2025, pieces=make_segments([0, 100], make_rail(1970))))
    assert "No plan has been made" in ParsedReport(inventory).text
    plan(inventory, today=date(2020, 1, 1))
    assert "is from an earlier year" in ParsedReport(inventory).text
    plan(inventory)
    execute_sql(inventory, "UPDATE rail_segments SET year = 2020")
    assert "is out of date" in ParsedReport(inventory).text
    store_survey(inventory, make_flight("b", 2026, [0]))
    assert "is older than the last survey" in ParsedReport(inventory).text


def test_report_lists_spot_check_rates(inventory):
    store_survey(inventory, replace(make_flight("a", 2026, [0, 50, 100]), models={"structures": "abc"}))
    spot_check(inventory)
    execute_sql(inventory, "UPDATE spot_checks SET answer = 'right'")
    rates = [rate.text for rate in spot_check(inventory, draw=False).rates if rate.answered]
    text = ParsedReport(inventory).text
    assert rates
    assert all(rate in text for rate in rates)


@pytest.mark.parametrize(
    ("has_route", "expected"), [(True, "holds no survey yet"), (False, "at latitude 50.54")]
)
def test_report_handles_route_only_and_flights_only(tmp_path, has_route, expected):
    inventory = tmp_path / "bare.gpkg"
    if has_route:
        store_routes(inventory, [ROUTE])
    else:
        store_survey(inventory, make_flight("a", 2025, [0, 50, 100]))
        store_survey(inventory, make_flight("b", 2026, [0, 100]))
    assert plan(inventory).lists[0].orders == (not has_route)
    assert expected in ParsedReport(inventory).text


def test_report_raises_when_output_is_inventory(inventory):
    before = inventory.read_bytes()
    with pytest.raises(RailGisError, match=r"ends in \.html"):
        report(inventory, inventory)
    assert inventory.read_bytes() == before


def test_band_and_orders_use_overlength_addresses(inventory):
    sections = [
        Section(0, 100, 12.0, 12.1),
        Section(100, 400, 12.1, 12.4, 12.0),
        Section(400, 1000, 12.1, 12.7),
    ]
    store_routes(inventory, [Route("R1", UTM, ROUTE.centreline, Chainage(sections, "12,3 + 45"))])
    segments = make_segments(
        [0, 350, 450, 600], make_rail(2020, "R350HT"), make_rail(1970), make_rail(None, None)
    )
    store_survey(
        inventory, make_run("a", 2026, pieces=segments, fasteners={420.0: "missing_nut"}, covers=(0, 600))
    )
    plan(inventory)
    assert query_orders(inventory, "km_text, quantity", "kind = 'renewal'") == [
        ("12,0 + 350 to 12,1 + 50", 100)
    ]

    full_band = band(inventory)
    left, right = full_band.lanes
    assert (full_band.from_m, full_band.to_m, right.pieces) == (0, 600, [])
    assert [segment.text for segment in left.pieces] == [
        "DO 2020 R350HT? 60E1",
        "DO 1970 R260 60E1",
        "DO 60E1",
    ]
    assert [jump.text for jump in full_band.jumps] == ["km jump from 12,0 + 400 to 12,1 + 0"]
    (grades,) = (style.list_rules() for style in read_styles() if style.name == "Steel grade")
    assert left.pieces[1].grade_colour in next(r.options["line_color"] for r in grades if r.label == "R260")

    command = [
        "band",
        str(inventory),
        "--route",
        "r1",
        "--km-from",
        "12,1 + 10",
        "--km-to",
        "12,1 + 40",
        "--json",
    ]
    partial_band = json.loads(CliRunner().invoke(app, command).stdout.splitlines()[-1])
    assert [segment["asset_id"] for segment in partial_band["lanes"][0]["pieces"]] == [
        left.pieces[1].asset_id
    ]
    assert [(s["km_from_text"], s["km_to_text"]) for s in partial_band["lanes"][0]["pieces"]] == [
        ("12,0 + 350", "12,1 + 50")
    ]
    assert sorted(order["action"] for order in partial_band["orders"] if order["kind"] != "verify") == [
        "Refit the fastenings",
        "Renew: 100 m of track 1, left rail (rolled in 1970)",
    ]
    assert [fault["text"] for fault in partial_band["lanes"][0]["faults"]] == ["Missing nut"]
