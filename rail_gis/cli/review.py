"""Commands that list the review queue, record decisions and run spot checks."""

from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption, parse_assignments
from rail_gis.cli.output import format_warnings, run_command

if TYPE_CHECKING:
    from rail_gis.review.queue import ReviewQueue
    from rail_gis.review.spot_checks.error_rates import SpotCheckResult


def show_review_queue(
    inventory: InventoryArgument,
    route: Annotated[str | None, typer.Option(metavar="ID", help="Only this route.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many items to list; 0 lists all.")] = 500,
    as_json: JsonOption = False,
) -> None:
    """List the assets that need a decision, in order of consequence."""
    run_command(lambda _: rail_gis.review_queue(inventory, route=route, limit=limit), _format_queue, as_json)


def record_decisions(
    inventory: InventoryArgument,
    asset_ids: Annotated[
        list[str], typer.Argument(metavar="ASSET_ID", help="The assets, as `review` lists them.")
    ],
    action: Annotated[str, typer.Option(help="confirm, no_fault, reject, edit or site_visit.")],
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help="For edit, a new value; empty for unknown. Repeatable."
        ),
    ] = None,
    note: Annotated[str | None, typer.Option(help="A note to store with the decision.")] = None,
    reviewer: Annotated[
        str | None,
        typer.Option(
            envvar=["USER", "USERNAME"], show_envvar=False, help="Your name. Default: your login name."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record a review decision for one or more assets. If one fails, none is changed."""
    values = parse_assignments(assignments, "--set", "FIELD=VALUE, such as steel_grade=R260")
    run_command(
        lambda _: rail_gis.record_decisions(
            inventory, asset_ids, action, values=values, note=note, reviewer=reviewer
        ),
        lambda result: "\n".join(
            [f"Recorded {result.action} in {result.inventory}:"]
            + [f"  {layer:<15}{count:>8}" for layer, count in result.layers.items()]
        ),
        as_json,
    )


def confirm_sign(
    inventory: InventoryArgument,
    sign: Annotated[str, typer.Argument(metavar="SIGN", help="The grade mark, such as SL+S.")],
    grade: Annotated[str | None, typer.Option(help="Its steel grade. Default: the current one.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Confirm the steel grade of a grade mark, for existing rail and for later runs."""
    run_command(
        lambda progress: rail_gis.confirm_sign(inventory, sign, grade=grade, progress=progress),
        lambda result: (
            f"{result.sign} is confirmed as {result.steel_grade}: "
            f"{result.rail_segments} rail segments and {result.rolling_marks} rolling marks have it."
        ),
        as_json,
    )


def run_spot_check(
    inventory: InventoryArgument,
    size: Annotated[int, typer.Option(min=1, help="The sample size for each error rate.")] = 30,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same sample.")] = 0,
    draw: Annotated[bool, typer.Option(help="With --no-draw, only print the error rates.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Sample the models' results for checking, and print the error rates so far."""
    run_command(
        lambda progress: rail_gis.spot_check(inventory, size=size, seed=seed, draw=draw, progress=progress),
        _format_rates,
        as_json,
    )


def _format_queue(queue: ReviewQueue) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in queue.counts.items() if count)
    lines = [f"{queue.total} to review: {counts}." if queue.total else "Nothing to review."]
    for interval in queue.stretches:
        lines.append(f"{interval.consequence.upper()}  {interval.title}")
        lines += [
            f"  {item.asset_id}  {item.km_text or ''}  {item.title}: {item.why}" for item in interval.items
        ]
    if queue.listed < queue.total:
        lines.append(f"... and {queue.total - queue.listed} more: --limit 0 lists them all.")
    if queue.site_visits:
        lines.append(f"Marked for a site visit, and not listed: {queue.site_visits}.")
    if queue.signs:
        lines.append("Grade marks to confirm with rail-gis confirm-sign:")
    for sign in queue.signs:
        meaning = f"assumed to be {sign.steel_grade}" if sign.steel_grade else "of unknown grade"
        lines.append(f"  {sign.sign} {meaning}: {sign.length_m:.0f} m of rail, marks: {sign.marks}")
    return "\n".join(lines)


def _format_rates(result: SpotCheckResult) -> str:
    lines = [f"Sampled {result.drawn} new results. Without an answer: {result.open}."]
    if result.open:
        lines.append(f"In the layer spot_checks of {result.inventory}, set answer to right, wrong or unsure.")
    lines += [rate.text for rate in result.rates if rate.answered or rate.unsure]
    if result.unchecked:
        lines.append(f"Not yet checked on this railway: {', '.join(result.unchecked)}.")
    return "\n".join([*lines, *format_warnings(result.warnings)])
