"""The `plan` command."""

from pathlib import Path
from typing import Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption
from rail_gis.cli.output import format_warnings, run_command


def plan_work(
    inventory: InventoryArgument,
    rules: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Limits and prices. Default: NAME.rules.toml beside the inventory, created if missing.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="N", help="The yearly budget. Default: the rules file's, or no limit."),
    ] = None,
    compare_budget: Annotated[
        list[float] | None,
        typer.Option(
            metavar="N", help="Another yearly budget, to compare backlog and rail age by year. Repeatable."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write work orders: what to inspect now, renew, repair and verify."""
    run_command(
        lambda progress: rail_gis.plan(
            inventory, rules=rules, budget=budget, compare_budgets=compare_budget or (), progress=progress
        ),
        lambda result: "\n".join([*result.summary, *format_warnings(result.warnings)]),
        as_json,
    )
