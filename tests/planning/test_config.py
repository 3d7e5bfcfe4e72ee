import errno
from pathlib import Path

import pytest

from rail_gis.errors import InputError, RailGisError
from rail_gis.planning.config import (
    EXAMPLE_RULES_PATH,
    describe_example_values,
    parse_rules,
    warn_unknown_names,
)
from tests.support.planning_fixtures import run_plan
from tests.support.survey_factories import execute_sql


def test_plan_writes_and_reuses_default_rules_file(inventory):
    path = inventory.with_suffix(".rules.toml")
    result = run_plan(inventory)
    assert (result.rules, path.read_text("utf-8")) == (str(path), EXAMPLE_RULES_PATH.read_text("utf-8"))
    assert result.examples == "The limits and the prices are examples, not this railway's own."

    path.write_text(path.read_text("utf-8").replace("# budget", "budget"), "utf-8-sig", newline="\r\n")
    assert run_plan(inventory).budget == 250_000
    assert run_plan(inventory, budget=5).budget == 5
    path.unlink()  # as when the inventory alone is sent to a colleague
    assert run_plan(inventory).budget == 250_000


def test_plan_keeps_users_column_in_plans(inventory):
    run_plan(inventory, budget=5)
    execute_sql(inventory, "ALTER TABLE plans ADD note TEXT")
    execute_sql(inventory, "UPDATE plans SET note = 'approved'")
    run_plan(inventory)
    assert execute_sql(inventory, "SELECT budget, note FROM plans") == [(None, "approved")]


def test_plan_keeps_users_prices_after_a_full_disk_or_an_empty_rules_file(inventory, monkeypatch):
    def fill_disk(path, *_, **__):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    path = inventory.with_suffix(".rules.toml")
    run_plan(inventory, rules="budget = 4321")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", fill_disk)
        with pytest.raises(RailGisError, match=r"rules\.toml .* disk is full"):
            run_plan(inventory)
    assert not path.exists()
    path.touch()
    assert run_plan(inventory).budget == 4321


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[prices]\npole = 15,000", "line 2.*15_000"),
        ("[prices]\npole = -1", r"\[prices\] pole is -1, but should be greater than or equal to 0"),
        ("[prices]\npole = nan", "finite"),
        ("[prices]\npole = true", "no rule takes true"),
        ('[prices]\npole = "15.000"', "could mean 15 or 15000"),
        ("budget = 250.000", "could mean 250 or 250000"),
        ("[prices]\nbudget = 1000", "budget, at the top"),
        ("[curves]\nradius = 300", r"did you mean radius_m, under \[curves\]"),
        ("[curves]\nradius_m = 0.5", "greater than or equal to 10"),
        ("curves = 3", "should be a section"),
        ('[plugs]\nsame_batch = "test"', "'verify', 'renew' or 'ignore'"),
        ('[rail]\nservice_life = [{ grade = "R260", years = 3 }]', "a row for any other rail"),
        ("[rail]\nservice_life = [{ year = 3 }]", "entry 1 years is missing"),
        (
            '[rail]\nservice_life = [{years=3}, {profile="UIC60", years=4}, {profile="60e1", years=5}]',
            "rows 2 and 3",
        ),
    ],
)
def test_parse_rules_error_names_key_and_cause(text, message):
    with pytest.raises(InputError, match=f"^own.toml: .*{message}"):
        parse_rules(text, "own.toml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget of 0 plans nothing"),
        ({"budget": float("nan")}, "budget of nan"),
        ({"rules": "pole ="}, r"own\.toml.*straight"),
        ({"rules": "\n"}, r"own\.toml is empty"),
    ],
)
def test_plan_leaves_inventory_unchanged_on_invalid_input(inventory, options, message):
    before = inventory.read_bytes()
    with pytest.raises(InputError, match=message):
        run_plan(inventory, **options)
    assert inventory.read_bytes() == before


def test_parse_rules_ignores_case_and_spaces():
    rules = parse_rules(
        '[Rail]\nService_Life = [{years=1}, {grade="r 260", years=2}, {profile="UIC 60", years=3},'
        '{grade="R26O", years=4}]\n[inspect_now]\nfaults = ["Missing clip"]\n[prices]\nweld = 1',
        "own.toml",
    )
    rails = [("R260", "60E1"), ("R200", "60E1"), (None, None)]
    assert [rules.rail.get_service_life(*rail).years for rail in rails] == [2, 3, 1]
    assert rules.inspect_now.faults == ["missing_clip"]
    assert ["R26O" in warning for warning in warn_unknown_names(rules, set(), set())] == [True]
    assert describe_example_values(rules).startswith(
        "The limits under [wear], [defects], [curves], [plugs], [sites] and the prices for rail"
    )
