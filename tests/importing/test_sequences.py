"""Invariants of the rail over random sequences of imports, runs, completions, edits and removals."""

import os
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from rail_gis import complete_work_orders, remove_survey
from rail_gis.geo.linear_referencing.intervals import merge_intervals, sum_lengths_m
from rail_gis.inventory.repository import store_survey
from tests.support.register_fixtures import (
    RAIL_HEADER,
    import_rows,
    insert_renewal_order,
    query_contradictions,
    query_rail,
)
from tests.support.survey_factories import NEW_MARK, OLD_MARK, execute_sql, make_run

SEED_COUNT = int(os.environ.get("RAIL_GIS_SEQUENCE_SEEDS", "2"))
LENGTH_M = 600
STATE_FIELDS = ("origin", "steel_grade", "year", "laid_year", "owner_id", "predecessor_id NOT NULL")


def draw_intervals(random, count):
    edges_m = np.sort(random.choice(np.arange(0, LENGTH_M + 1, 20), count + 1, replace=False))
    return list(pairwise(edges_m.tolist()))


def store_register(intervals, marks, name, year, inventory):
    rows = [
        f"{name}{from_m},1,left,{12 + from_m / 1000},{12 + to_m / 1000},{mark['steel_grade']},{mark['year']},"
        for (from_m, to_m), mark in zip(intervals, marks, strict=True)
    ]
    import_rows(inventory, name, RAIL_HEADER, *rows, date=f"{year}-01-01")


def store_run(intervals, marks, name, year, inventory):
    segments = [(*interval, mark) for interval, mark in zip(intervals, marks, strict=True)]
    store_survey(inventory, make_run(name, year, pieces=segments, covers=(intervals[0][0], intervals[-1][1])))


def store_work(intervals, marks, name, year, inventory):
    insert_renewal_order(inventory, name, *intervals[0])
    complete_work_orders(inventory, [name], date=f"{year}-09-01", steel_grade=marks[0]["steel_grade"])


def draw_records(random):
    """Return each record's function and intervals, by name. The first register lists the whole length."""
    years = random.permutation(np.arange(2021, 2026)).tolist()
    kinds = {
        "a.csv": store_register,
        "b.csv": store_register,
        "r1": store_run,
        "r2": store_run,
        "WO-1": store_work,
    }
    records = {}
    for (name, store), year in zip(kinds.items(), years, strict=True):
        intervals = draw_intervals(random, 1 if store is store_work else 3)
        if name == "a.csv":
            intervals = list(pairwise([0, intervals[1][0], intervals[1][1], LENGTH_M]))
        marks = [
            (OLD_MARK, NEW_MARK | {"year": year - 1})[index]
            for index in random.integers(0, 2, len(intervals))
        ]
        records[name] = partial(store, intervals, marks, name, year), intervals
    return records


def check_invariants(inventory, records):
    """Present rail never overlaps, and is the union of the records, except for a superseded register."""
    intervals_m = np.array(query_rail(inventory)).reshape(-1, 2)
    assert (intervals_m[1:, 0] >= intervals_m[:-1, 1]).all()
    superseded = [
        [],
        *([name] for name in records if {"a.csv", "b.csv"} >= {name} and {"a.csv", "b.csv"} <= {*records}),
    ]
    expected_m = [
        sum_lengths_m(
            merge_intervals(np.array([i for name in records if name not in names for i in records[name][1]]))
        )
        for names in superseded
    ]
    assert sum_lengths_m(intervals_m) in expected_m


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_rail_state_is_independent_of_loading_order(tmp_path, route_template, seed):
    random = np.random.default_rng(seed)
    records = draw_records(random)
    removed_name = random.choice(list(records))
    states = []
    for with_removal in (True, False):
        inventory, stored = tmp_path / f"{with_removal}.gpkg", {}
        inventory.write_bytes(route_template)
        for name in random.permutation(
            [name for name in records if with_removal or name != removed_name]
        ).tolist():
            records[name][0](inventory)
            stored[name] = records[name]
            check_invariants(inventory, stored)
        if with_removal:
            remove_survey(inventory, removed_name)
            del stored[removed_name]
            check_invariants(inventory, stored)
        states.append(
            (query_rail(inventory, *STATE_FIELDS), sorted(query_contradictions(inventory), key=str))
        )
    assert states[0] == states[1]

    # An edit outlasts the next record, and does not double any length.
    asset_id = random.choice([row[2] for row in query_rail(inventory, "asset_id")])
    execute_sql(inventory, "UPDATE rail_segments SET month = 7 WHERE asset_id = ?", asset_id)
    records[removed_name][0](inventory)
    intervals_m = np.array(query_rail(inventory))
    assert (intervals_m[1:, 0] >= intervals_m[:-1, 1]).all()
    assert execute_sql(inventory, "SELECT month FROM rail_segments WHERE asset_id = ?", asset_id) == [(7,)]
