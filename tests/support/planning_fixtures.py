"""Rail segment factories, and helpers that run a plan and query its orders."""

import sqlite3
from contextlib import closing
from datetime import date
from itertools import pairwise

from rail_gis.importing.pipeline import import_register
from rail_gis.planning.pipeline import plan
from tests.support.survey_factories import execute_sql

TODAY = date(2027, 1, 10)


def make_rail(year, grade="R260", mill="DO", profile="60E1", **overrides):
    basis = "unverified" if grade == "R350HT" else "sourced"
    return {
        "mill": mill,
        "steel_grade": grade,
        "grade_basis": basis,
        "year": year,
        "profile": profile,
    } | overrides


def make_segments(ends_m, *rails):
    return [(start, end, marks) for (start, end), marks in zip(pairwise(ends_m), rails, strict=True)]


# The rolling-mark paper's rail: a harder one of 1998 with three later plugs, between two younger rails.
PATCHED_RAIL = make_rail(1998, "R350HT", "THYSSEN")
PLUGS = [make_rail(year, is_repair=True) for year in (2010, 2014, 2019)]
PATCHED_RAIL_SEGMENTS = make_segments(
    [0, 100, 120, 126, 150, 156, 165, 171, 220, 300],
    *(
        make_rail(2011),
        PATCHED_RAIL,
        PLUGS[0],
        PATCHED_RAIL,
        PLUGS[1],
        PATCHED_RAIL | {"is_repair": True},
        PLUGS[2],
        PATCHED_RAIL,
    ),
    make_rail(2015),
)


def run_plan(inventory, rules=None, today=TODAY, **options):
    if rules is not None:
        options["rules"] = inventory.with_name("own.toml")
        options["rules"].write_text(rules, "utf-8")
    return plan(inventory, today=today, **options)


def query_orders(inventory, fields, where="rule IS NOT 'grade_sign'"):
    with closing(sqlite3.connect(inventory)) as db:
        rows = db.execute(
            f"SELECT {fields} FROM work_orders WHERE {where} ORDER BY kind, rank, fid"
        ).fetchall()
    return [row[0] if len(row) == 1 else row for row in rows]


def close_orders(inventory, state, where="rule IS NOT 'grade_sign'"):
    execute_sql(inventory, f"UPDATE work_orders SET state = ? WHERE {where}", state)


def import_table(inventory, text, name="rails.csv", day="2026-12-01"):
    path = inventory.with_name(name)
    path.write_text(text, "utf-8")
    return import_register(inventory, path, date=day, route="R1", track="1")
